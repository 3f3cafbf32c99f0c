#include "lamina/compiler/passes/exact_literals.h"

#include "lamina/compiler/passes/simplify.h"
#include "lamina/core/exact_literal.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/graph/rewrite.h"
#include "lamina/ops/primitives.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {
namespace {

bool converts_to_float64(const Node& node) {
  if (&node.primitive() != &kConvert) return false;
  const auto& [dtype, device] = node.raw_attributes().as<ConvertAttributes>();
  return dtype == DType::kFloat64 && device == Device::cpu();
}

// Copies a graph. Each value that may be a literal, or a view of one, gets a float64 twin when a
// conversion first needs that.
class Widener {
 public:
  // If `scanned`, the twins of inputs are inputs too. All other sources' twins are captures.
  Widener(const Graph& source, const Flags& may_be_literal, bool scanned)
      : graph_(simplify(source)), scanned_(scanned) {
    for (const bool flag : may_be_literal) values_.push_back({flag});
    rewrite(graph_, builder_, [&](OldNode& old) { return add(old); });
  }

  Graph finish() { return builder_.finish(); }

  // The sources whose twins have been added, as inputs and as captures.
  std::vector<size_t> more_inputs;
  std::vector<size_t> more_captures;
  bool changed = false;

 private:
  // What is known of a value of the new graph. The id of a source is its position.
  struct Known {
    bool may_be_literal = false;
    // Null for a source. If the producer is a view op, `viewed` is its operand.
    const Node* producer = nullptr;
    Value viewed = {};
    std::optional<Value> twin;
  };

  bool may_be_literal(Value value) const {
    return value.id < values_.size() && values_[value.id].may_be_literal;
  }

  Values add(OldNode& old) {
    const Node& node = old.node;
    if (converts_to_float64(node) && may_be_literal(old.input())) return {twin_of(old.input())};
    if (const Opaque* opaque = as_opaque(node.primitive(), node.raw_attributes());
        opaque != nullptr && opaque->control()) {
      const OwnedAttributes attributes = with_twins(node, *opaque, old.inputs);
      const Node& added =
          builder_.add_node(node.primitive(), std::move(old.inputs), attributes.get(), old.types);
      return {added.outputs().begin(), added.outputs().end()};
    }
    const bool is_view = node.primitive().view != nullptr;
    const Known known = {
        &node.primitive() == &kConstant
            ? old.types[0].device == Device::cpu() && has_exact_values(*as_dense(constant_of(node)))
            : is_view && may_be_literal(old.input()),
        &node, is_view ? old.input() : Value{}};
    Values outputs = copy_node(builder_, old);
    if (known.may_be_literal) {
      values_.resize(outputs[0].id);
      values_.push_back(known);
    }
    return outputs;
  }

  static const Tensor& constant_of(const Node& node) {
    return node.raw_attributes().as<ConstantAttributes>().values;
  }

  // Gives the attributes of a loop or a branch whose bodies take twins, and adds those to `inputs`.
  OwnedAttributes with_twins(const Node& node, const Opaque& opaque, NodeInputs& inputs) {
    const Control control = opaque.control().value();
    const NodeInputs old = std::exchange(inputs, {});
    size_t first = &node.primitive() == &kCond ? 1 : 0;
    inputs.assign(old.begin(), old.begin() + first);
    std::vector<Graph> bodies;
    for (const Graph* body : control.bodies) {
      const size_t own_inputs = body->inputs().size();
      const size_t count = own_inputs + body->captures().size();
      Flags flags;
      for (size_t i = 0; i < count; ++i)
        flags.push_back(i >= control.carried && may_be_literal(std::get<Value>(old[first + i])));
      Widener inner(*body, flags, /*scanned=*/&node.primitive() == &kScan);
      changed = changed || inner.changed;
      const auto append = [&](size_t begin, size_t end, const std::vector<size_t>& twins) {
        inputs.insert(inputs.end(), old.begin() + first + begin, old.begin() + first + end);
        for (const size_t i : twins) inputs.emplace_back(twin_of(std::get<Value>(old[first + i])));
      };
      append(0, own_inputs, inner.more_inputs);
      append(own_inputs, count, inner.more_captures);
      bodies.push_back(inner.finish());
      first += count;
    }
    return opaque.with_bodies(std::move(bodies))->attributes();
  }

  Value twin_of(Value value) {
    changed = true;
    std::vector<Value> chain = {value};
    for (const Known* known = &values_[value.id];
         !known->twin && known->producer != nullptr && known->producer->primitive().view != nullptr;
         known = &values_[chain.back().id]) {
      chain.push_back(known->viewed);
    }
    for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
      if (Known& known = values_[link->id]; !known.twin) known.twin = add_twin(*link);
    }
    return values_[value.id].twin.value();
  }

  Value add_twin(Value value) {
    const Known& known = values_[value.id];
    const auto [shape, narrow, device] = builder_.graph().type(value);
    const TensorType type = {shape, promote_types(narrow, DType::kFloat64)};
    if (known.producer == nullptr) {
      const bool is_input = scanned_ && value.id < graph_.inputs().size();
      (is_input ? more_inputs : more_captures).push_back(value.id);
      return is_input ? builder_.add_input(type) : builder_.add_capture(type);
    }
    const Node& node = *known.producer;
    if (&node.primitive() != &kConstant) {
      return builder_
          .add_node(node.primitive(), {values_[known.viewed.id].twin.value()},
                    node.raw_attributes(), {type})
          .outputs()[0];
    }
    const Tensor doubles =
        execute({kConvert, {constant_of(node)}, ConvertAttributes{type.dtype, type.device}}, type);
    return builder_.add_node(kConstant, {}, ConstantAttributes{doubles, type.device}, {type})
        .outputs()[0];
  }

  const Graph graph_;
  const bool scanned_;
  GraphBuilder builder_;
  std::vector<Known> values_;
};

bool may_be_literal(const TensorType& type) {
  // A symbolic size may be small in some call.
  int64_t count = 1;
  for (const SymInt size : type.shape) count *= size.is_symbolic() ? 1 : int64_t{size};
  return type.dtype == DType::kFloat32 && type.device == Device::cpu() &&
         count <= kLargestExactLiteral;
}

// A quick test, which spares most float64 programs a copy of their graph.
bool may_hold_literals(const Graph& graph) {
  for (size_t id = 0; id < graph.value_count(); ++id) {
    if (may_be_literal(graph.type({id}))) return true;
  }
  return any_node(graph, [](const Node& node) {
    return as_opaque(node.primitive(), node.raw_attributes()) != nullptr;
  });
}

}  // namespace

std::optional<WidenedGraph> with_exact_literals(const Graph& graph, size_t first_source) {
  if (!may_hold_literals(graph) || !any_node(graph, converts_to_float64)) return std::nullopt;
  Flags flags;
  for (size_t i = 0; i < graph.source_count(); ++i)
    flags.push_back(i >= first_source && may_be_literal(graph.type(graph.source(i))));
  Widener widener(graph, flags, /*scanned=*/false);
  if (!widener.changed) return std::nullopt;
  return WidenedGraph{widener.finish(), std::move(widener.more_captures)};
}

}  // namespace lamina::internal
