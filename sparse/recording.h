// Recording: a function as a graph of fixed sizes, and the calls for which that graph holds.
#pragma once

#include "lamina/core/watch.h"
#include "lamina/transforms/subgraph.h"

namespace lamina::internal::sparse {

// The floating-point tensors among a function's differentiated results.
TensorList floating_results(const Outputs& outputs);

class Recording {
 public:
  // Throws TraceError if a graph cannot hold the function, and Error if it writes or draws.
  // `sources` gets the inputs and then the captured tensors, which it holds weakly itself.
  Recording(const char* op, Tensors inputs, Body body, TensorList& sources);

  // Adds the captured tensors to the inputs of a call. False if one has been replaced.
  bool add_captures(TensorList& sources) const;
  // Whether the sizes that it read from data, as x[mask] does, are as they were.
  bool has_its_sizes(Tensors sources) const;

  // It gives the floating results.
  SubgraphPtr code;
  // Of the graph and those inside it.
  bool has_opaque = false;
  bool has_custom = false;
  int64_t most_elements = 0;

 private:
  void survey(const Graph& graph);

  std::vector<Watch> captures_;
  SubgraphPtr size_code_;
  std::vector<int64_t> sizes_;
};

}  // namespace lamina::internal::sparse
