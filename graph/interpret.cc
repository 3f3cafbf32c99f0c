#include "lamina/graph/interpret.h"

#include "lamina/dispatch/level.h"
#include "lamina/graph/builder.h"

namespace lamina::internal {

std::vector<absl::InlinedVector<Value, 2>> last_uses(const Graph& graph) {
  std::vector<bool> needed(graph.value_count());
  for (const Value output : graph.outputs()) needed[output.id] = true;
  for (const Graph::Write& write : graph.writes()) needed[write.value.id] = true;
  std::vector<absl::InlinedVector<Value, 2>> dying(graph.nodes().size());
  for (size_t n = dying.size(); n-- > 0;) {
    const auto see = [&](Value value) {
      if (!needed[value.id]) dying[n].push_back(value);
      needed[value.id] = true;
    };
    for (const Value output : graph.nodes()[n].outputs()) see(output);
    for_each_use(graph.nodes()[n], see);
  }
  return dying;
}

void load_sources(const Graph& graph, Tensors sources, absl::Span<Tensor> values) {
  const Tensor* source = sources.data();
  for (const Value input : graph.inputs()) values[input.id].reset(*source++);
  for (const Value capture : graph.captures()) values[capture.id].reset(*source++);
}

TensorList collect_results(const Graph& graph, Tensors values) {
  TensorList results;
  results.reserve(graph.outputs().size() + graph.writes().size());
  for (const Value output : graph.outputs()) results.push_back(values[output.id]);
  for (const Graph::Write& write : graph.writes()) results.push_back(values[write.value.id]);
  return results;
}

TensorList interpret(const Graph& graph, Tensors sources) {
  if (graph.edited()) graph.verify();
  const RuleScope pure;
  const auto dying = last_uses(graph);
  std::vector<Tensor> values(graph.value_count());
  load_sources(graph, sources, absl::MakeSpan(values));
  for (size_t n = 0; n < dying.size(); ++n) {
    const Node& node = graph.nodes()[n];
    const OperandList operands =
        operands_of(node, [&](Value value) -> const Tensor& { return values[value.id]; });
    const TensorList outputs = dispatch_all({node.primitive(), operands, node.raw_attributes()});
    for (size_t i = 0; i < outputs.size(); ++i) values[node.outputs()[i].id].reset(outputs[i]);
    for (const Value value : dying[n]) values[value.id].reset({});
  }
  return collect_results(graph, values);
}

}  // namespace lamina::internal
