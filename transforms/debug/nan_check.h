// Finding the op at which a NaN first appears.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace lamina {

// The options of a NanCheck.
struct NanCheckOptions {
  // If false, the program goes on and `reports()` grows. That suits code which makes some NaNs on
  // purpose, as in the unused branch of a `where`.
  bool throws = true;
};

// While one lives, the result of each op on this thread is searched for NaN, in forward and
// backward passes alike. The first is an Error that names the op, and the op whose derivative it is
// part of:
//
//   matmul made NaN in 2 of the 2 elements of float64[2, 1], from (...)
//     in the derivative of matmul
//     inside the backward pass
//
// Compiled functions run op by op meanwhile, so it is slow.
class [[nodiscard]] NanCheck {
 public:
  explicit NanCheck(const NanCheckOptions& options = {});
  ~NanCheck();
  NanCheck(const NanCheck&) = delete;
  NanCheck& operator=(const NanCheck&) = delete;

  // The first op whose result held NaN, and each later one that made NaN from operands with none,
  // up to 100.
  const std::vector<std::string>& reports() const;

 private:
  class Finder;
  std::unique_ptr<Finder> finder_;
};

}  // namespace lamina
