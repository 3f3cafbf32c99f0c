// Derivative: all of a sparse Jacobian or Hessian but its C++ types. It keeps what one call found
// out for the next, as long as that holds.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "lamina/core/object_mutex.h"
#include "lamina/core/tree_key.h"
#include "lamina/sparse/pattern.h"
#include "lamina/transforms/invocation.h"

namespace lamina::internal::sparse {

struct Settings {
  const char* op() const { return hessian ? "sparse_hessian" : "sparse_jacobian"; }

  bool hessian;
  // Those to differentiate by.
  std::vector<int> arguments;
  // Column by column, ascending.
  std::optional<Pattern> pattern;
  bool check_pattern;
  int64_t max_nonzeros;
  std::optional<int64_t> chunk_size;
};

// Many threads may use it at once.
class Derivative {
 public:
  explicit Derivative(Settings settings);

  struct Matrix {
    std::shared_ptr<const Pattern> columns;
    // Contiguous float64, on the CPU.
    Tensor values;
  };
  // `inputs` are the leaves of all arguments.
  Matrix evaluate(const TreeKey& key, Tensors inputs, const Counts& per_argument, Body body);

  // Of the latest call. They throw before the first.
  std::shared_ptr<const Pattern> columns() const;
  int64_t passes() const;

 private:
  struct State;
  std::shared_ptr<const State> latest(bool must_exist) const;

  const Settings settings_;
  mutable ObjectMutex mutex_;
  std::shared_ptr<const State> state_;
};

}  // namespace lamina::internal::sparse
