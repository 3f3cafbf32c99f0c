// What `compile` can be told, and what it reports.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lamina/graph/graph.h"

namespace lamina {

// Which sizes and SymInt arguments are symbols, so that one graph serves many values of them. A dim
// that mark_dynamic has named always is.
enum class Dynamic : uint8_t {
  kAuto,    // Those that have changed between calls.
  kNever,   // None.
  kAlways,  // All.
};

// How a compiled function treats what it captures, and what its arguments point at. To check a call
// is to run the function's host code again, with no kernels, and to compare the ops that it asks
// for with those that were traced.
enum class Captures : uint8_t {
  kAuto,      // Calls are checked, unless the function and its arguments are seen to have no state.
  kChecked,   // Every call is checked, so a global variable cannot go stale either.
  kTrusted,   // No checks. Captured tensors' elements are live; other captures are frozen.
  kConstant,  // No checks, and captured tensors are constants too.
};

// What runs a graph on plain tensors. Under a transform, it is given that transform of the graph.
class Backend {
 public:
  // The backends that come with Lamina.
  enum BuiltIn : uint8_t {
    kDefault,  // An optimised plan.
    kEager,    // The graph as it was traced, op by op, which helps to tell where a fault lies.
  };

  // Does what Graph::run does, and may be called from many threads at once.
  using Executable =
      std::function<std::vector<Tensor>(const std::vector<Tensor>& sources, SymbolValues& sizes)>;
  // Called once for each graph, after simplification. The graph outlives the result.
  using Compiler = std::function<Executable(const Graph& graph)>;

  // A built-in backend, or your own from anything that converts to a Compiler.
  Backend(BuiltIn built_in = kDefault) : built_in_(built_in) {}
  template <std::convertible_to<Compiler> F>
  Backend(F compiler) : compiler_(std::move(compiler)) {}

  // Empty for a built-in backend.
  const Compiler& compiler() const { return compiler_; }
  // Whether this is the built-in backend `other`.
  bool operator==(BuiltIn other) const { return compiler_ == nullptr && built_in_ == other; }

 private:
  BuiltIn built_in_ = kDefault;
  Compiler compiler_;
};

// The options of `compile`.
struct CompileOptions {
  // Throw TraceError for what a graph cannot hold, rather than run the function eagerly.
  bool fullgraph = false;
  // Which sizes are symbols, and what runs the graphs.
  Dynamic dynamic = Dynamic::kAuto;
  Backend backend;
  // For a function that is not checked: check every call, and throw if something frozen has
  // changed.
  bool verify = false;
  // After this many traces beyond the first, a call that no graph fits runs eagerly. The first such
  // call prints a warning.
  int64_t recompile_limit = 64;
  // Whether its calls are checked.
  Captures captures = Captures::kAuto;
  // Let a product that the function adds to something become a fused multiply-add. That is faster
  // and rounds once, so the results no longer have the bits of the eager ones.
  bool contract = false;
};

// What `Compiled::stats` gives.
struct CompileStats {
  // Graphs compiled, those for calls under other transforms included.
  int64_t compilations = 0;
  // Calls that an earlier graph served.
  int64_t hits = 0;
  // Calls that ran eagerly.
  int64_t fallbacks = 0;
};

}  // namespace lamina
