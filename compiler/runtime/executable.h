// Executable: a graph as fused and prebuilt kernels on planned memory, for plain tensors on one
// device.
#pragma once

#include <memory>

#include "lamina/compiler/fusion/flow.h"
#include "lamina/compiler/runtime/direct_call.h"

namespace lamina::internal {

// It is immutable, so many threads may run it at once.
class Executable {
 public:
  // The graph's symbols must be in scope.
  Executable(const Graph& source, const fusion::FlowOptions& options);
  ~Executable();

  // The simplified graph.
  const Graph& graph() const;
  // A line for each step.
  std::string steps() const;

  // Null unless it has one.
  const DirectCall* direct_call() const;

  // As Interpreter::execute, for sources with the strides that the options named.
  //
  // `destinations` may offer a tensor for each result, of its type, contiguous, and apart from the
  // sources and the others. It is used, and is that result, where a failure could not leave it half
  // written.
  //
  // With `may_write`, it may make a write itself if it succeeds. The write's value is then its
  // target.
  TensorList run(Tensors sources, SymbolValues& sizes, Tensors destinations = {},
                 bool may_write = false) const;

 private:
  struct State;
  class Run;
  std::unique_ptr<const State> state_;
};

}  // namespace lamina::internal
