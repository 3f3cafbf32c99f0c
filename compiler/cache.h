// The graphs of one compiled function, and the choice among them.
#pragma once

#include <memory>
#include <string>

#include "lamina/compiler/options.h"
#include "lamina/transforms/trace.h"

namespace lamina::internal {

class CompileCache {
 public:
  // The program, and the Outcome of its call. `captured` gets the tensors that it captures.
  using Tracer = absl::FunctionRef<std::pair<Program, std::shared_ptr<const void>>(
      std::vector<Tensor>& captured)>;

  struct Run {
    // Null if the call has to be made eagerly.
    std::shared_ptr<const void> outcome;
    TensorList results;
  };

  explicit CompileCache(const CompileOptions& options);
  ~CompileCache();

  // Runs the graph that fits the call, tracing it first if there is none. `key` tells the C++ types
  // of the arguments apart too.
  Run run(TreeKey key, const Slots& inputs, Tracer tracer);

  CompileStats stats() const;
  std::string explain() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lamina::internal
