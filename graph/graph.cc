#include "lamina/graph/graph.h"

#include <algorithm>

#include "lamina/dispatch/kernel.h"
#include "lamina/graph/builder.h"

namespace lamina {
using namespace internal;

std::string_view Node::op() const { return primitive_->name; }

const Tensor& Graph::placeholder(Value value) const {
  if (value.id >= placeholders_.size()) fail<IndexError>("graph: there is no value ", value.id);
  return placeholders_[value.id];
}

Node& Graph::edit(const char* op, size_t node) {
  if (node >= nodes_.size()) {
    fail<IndexError>(op, ": there is no node ", node, " in a graph of ", nodes_.size());
  }
  edited_ = true;
  return nodes_[node];
}

void Graph::set_op(size_t node, std::string_view op) {
  const std::vector<const Primitive*>& known = registered_primitives();
  const auto found = std::find_if(known.begin(), known.end(), [&](const Primitive* primitive) {
    return primitive->name == op;
  });
  if (found == known.end()) {
    fail("set_op: no primitive is named '", op, "'. For a composite op, use replace().");
  }
  edit("set_op", node).primitive_ = *found;
}

void Graph::set_input(size_t node, size_t position, const Node::Input& input) {
  if (const Value* value = std::get_if<Value>(&input)) placeholder(*value);
  Node& target = edit("set_input", node);
  if (position >= target.inputs_.size()) {
    fail<IndexError>("set_input: ", target.op(), " has no input ", position);
  }
  target.inputs_[position] = input;
}

void Graph::replace(size_t node, const Graph& replacement) {
  if (&replacement == this) return replace(node, Graph(replacement));
  replacement.verify();
  const Node old = edit("replace", node);
  if (!replacement.captures_.empty() || !replacement.writes_.empty()) {
    fail("replace: the replacement may neither capture a tensor nor write to an input");
  }
  std::vector<Value> uses;
  for_each_use(old, [&](Value value) { uses.push_back(value); });
  const auto check_fit = [&](const char* what, absl::Span<const Value> ours,
                             const std::vector<Value>& theirs) {
    if (ours.size() != theirs.size()) {
      fail("replace: ", old.op(), " has ", ours.size(), " tensor ", what,
           "s, and the replacement has ", theirs.size());
    }
    for (size_t i = 0; i < ours.size(); ++i) {
      if (type(ours[i]) == replacement.type(theirs[i])) continue;
      fail("replace: ", what, " ", i, " of ", old.op(), " is ", type(ours[i]),
           ", and the replacement's is ", replacement.type(theirs[i]));
    }
  };
  check_fit("input", uses, replacement.inputs_);
  check_fit("output", old.outputs_, replacement.outputs_);

  std::vector<Value> renamed;
  for (const Tensor& type : replacement.placeholders_) {
    renamed.push_back({placeholders_.size()});
    placeholders_.push_back(type);
  }
  for (size_t i = 0; i < uses.size(); ++i) renamed[replacement.inputs_[i].id] = uses[i];
  std::vector<Node> added = replacement.nodes_;
  for (Node& next : added) {
    for (Node::Input& input : next.inputs_) {
      if (Value* value = std::get_if<Value>(&input)) *value = renamed[value->id];
    }
    for (Value& output : next.outputs_) output = renamed[output.id];
  }
  nodes_.insert(nodes_.erase(nodes_.begin() + static_cast<ptrdiff_t>(node)), added.begin(),
                added.end());
  for (size_t i = 0; i < old.outputs_.size(); ++i) {
    replace_uses(old.outputs_[i], renamed[replacement.outputs_[i].id]);
  }
}

void Graph::replace_uses(Value old_value, Value new_value) {
  if (type(old_value) != type(new_value)) {
    fail("replace_uses: cannot replace ", type(old_value), " with ", type(new_value));
  }
  edited_ = true;
  for (Node& node : nodes_) {
    for (Node::Input& input : node.inputs_) {
      Value* value = std::get_if<Value>(&input);
      if (value != nullptr && *value == old_value) *value = new_value;
    }
  }
  for (Write& write : writes_) {
    if (write.value == old_value) write.value = new_value;
  }
  std::replace(outputs_.begin(), outputs_.end(), old_value, new_value);
}

void Graph::erase(size_t node) {
  edit("erase", node);
  nodes_.erase(nodes_.begin() + static_cast<ptrdiff_t>(node));
}

size_t Graph::remove_dead_nodes() {
  std::vector<bool> needed(value_count());
  for (const Value output : outputs_) needed[output.id] = true;
  for (const Write& write : writes_) needed[write.value.id] = true;
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    if (node->primitive_->draws || std::any_of(node->outputs_.begin(), node->outputs_.end(),
                                               [&](Value output) { return needed[output.id]; })) {
      for_each_use(*node, [&](Value value) { needed[value.id] = true; });
    } else {
      node->primitive_ = nullptr;
    }
  }
  return std::erase_if(nodes_, [](const Node& node) { return node.primitive_ == nullptr; });
}

void Graph::verify() const {
  std::vector<bool> made(value_count());
  for (const Value input : inputs_) made[input.id] = true;
  for (const Value capture : captures_) made[capture.id] = true;
  for (size_t n = 0; n < nodes_.size(); ++n) {
    const Node& node = nodes_[n];
    const Primitive& primitive = node.primitive();
    const auto refuse = [&](const auto&... why) {
      fail("verify: node ", n, ", ", node.op(), ", ", why...);
    };
    const auto count = std::ssize(node.inputs_);
    if ((primitive.operand_count < 0 ? count == 0 : count != primitive.operand_count) ||
        std::ssize(node.outputs_) != primitive.output_count) {
      refuse("cannot have ", count, " inputs and ", node.outputs_.size(), " outputs");
    }
    const OperandList operands = operands_of(node, [&](Value value) -> const Tensor& {
      if (!made[value.id]) refuse("reads a value that no earlier node makes");
      return placeholder(value);
    });
    TypeList types;
    try {
      types = infer_all({primitive, operands, node.raw_attributes()});
    } catch (const Error& error) {
      refuse("does not accept its inputs: ", error.what());
    }
    for (size_t i = 0; i < types.size(); ++i) {
      const Value output = node.outputs_[i];
      if (types[i] != type(output)) refuse("gives ", types[i], " in place of ", type(output));
      made[output.id] = true;
    }
  }
  for (const Write& write : writes_) {
    if (!made[write.value.id]) fail("verify: a write copies a value that no node makes");
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!made[outputs_[i].id]) fail("verify: output ", i, " is a value that no node makes");
  }
}

}  // namespace lamina
