// The graphs of one compiled function, and the choice among them.
#pragma once

#include <memory>
#include <string>

#include "lamina/compiler/options.h"
#include "lamina/transforms/trace.h"

namespace lamina::internal {

class CompileCache {
 public:
  // Gives the program, and the Outcome of its call.
  using Tracer =
      absl::FunctionRef<std::pair<Program, std::shared_ptr<const void>>(const TraceRequest&)>;

  struct Run {
    // Null if the call has to be made eagerly.
    const void* outcome = nullptr;
    TensorList results;
    SymbolValues sizes;
    // Keeps the outcome and the symbols alive.
    std::shared_ptr<const void> owner;
  };

  explicit CompileCache(const CompileOptions& options);
  ~CompileCache();

  // Runs the graph that fits the call, tracing it first if there is none. `key` tells the C++ types
  // of the arguments apart too. A result may be put in its destination, if there are any.
  Run run(const TreeKey& key, const Slots& inputs, Tracer tracer, Tensors destinations);

  CompileStats stats() const;
  std::string explain() const;

 private:
  struct State;

  Run find_and_run(const TreeKey& key, const Slots& inputs, Tracer tracer, Tensors destinations);

  std::unique_ptr<State> state_;
};

}  // namespace lamina::internal
