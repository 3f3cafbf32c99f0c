#include "lamina/graph/builder.h"

#include "lamina/dispatch/level.h"

namespace lamina::internal {

Value GraphBuilder::add_value(const TensorType& type) {
  graph_.placeholders_.push_back(placeholder(type));
  return {graph_.placeholders_.size() - 1};
}

const Node& GraphBuilder::add_node(const Primitive& primitive, NodeInputs inputs,
                                   AttributesRef attributes, absl::Span<const TensorType> types) {
  Node node;
  node.primitive_ = &primitive;
  node.inputs_ = std::move(inputs);
  node.attributes_ = OwnedAttributes(attributes);
  for (const TensorType& type : types) node.outputs_.push_back(add_value(type));
  return graph_.nodes_.emplace_back(std::move(node));
}

}  // namespace lamina::internal
