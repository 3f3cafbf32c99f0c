// A scope that derivatives do not enter.
#pragma once

#include <memory>

namespace lamina {
namespace internal {
class Level;
}  // namespace internal

// While one lives, ops on this thread give constants, for every derivative that was being taken
// when it began, forward or reverse, and for eager autograd. A transform that begins inside it
// works as usual.
//
//   Tensor scale;
//   {
//     NoGrad constant;
//     scale = x.abs().amax();
//   }
//   return x / scale;
class [[nodiscard]] NoGrad {
 public:
  NoGrad();
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  std::unique_ptr<internal::Level> level_;
};

}  // namespace lamina
