// Making graphs, one call at a time.
#pragma once

#include "lamina/dispatch/dispatch.h"
#include "lamina/graph/graph.h"

namespace lamina::internal {

using NodeInputs = absl::InlinedVector<Node::Input, 2>;

class GraphBuilder {
 public:
  // It starts empty, or goes on from `graph`.
  explicit GraphBuilder(Graph graph = {}) : graph_(std::move(graph)) {}

  Value add_input(const TensorType& type) { return graph_.inputs_.emplace_back(add_value(type)); }
  Value add_capture(const TensorType& type) {
    return graph_.captures_.emplace_back(add_value(type));
  }
  // `types` are what the shape rule gave. The reference lasts until the next node is added.
  const Node& add_node(const Primitive& primitive, NodeInputs inputs, AttributesRef attributes,
                       absl::Span<const TensorType> types);
  void add_write(Value target, Value value) { graph_.writes_.push_back({target, value}); }
  void add_output(Value value) { graph_.outputs_.push_back(value); }
  void set_symbols(std::shared_ptr<const Symbols> symbols) { graph_.symbols_ = std::move(symbols); }

  const Graph& graph() const { return graph_; }
  Graph finish() { return std::move(graph_); }

 private:
  Value add_value(const TensorType& type);

  Graph graph_;
};

// The node's operands, borrowing the tensor that `tensor_of` gives for each value.
template <class TensorOf>
OperandList operands_of(const Node& node, TensorOf tensor_of) {
  OperandList operands;
  for (const Node::Input& input : node.inputs()) {
    if (const Value* value = std::get_if<Value>(&input)) {
      operands.emplace_back(tensor_of(*value));
    } else {
      operands.emplace_back(std::get<Scalar>(input));
    }
  }
  return operands;
}

// Calls `visit` with each value that the node reads.
template <class Visit>
void for_each_use(const Node& node, Visit visit) {
  for (const Node::Input& input : node.inputs()) {
    if (const Value* value = std::get_if<Value>(&input)) visit(*value);
  }
}

}  // namespace lamina::internal
