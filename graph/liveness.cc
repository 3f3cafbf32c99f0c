#include "lamina/graph/liveness.h"

#include "lamina/graph/builder.h"

namespace lamina::internal {

Liveness::Liveness(const Graph& graph) : Liveness(graph.value_count()) {
  for (size_t step = 0; step < graph.nodes().size(); ++step) {
    const Node& node = graph.nodes()[step];
    for (const Value output : node.outputs()) use(output.id, step);
    for_each_use(node, [&](Value value) { use(value.id, step); });
  }
  for (const Value result : graph.results()) use(result.id, kForEver);
}

}  // namespace lamina::internal
