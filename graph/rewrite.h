// Rewriting graphs: a pass gives the replacement for each node, and these helpers copy and rename.
#pragma once

#include "lamina/graph/builder.h"

namespace lamina::internal {

using Values = absl::InlinedVector<Value, 4>;

// A node of the graph that is being copied, with its inputs mapped to the new graph's values.
struct OldNode {
  const Node& node;
  NodeInputs inputs;
  TypeList types;

  Value input(size_t i = 0) const { return std::get<Value>(inputs[i]); }
};

// Gives the values of the new graph that replace the node's outputs.
using NodeRule = absl::FunctionRef<Values(OldNode&)>;

// Adds a node, and gives its outputs.
Values add_node(GraphBuilder& builder, const Primitive& primitive, NodeInputs inputs,
                AttributesRef attributes, absl::Span<const TensorType> types);

// The rule that adds a node as it is.
Values copy_node(GraphBuilder& builder, OldNode& old);

// Adds the nodes of `graph` to another graph through `rule`. `sources` replace its inputs and then
// its captures. Returns the new values of its outputs, and then of its writes.
Values inline_graph(const Graph& graph, absl::Span<const Value> sources, NodeRule rule);

// Builds in the empty `builder` a graph with the inputs, captures, outputs, writes and symbols of
// `graph`, and the nodes that `rule` adds. The sources are the new graph's first values, in order.
void rewrite(const Graph& graph, GraphBuilder& builder, NodeRule rule);

}  // namespace lamina::internal
