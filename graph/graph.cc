#include "lamina/graph/graph.h"

#include <algorithm>

#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/level.h"
#include "lamina/graph/interpret.h"
#include "lamina/graph/item.h"
#include "lamina/graph/rewrite.h"
#include "lamina/graph/verify.h"

namespace lamina {
using namespace internal;

namespace {

// Makes a graph's symbols usable again, in a temporary copy of their environment.
class Reopened {
 public:
  explicit Reopened(const Symbols* symbols) {
    if (symbols == nullptr) return;
    scope_.emplace(symbols->copy());
    known_ = symbols->guards().size();
  }

  // Throws if a comparison held only for the traced sizes.
  void check_guards(const char* op) const {
    if (!scope_) return;
    const std::vector<std::string> guards = scope_->symbols()->guards();
    if (guards.size() == known_) return;
    fail(op, ": the graph would hold only where ", guards[known_], ", and has no such guard");
  }

 private:
  std::optional<SymbolScope> scope_;
  size_t known_ = 0;
};

}  // namespace

std::string_view Node::op() const { return primitive_->name; }

const Tensor& Graph::placeholder(Value value) const {
  if (value.id >= placeholders_.size()) fail<IndexError>("graph: there is no value ", value.id);
  return placeholders_[value.id];
}

const Tensor& internal::placeholder_of(const Graph& graph, Value value) {
  return graph.placeholder(value);
}

bool internal::was_edited(const Graph& graph) { return graph.edited_; }

std::vector<Value> Graph::results() const {
  std::vector<Value> values = outputs_;
  for (const Write& write : writes_) values.push_back(write.value);
  return values;
}

std::vector<std::string> Graph::guards() const {
  return symbols_ == nullptr ? std::vector<std::string>() : symbols_->guards();
}

std::vector<Tensor> Graph::run(const std::vector<Tensor>& sources, SymbolValues& sizes) const {
  if (sources.size() != source_count()) {
    fail("run: the graph takes ", source_count(), " tensors, and got ", sources.size());
  }
  if (symbols_ != nullptr && sizes.symbols() == nullptr) {
    fail("run: the graph is symbolic, and these sizes give its symbols no values.\n",
         "  Call what make_fx returned, or pass the sizes that a backend is handed.");
  }
  const TensorList results = Interpreter(*this).dispatch(sources, sizes);
  return {results.begin(), results.end()};
}

void Graph::map_sizes(SizeMap map) {
  for (Tensor& value : placeholders_) {
    TensorType type = value.type();
    internal::map_sizes(map, type);
    if (!identical(type.shape, value.shape())) value = internal::placeholder(type);
  }
  for (Node& node : nodes_) {
    node.attributes_ = OwnedAttributes(node.attributes_.get(), map);
    for (Node::Input& input : node.inputs_) {
      if (Scalar* number = std::get_if<Scalar>(&input)) internal::map_sizes(map, *number);
    }
  }
}

Node& Graph::edit(const char* op, size_t node) {
  if (node >= nodes_.size()) {
    fail<IndexError>(op, ": there is no node ", node, " in a graph of ", nodes_.size());
  }
  edited_ = true;
  return nodes_[node];
}

void Graph::set_op(size_t node, std::string_view op) {
  const Primitive* const found = find_primitive(op);
  if (found == nullptr) {
    fail("set_op: no primitive is named '", op, "'. For a composite op, use replace().");
  }
  edit("set_op", node).primitive_ = found;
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
  if (symbols_ != nullptr || replacement.symbols_ != nullptr) {
    fail("replace: each symbolic graph has symbols of its own. Trace both without kSymbolic.");
  }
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

  // Append the new nodes, and then rotate them into the old node's place.
  const auto count = std::ssize(nodes_);
  GraphBuilder builder(*this);
  const Values outputs =
      inline_graph(replacement, uses, [&](OldNode& each) { return copy_node(builder, each); });
  *this = builder.finish();
  std::rotate(nodes_.begin() + static_cast<ptrdiff_t>(node) + 1, nodes_.begin() + count,
              nodes_.end());
  erase(node);
  for (size_t i = 0; i < outputs.size(); ++i) replace_uses(old.outputs_[i], outputs[i]);
}

void Graph::replace_uses(Value old_value, Value new_value) {
  const Reopened open(symbols());
  if (type(old_value) != type(new_value)) {
    fail("replace_uses: cannot replace ", type(old_value), " with ", type(new_value));
  }
  open.check_guards("replace_uses");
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
  for (const Value result : results()) needed[result.id] = true;
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    if (has_effect(*node->primitive_, node->raw_attributes()) ||
        std::any_of(node->outputs_.begin(), node->outputs_.end(),
                    [&](Value output) { return needed[output.id]; })) {
      for_each_use(*node, [&](Value value) { needed[value.id] = true; });
    } else {
      node->primitive_ = nullptr;
    }
  }
  return std::erase_if(nodes_, [](const Node& node) { return node.primitive_ == nullptr; });
}

void Graph::verify() const {
  const Reopened open(symbols());
  std::vector<bool> made(value_count());
  for (size_t i = 0; i < source_count(); ++i) made[source(i).id] = true;
  for (size_t n = 0; n < nodes_.size(); ++n) {
    const Node& node = nodes_[n];
    const Primitive& primitive = node.primitive();
    const auto refuse = [&](const auto&... why) {
      fail("verify: node ", n, ", ", node.op(), ", ", why...);
    };
    const OperandList operands = operands_of(node, [&](Value value) -> const Tensor& {
      if (!made[value.id]) refuse("reads a value that no earlier node makes");
      return placeholder(value);
    });
    TypeList types;
    try {
      types = verified_types({primitive, operands, node.raw_attributes()});
    } catch (const Error& error) {
      refuse("does not accept its inputs: ", error.what());
    }
    if (types.size() != node.outputs_.size()) {
      refuse("gives ", types.size(), " outputs in place of ", node.outputs_.size());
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
  open.check_guards("verify");
}

}  // namespace lamina
