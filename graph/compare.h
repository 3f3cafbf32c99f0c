// Telling whether two graphs are the same program.
#pragma once

#include "lamina/graph/graph.h"

namespace lamina::internal {

// Whether they have the same nodes in the same order, bit for bit. Graphs with symbols of their own
// never do.
bool same_graph(const Graph& a, const Graph& b);

}  // namespace lamina::internal
