#include "lamina/compiler/passes/simplify.h"

#include "lamina/core/base/hash_map.h"
#include "lamina/core/exact_literal.h"
#include "lamina/core/tree/tree_key.h"
#include "lamina/graph/item.h"
#include "lamina/graph/rewrite.h"
#include "lamina/ops/primitives.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {
namespace {

// Equal for two nodes only if they compute the same bits.
std::string identity(const OldNode& old) {
  const auto& [node, inputs, types] = old;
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
  Values add(OldNode& old) {
    const Primitive& primitive = old.node.primitive();
    if (&primitive == &kDetach) return {old.input(0)};
    if (&primitive == &kNorm) return {old.input(1)};
    const Opaque* opaque = as_opaque(primitive, old.node.raw_attributes());
    if (opaque != nullptr && opaque->inlined() != nullptr) {
      Values sources;
      for (size_t i = 0; i < old.inputs.size(); ++i) sources.push_back(old.input(i));
      return inline_graph(*opaque->inlined(), sources, [&](OldNode& inner) { return add(inner); });
    }
    if (has_effect(primitive, old.node.raw_attributes()) || opaque != nullptr) return copy_node(builder, old);
    const auto [known, is_new] = known_.try_emplace(identity(old));
    return is_new ? known->second = copy_node(builder, old) : known->second;
  }

  GraphBuilder builder;

 private:
  HashMap<std::string, Values> known_;
};

}  // namespace

Graph simplify(const Graph& source) {
  Simplifier simplifier;
  rewrite(source, simplifier.builder, [&](OldNode& old) { return simplifier.add(old); });
  Graph graph = simplifier.builder.finish();
  graph.remove_dead_nodes();
  return graph;
}

}  // namespace lamina::internal
