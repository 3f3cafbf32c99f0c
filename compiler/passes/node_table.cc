#include "lamina/compiler/passes/node_table.h"

#include "lamina/core/dense.h"
#include "lamina/core/exact_literal.h"
#include "lamina/core/tree/tree_key.h"
#include "lamina/graph/item.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {
namespace {

// Equal for two nodes only if they compute the same bits, apart from the code of a loop or a
// branch.
std::string identity(const OldNode& old, bool is_control) {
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
  for (const Attribute& attribute : is_control ? std::vector<Attribute>() : node.attributes()) {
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

}  // namespace

Values* NodeTable::find(const OldNode& old) {
  const Primitive& primitive = old.node.primitive();
  const AttributesRef attributes = old.node.raw_attributes();
  const bool is_control = &primitive == &kScan || &primitive == &kWhileLoop || &primitive == &kCond;
  if (has_effect(primitive, attributes) || (primitive.run != nullptr && !is_control))
    return nullptr;
  // A user's op may count its calls, and every process has to make its collectives.
  const auto runs_on_host = [](const Node& node) {
    return node.primitive().communicates || &node.primitive() == &kCustomOp;
  };
  if (is_control &&
      std::ranges::any_of(as_opaque(primitive, attributes)->graphs(),
                          [&](const Graph* body) { return any_node(*body, runs_on_host); }))
    return nullptr;
  auto& alike = known_[identity(old, is_control)];
  for (Known& known : alike) {
    if (!is_control || known.node->raw_attributes().is_same(attributes)) return &known.outputs;
  }
  return &alike.emplace_back(Known{&old.node}).outputs;
}

}  // namespace lamina::internal
