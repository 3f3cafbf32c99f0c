#include "lamina/compiler/passes/pairs.h"

#include <algorithm>

#include "lamina/core/base/hash_map.h"
#include "lamina/core/types/pairs.h"
#include "lamina/graph/rewrite.h"
#include "lamina/ops/complex/parts.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {
namespace {

class PairMaker {
 public:
  explicit PairMaker(const Graph& graph) : graph_(graph) {}

  Graph run() {
    Values sources;
    for (const Value input : graph_.inputs())
      sources.push_back(builder_.add_input(pair_type(graph_.type(input))));
    for (const Value capture : graph_.captures())
      sources.push_back(builder_.add_capture(pair_type(graph_.type(capture))));
    const Values results = inline_graph(graph_, sources, [&](OldNode& old) { return add(old); });
    const Value* result = results.data();
    for (size_t i = 0; i < graph_.outputs().size(); ++i) builder_.add_output(*result++);
    for (const Graph::Write& write : graph_.writes()) {
      size_t source = 0;
      while (graph_.source(source) != write.target) ++source;
      builder_.add_write(sources[source], *result++);
    }
    if (graph_.symbols() != nullptr) builder_.set_symbols(graph_.symbols()->shared_from_this());
    return builder_.finish();
  }

 private:
  Values add(OldNode& old) {
    const Primitive& primitive = old.node.primitive();
    const AttributesRef attributes = old.node.raw_attributes();
    if (&primitive == &kViewAsReal || &primitive == &kViewAsComplex) return {old.input()};
    TypeList types;
    for (const TensorType& type : old.types) types.push_back(pair_type(type));
    const auto with = [&](AttributesRef own) {
      return add_node(builder_, primitive, old.inputs, own, types);
    };
    if (const Opaque* opaque = as_opaque(primitive, attributes);
        opaque != nullptr && opaque->control()) {
      std::vector<Graph> bodies;
      for (const Graph* body : opaque->graphs()) bodies.push_back(in_pairs(*body));
      return with(opaque->with_bodies(std::move(bodies))->attributes().get());
    }
    if (primitive.view == nullptr) return add_as_it_is(old);
    if (!is_complex(old.types[0].dtype)) return add_real_view(old);
    if (&primitive == &kReshape || &primitive == &kExpand)
      return with(ShapeAttributes{types[0].shape});
    if (&primitive == &kStrided) return with(in_pairs(attributes.as<StridedAttributes>()));
    if (&primitive != &kPermute) return with(attributes);
    DimsAttributes order = attributes.as<DimsAttributes>();
    order.dims.push_back(std::ssize(order.dims));
    return with(order);
  }

  // A part of what was just joined is that part, so a chain of complex ops is one of real ops.
  Values add_real_view(OldNode& old) {
    const auto joined = parts_.find(old.input().id);
    if (&old.node.primitive() != &kSelect || joined == parts_.end())
      return copy_node(builder_, old);
    const auto& entry = old.node.raw_attributes().as<SelectAttributes>();
    if (entry.dim != rank(old.types[0].shape) || entry.index.is_symbolic())
      return copy_node(builder_, old);
    return add_node(builder_, kReshape, {joined->second[entry.index]},
                    ShapeAttributes{old.types[0].shape}, old.types);
  }

  Values add_as_it_is(OldNode& old) {
    const NodeInputs inputs = old.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Value* value = std::get_if<Value>(&old.node.inputs()[i]);
      if (value == nullptr || !is_complex(graph_.type(*value).dtype)) continue;
      old.inputs[i] = add_node(builder_, kViewAsComplex, {inputs[i]}, {}, {graph_.type(*value)})[0];
    }
    Values outputs = copy_node(builder_, old);
    for (Value& output : outputs) {
      const TensorType type = builder_.graph().type(output);
      if (is_complex(type.dtype))
        output = add_node(builder_, kViewAsReal, {output}, {}, {pair_type(type)})[0];
    }
    const auto is_column = [&](const Node::Input& input) {
      return identical(builder_.graph().type(std::get<Value>(input)).shape.back(), 1);
    };
    if (&old.node.primitive() == &kConcat && std::ranges::all_of(inputs, is_column) &&
        identical(builder_.graph().type(outputs[0]).shape.back(), std::ssize(inputs))) {
      parts_[outputs[0].id] = inputs;
    }
    return outputs;
  }

  const Graph& graph_;
  GraphBuilder builder_;
  // The operands of each cat of single entries along the last dim, by the id of its output.
  HashMap<size_t, NodeInputs> parts_;
};

}  // namespace

bool has_complex_values(const Graph& graph) {
  for (size_t id = 0; id < graph.value_count(); ++id) {
    if (is_complex(graph.type({id}).dtype)) return true;
  }
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    const Opaque* opaque = as_opaque(node.primitive(), node.raw_attributes());
    return opaque != nullptr && std::ranges::any_of(opaque->graphs(), [](const Graph* body) {
             return has_complex_values(*body);
           });
  });
}

Graph in_pairs(const Graph& graph) { return PairMaker(graph).run(); }

}  // namespace lamina::internal
