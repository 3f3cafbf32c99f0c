#include "lamina/graph/rewrite.h"

namespace lamina::internal {

Values add_node(GraphBuilder& builder, const Primitive& primitive, NodeInputs inputs,
                AttributesRef attributes, absl::Span<const TensorType> types) {
  const Node& added = builder.add_node(primitive, std::move(inputs), attributes, types);
  return {added.outputs().begin(), added.outputs().end()};
}

Values copy_node(GraphBuilder& builder, OldNode& old) {
  return add_node(builder, old.node.primitive(), std::move(old.inputs), old.node.raw_attributes(),
                  old.types);
}

Values inline_graph(const Graph& graph, absl::Span<const Value> sources, NodeRule rule) {
  std::vector<Value> renamed(graph.value_count());
  for (size_t i = 0; i < graph.source_count(); ++i) renamed[graph.source(i).id] = sources[i];
  for (const Node& node : graph.nodes()) {
    OldNode old = {node, {node.inputs().begin(), node.inputs().end()}};
    for (Node::Input& input : old.inputs) {
      if (Value* value = std::get_if<Value>(&input)) *value = renamed[value->id];
    }
    for (const Value output : node.outputs()) old.types.push_back(graph.type(output));
    const Values outputs = rule(old);
    for (size_t i = 0; i < outputs.size(); ++i) renamed[node.outputs()[i].id] = outputs[i];
  }
  Values results;
  for (const Value result : graph.results()) results.push_back(renamed[result.id]);
  return results;
}

void rewrite(const Graph& graph, GraphBuilder& builder, NodeRule rule) {
  Values sources;
  std::vector<Value> renamed(graph.value_count());
  for (const Value x : graph.inputs())
    sources.push_back(renamed[x.id] = builder.add_input(graph.type(x)));
  for (const Value x : graph.captures())
    sources.push_back(renamed[x.id] = builder.add_capture(graph.type(x)));
  const Values results = inline_graph(graph, sources, rule);
  const Value* result = results.data();
  for (size_t i = 0; i < graph.outputs().size(); ++i) builder.add_output(*result++);
  for (const Graph::Write& write : graph.writes())
    builder.add_write(renamed[write.target.id], *result++);
  if (graph.symbols() != nullptr) builder.set_symbols(graph.symbols()->shared_from_this());
}

}  // namespace lamina::internal
