// Generated code sees only a tensor's elements, and not the doubles that a literal keeps
// (core/exact_literal.h). So where a graph converts what may be a literal to float64, it is given
// that tensor in float64 too.
#pragma once

#include <optional>
#include <vector>

#include "lamina/graph/graph.h"

namespace lamina::internal {

struct WidenedGraph {
  // It has one more capture for each of `sources`: that source, converted to float64.
  Graph graph;
  // Positions among the inputs and then the captures.
  std::vector<size_t> sources;
};

// Nothing if the graph converts no literal. No source before `first_source` counts as a literal.
std::optional<WidenedGraph> with_exact_literals(const Graph& graph, size_t first_source = 0);

}  // namespace lamina::internal
