// Running a graph through the dispatcher, so that every live level sees its ops.
#pragma once

#include <vector>

#include "lamina/graph/graph.h"

namespace lamina::internal {

// For each node, the values that nothing after it needs.
std::vector<absl::InlinedVector<Value, 2>> last_uses(const Graph& graph);

// `sources` are the inputs and then the captures. Returns the outputs and then the values of the
// writes, which it does not carry out. They may be views of the sources and of one another.
TensorList interpret(const Graph& graph, Tensors sources);

// The two ends of any run, in which `values` has a place for each value of the graph.
void load_sources(const Graph& graph, Tensors sources, absl::Span<Tensor> values);
TensorList collect_results(const Graph& graph, Tensors values);

}  // namespace lamina::internal
