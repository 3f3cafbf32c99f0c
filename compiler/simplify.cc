#include "lamina/compiler/simplify.h"

#include "absl/container/flat_hash_map.h"
#include "lamina/core/dense.h"
#include "lamina/core/tree_key.h"
#include "lamina/graph/builder.h"
#include "lamina/graph/item.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal {
namespace {

// Equal for two nodes only if they compute the same bits.
std::string identity(const Node& node, const NodeInputs& inputs, const TypeList& types) {
  TreeKey key;
  const auto add = [&]<class T>(const T& part) {
    if constexpr (std::same_as<T, Tensor>) {
      const Dense& dense = *as_dense(part);
      key.host(std::string_view(dense.data<char>(), dense.extent_bytes()));
    } else {
      key.host(part);
    }
  };
  key.host(&node.primitive());
  for (const Node::Input& input : inputs) {
    key.count(input.index());
    const Value* value = std::get_if<Value>(&input);
    value != nullptr ? add(value->id) : add(std::get<Scalar>(input));
  }
  for (const Attribute& attribute : node.attributes()) {
    add(attribute.name);
    std::visit(add, attribute.value);
  }
  for (const TensorType& type : types) {
    add(type.shape);
    add(type.dtype);
  }
  for (const SymInt size : Shape(key.integers())) key.host(size.bits());
  return key.bytes();
}

}  // namespace

Graph simplify(const Graph& source) {
  GraphBuilder builder;
  std::vector<Value> renamed(source.value_count());
  for (const Value input : source.inputs())
    renamed[input.id] = builder.add_input(source.type(input));
  for (const Value capture : source.captures()) {
    renamed[capture.id] = builder.add_capture(source.type(capture));
  }
  absl::flat_hash_map<std::string, size_t> known;
  for (const Node& node : source.nodes()) {
    NodeInputs inputs(node.inputs().begin(), node.inputs().end());
    for (Node::Input& input : inputs) {
      if (Value* value = std::get_if<Value>(&input)) *value = renamed[value->id];
    }
    if (&node.primitive() == &kDetach) {
      renamed[node.outputs()[0].id] = std::get<Value>(inputs[0]);
      continue;
    }
    TypeList types;
    for (const Value output : node.outputs()) types.push_back(source.type(output));
    const std::vector<Node>& nodes = builder.graph().nodes();
    size_t position = nodes.size();
    if (!has_effect(node.primitive()) && node.primitive().run == nullptr) {
      position = known.try_emplace(identity(node, inputs, types), position).first->second;
    }
    if (position == nodes.size()) {
      builder.add_node(node.primitive(), std::move(inputs), node.raw_attributes(), types);
    }
    for (size_t i = 0; i < types.size(); ++i) {
      renamed[node.outputs()[i].id] = nodes[position].outputs()[i];
    }
  }
  for (const Value output : source.outputs()) builder.add_output(renamed[output.id]);
  for (const Graph::Write& write : source.writes()) {
    builder.add_write(renamed[write.target.id], renamed[write.value.id]);
  }
  if (source.symbols() != nullptr) builder.set_symbols(source.symbols()->shared_from_this());
  Graph graph = builder.finish();
  graph.remove_dead_nodes();
  return graph;
}

}  // namespace lamina::internal
