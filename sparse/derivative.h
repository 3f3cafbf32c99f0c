// Derivative: the untemplated implementation of a sparse Jacobian or Hessian. It keeps one call's
// pattern and passes for the next, as long as they stay valid.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "lamina/core/base/object_mutex.h"
#include "lamina/sparse/pattern.h"
#include "lamina/transforms/calling/invocation.h"

namespace lamina::internal {
class GraphCache;
}  // namespace lamina::internal

namespace lamina::internal::sparse {

class Problem;

struct Settings {
  const char* op() const { return hessian ? "sparse_hessian" : "sparse_jacobian"; }

  bool hessian;
  // The positions of the arguments to differentiate by.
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
    // Writes the entries, column by column.
    std::function<void(double*)> write;
  };
  // `inputs` are the leaves of all arguments.
  Matrix evaluate(Tensors inputs, const Counts& per_argument, Body body);

  // Of the latest call. They throw before the first.
  std::shared_ptr<const Pattern> columns() const;
  int64_t passes() const;

 private:
  struct State;
  std::shared_ptr<const State> latest(bool must_exist) const;
  std::shared_ptr<GraphCache> graphs();
  // Gives the problem of a call, which is `known` if that serves, and the call's sources.
  std::shared_ptr<const Problem> find_problem(const std::shared_ptr<const Problem>& known,
                                              Tensors inputs, const Counts& per_argument, Body body,
                                              TensorList& sources);

  const Settings settings_;
  mutable ObjectMutex mutex_;
  std::shared_ptr<GraphCache> graphs_;
  std::shared_ptr<const State> state_;
};

}  // namespace lamina::internal::sparse
