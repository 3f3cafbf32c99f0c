// Recording: a function as a graph of fixed sizes, and the calls for which that graph holds.
#pragma once

#include "lamina/compiler/cache/graph_cache.h"
#include "lamina/transforms/levels/subgraph.h"

namespace lamina::internal::sparse {

// The floating-point tensors among a function's differentiated results.
TensorList floating_results(const Outputs& outputs);

// A run of a function's host code.
struct HostRun {
  // Throws TraceError if a graph cannot hold the function, and Error if it writes or draws.
  // `broken_guard` is as in GraphCache::Request.
  HostRun(const char* op, std::shared_ptr<GraphCache> graphs, Tensors inputs, Body body,
          const std::string& broken_guard = {});

  std::shared_ptr<GraphCache> graphs;
  // Its sources are detached from eager autograd.
  BoundCall call;
  // Per output of the graph, whether it is one of the floating results.
  Flags differentiated;
};

class Recording {
 public:
  // Throws SizeCheckError if a size that is read from data is not what the run assumed.
  explicit Recording(HostRun& run);

  // Whether `run` has this same graph, with the same sizes.
  bool serves(const HostRun& run) const;
  // Whether a source is a vector of floating-point numbers that change between calls.
  bool holds_numbers(size_t source) const;

  // The graph of the floating results.
  SubgraphPtr code;
  // These cover the graph and those nested in it.
  bool has_opaque = false;
  bool has_custom = false;
  int64_t most_elements = 0;

 private:
  void survey(const Graph& graph);

  // Keeps `entry_` alive.
  std::shared_ptr<const void> owner_;
  const Entry* entry_;
  Flags differentiated_;
  std::pair<size_t, size_t> number_sources_;
  SubgraphPtr size_code_;
  std::vector<int64_t> sizes_;
};

}  // namespace lamina::internal::sparse
