// Takes the complex numbers out of a graph, so that the later passes know only real ones.
#pragma once

#include "lamina/graph/graph.h"

namespace lamina::internal {

// Whether a value of the graph, or of a loop or a branch in it, is complex.
bool has_complex_values(const Graph& graph);

// The graph with pairs (core/types/pairs.h) for its complex values, sources and results too. Only
// the operands and outputs of ops that take complex numbers themselves stay complex.
Graph in_pairs(const Graph& graph);

}  // namespace lamina::internal
