// Graph: a straight-line program of primitives on immutable values.
//
//   graph(x: f64[3]) -> f64[3] {
//     %0: f64[3] = sin(x)
//     %1: f64[3] = mul(%0, 2.0)
//     return %1
//   }
//
// A graph's only writes come last: a copy into each input or captured tensor that the function
// changed. Edits may leave a graph ill-formed for a while; `verify` checks it, and so does a run.
#pragma once

#include <iosfwd>
#include <string_view>
#include <variant>
#include <vector>

#include "lamina/dispatch/attributes.h"

namespace lamina {
class Graph;
struct Value;

namespace internal {

struct Primitive;
class GraphBuilder;

// A tensor that has the value's type and nothing else.
const Tensor& placeholder_of(const Graph& graph, Value value);
// Whether an edit may have changed what the graph computes.
bool was_edited(const Graph& graph);

}  // namespace internal

// Names a tensor in one graph.
struct Value {
  size_t id;
  friend bool operator==(Value, Value) = default;
};

// One call of a primitive.
class Node {
 public:
  // An operand: a tensor of the graph, or a number.
  using Input = std::variant<Value, Scalar>;

  // The primitive's name, such as "mul".
  std::string_view op() const;
  // Its operands, the host values that configure it, and its results.
  absl::Span<const Input> inputs() const { return inputs_; }
  std::vector<Attribute> attributes() const { return attributes_.get().items(); }
  absl::Span<const Value> outputs() const { return outputs_; }

  // The rest is for Lamina's own use.
  const internal::Primitive& primitive() const { return *primitive_; }
  internal::AttributesRef raw_attributes() const { return attributes_.get(); }

 private:
  friend class Graph;
  friend class internal::GraphBuilder;

  const internal::Primitive* primitive_ = nullptr;
  absl::InlinedVector<Input, 2> inputs_;
  internal::OwnedAttributes attributes_;
  absl::InlinedVector<Value, 1> outputs_;
};

// A traced function, as described above. `Traced::graph` gives one.
class Graph {
 public:
  // The final copy of `value` into `target`, which is an input or a capture.
  struct Write {
    Value target;
    Value value;
  };

  // The leaves of the arguments, and the tensors from outside that the function used.
  const std::vector<Value>& inputs() const { return inputs_; }
  const std::vector<Value>& captures() const { return captures_; }
  // In the order that they run.
  const std::vector<Node>& nodes() const { return nodes_; }
  // The copies that end a run, and the leaves of the result.
  const std::vector<Write>& writes() const { return writes_; }
  const std::vector<Value>& outputs() const { return outputs_; }

  // The inputs and then the captures, which is what a run takes.
  size_t source_count() const { return inputs_.size() + captures_.size(); }
  Value source(size_t i) const {
    return i < inputs_.size() ? inputs_[i] : captures_[i - inputs_.size()];
  }
  // The outputs and then the values of the writes, which is what a run gives.
  std::vector<Value> results() const;
  // Every value's id is below this.
  size_t value_count() const { return placeholders_.size(); }
  // The shape, dtype and device of one of its values.
  const TensorType& type(Value value) const { return placeholder(value).type(); }

  // What a symbolic graph assumes of its symbols, such as "s0 >= 2". The prefix s marks an input's
  // size, t an input's stride, k a SymInt argument, and u an integer that is read from a tensor.
  std::vector<std::string> guards() const;

  // Runs the nodes on the inputs and then the captures. Gives the outputs and then the values of
  // the writes, which it does not carry out. A backend of `compile` is handed `sizes`.
  std::vector<Tensor> run(const std::vector<Tensor>& sources, SymbolValues& sizes) const;

  // Edits. `node` is a position in nodes().

  // Calls another primitive, such as "cos" for "sin", on the same inputs and attributes.
  void set_op(size_t node, std::string_view op);
  // Changes the operand at `position`.
  void set_input(size_t node, size_t position, const Node::Input& input);
  // Puts the nodes of `replacement` in the place of one. Its inputs are the node's tensor inputs,
  // and its outputs the node's. It may neither capture nor write.
  void replace(size_t node, const Graph& replacement);
  // Replaces every use of `old_value` in nodes, writes and outputs.
  void replace_uses(Value old_value, Value new_value);
  // Drops a node, whose outputs nothing should use any more.
  void erase(size_t node);
  // Drops the nodes that no output or write needs, except those with effects: random draws,
  // collectives, prints and host reads of a size. Returns how many it dropped.
  size_t remove_dead_nodes();

  // Throws unless each value is made before it is used, and has the type that its op gives.
  void verify() const;

  // The rest is for Lamina's own use.
  // Null unless it has symbols of its own.
  const internal::Symbols* symbols() const { return symbols_.get(); }
  // Replaces its sizes, for a graph that is part of a symbolic one.
  void map_sizes(internal::SizeMap map);

 private:
  friend const Tensor& internal::placeholder_of(const Graph& graph, Value value);
  friend bool internal::was_edited(const Graph& graph);
  friend class internal::GraphBuilder;

  const Tensor& placeholder(Value value) const;
  Node& edit(const char* op, size_t node);

  std::vector<Tensor> placeholders_;
  std::vector<Value> inputs_;
  std::vector<Value> captures_;
  std::vector<Node> nodes_;
  std::vector<Write> writes_;
  std::vector<Value> outputs_;
  std::shared_ptr<const internal::Symbols> symbols_;
  bool edited_ = false;
};

// Prints it as at the top of this file.
std::ostream& operator<<(std::ostream& out, const Graph& graph);

}  // namespace lamina
