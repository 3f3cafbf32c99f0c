// What `compile` can be told, and what it reports.
#pragma once

#include <cstdint>

namespace lamina {

// Whether one graph may serve several sizes. Today each size is traced for itself either way.
enum class Dynamic : uint8_t {
  kAuto,   // Lamina decides.
  kNever,  // Every size is a constant of the graph.
};

enum class Backend : uint8_t {
  kDefault,  // Runs an optimised plan.
  kEager,    // Runs the graph as it was traced, op by op, which helps to tell where a fault lies.
};

struct CompileOptions {
  // Throw TraceError for what a graph cannot hold, rather than run the function eagerly.
  bool fullgraph = false;
  Dynamic dynamic = Dynamic::kAuto;
  Backend backend = Backend::kDefault;
};

struct CompileStats {
  // Graphs traced.
  int64_t compilations = 0;
  // Calls that an earlier graph served.
  int64_t hits = 0;
  // Calls that ran eagerly.
  int64_t fallbacks = 0;
};

}  // namespace lamina
