// Executable: a graph as fused and prebuilt kernels on planned memory, for plain tensors on one
// device.
#pragma once

#include <memory>

#include "lamina/compiler/fusion/flow.h"
#include "lamina/compiler/runtime/direct_call.h"

namespace lamina::internal {

class ComplexBoundary;

// It is immutable, so many threads may run it at once.
class Executable {
 public:
  // The graph's symbols must be in scope.
  Executable(const Graph& source, fusion::FlowOptions options);
  ~Executable();

  // The simplified graph.
  const Graph& graph() const;
  // A line for each step.
  std::string steps() const;
  // How many kernels it has, and which ops stayed unfused and why.
  std::string summary() const;

  // Null unless the schedule qualifies for a DirectCall.
  const DirectCall* direct_call() const;

  // As Interpreter::execute, for sources with the strides that the options named.
  //
  // `destinations` may offer a tensor for each result: contiguous, of the result's type, and
  // overlapping no source or other destination. One is used as the result only if no failure can
  // leave it half written.
  //
  // With `may_write`, a successful run may make a graph's write in place, and then returns the
  // target as that write's value.
  TensorList run(Tensors sources, SymbolValues& sizes, Tensors destinations = {},
                 bool may_write = false) const;

 private:
  struct State;
  class Run;

  TensorList run_on_reals(Tensors sources, SymbolValues& sizes, Tensors destinations,
                          bool may_write) const;

  const std::unique_ptr<const ComplexBoundary> boundary_;
  std::unique_ptr<const State> state_;
};

}  // namespace lamina::internal
