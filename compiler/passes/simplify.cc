#include "lamina/compiler/passes/simplify.h"

#include "lamina/core/exact_literal.h"
#include "lamina/core/base/hash_map.h"
#include "lamina/core/tree/tree_key.h"
#include "lamina/graph/builder.h"
#include "lamina/graph/item.h"
#include "lamina/ops/primitives.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {
namespace {

// Equal for two nodes only if they compute the same bits.
std::string identity(const Node& node, const NodeInputs& inputs, const TypeList& types) {
  TreeKey key;
  const auto add = [&]<class T>(const T& part) {
    if constexpr (std::same_as<T, Tensor>) {
      const Dense& dense = *as_dense(part);
      key.host(std::string_view(dense.data<char>(), dense.extent_bytes()));
      if (const auto exact = exact_values(dense)) {
        key.host(
            std::string_view(reinterpret_cast<const char*>(exact.get()), 2 * dense.extent_bytes()));
      }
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
  for (const SymInt size : Shape(key.integers())) key.host(bits_of(size));
  return std::string(key.bytes());
}

class Simplifier {
 public:
  // Adds the nodes of `graph`, on these sources. Gives its outputs and then the values that it
  // writes.
  std::vector<Value> add(const Graph& graph, const std::vector<Value>& sources) {
    std::vector<Value> renamed(graph.value_count());
    auto source = sources.begin();
    for (const Value input : graph.inputs()) renamed[input.id] = *source++;
    for (const Value capture : graph.captures()) renamed[capture.id] = *source++;
    for (const Node& node : graph.nodes()) {
      NodeInputs inputs(node.inputs().begin(), node.inputs().end());
      for (Node::Input& input : inputs) {
        if (Value* value = std::get_if<Value>(&input)) *value = renamed[value->id];
      }
      TypeList types;
      for (const Value output : node.outputs()) types.push_back(graph.type(output));
      const std::vector<Value> outputs = add(node, std::move(inputs), types);
      for (size_t i = 0; i < outputs.size(); ++i) renamed[node.outputs()[i].id] = outputs[i];
    }
    std::vector<Value> results = graph.results();
    for (Value& result : results) result = renamed[result.id];
    return results;
  }

  GraphBuilder builder;

 private:
  std::vector<Value> add(const Node& node, NodeInputs inputs, const TypeList& types) {
    const Primitive& primitive = node.primitive();
    if (&primitive == &kDetach) return {std::get<Value>(inputs[0])};
    if (&primitive == &kNorm) return {std::get<Value>(inputs[1])};
    const Opaque* opaque = as_opaque(primitive, node.raw_attributes());
    if (opaque != nullptr && opaque->inlined() != nullptr) {
      std::vector<Value> sources;
      for (const Node::Input& input : inputs) sources.push_back(std::get<Value>(input));
      return add(*opaque->inlined(), sources);
    }
    const std::vector<Node>& nodes = builder.graph().nodes();
    size_t position = nodes.size();
    if (!has_effect(primitive) && opaque == nullptr) {
      position = known_.try_emplace(identity(node, inputs, types), position).first->second;
    }
    if (position == nodes.size()) {
      builder.add_node(primitive, std::move(inputs), node.raw_attributes(), types);
    }
    return {nodes[position].outputs().begin(), nodes[position].outputs().end()};
  }

  HashMap<std::string, size_t> known_;
};

}  // namespace

Graph simplify(const Graph& source) {
  Simplifier simplifier;
  GraphBuilder& builder = simplifier.builder;
  std::vector<Value> sources;
  std::vector<Value> renamed(source.value_count());
  for (const Value input : source.inputs()) {
    sources.push_back(renamed[input.id] = builder.add_input(source.type(input)));
  }
  for (const Value capture : source.captures()) {
    sources.push_back(renamed[capture.id] = builder.add_capture(source.type(capture)));
  }
  const std::vector<Value> results = simplifier.add(source, sources);
  auto result = results.begin();
  for (size_t i = 0; i < source.outputs().size(); ++i) builder.add_output(*result++);
  for (const Graph::Write& write : source.writes())
    builder.add_write(renamed[write.target.id], *result++);
  if (source.symbols() != nullptr) builder.set_symbols(source.symbols()->shared_from_this());
  Graph graph = builder.finish();
  graph.remove_dead_nodes();
  return graph;
}

}  // namespace lamina::internal
