#include "lamina/transforms/levels/opaque.h"

#include "lamina/dispatch/dispatch.h"
#include "lamina/dispatch/level.h"
#include "lamina/graph/compare.h"
#include "lamina/graph/rewrite.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/primitives.h"
#include "lamina/transforms/calling/skeleton.h"

namespace lamina::internal {
namespace {

struct OpaqueAttributes {
  std::shared_ptr<const Opaque> op;
  void list(AttributeList& out) const { op->list(out); }
  void map_sizes(SizeMap map) { op = op->with_sizes(map); }
  bool operator==(const OpaqueAttributes& other) const {
    const Opaque& first = *op;
    const Opaque& second = *other.op;
    return typeid(first) == typeid(second) && first.is_same(second);
  }
};

// The derivative of an opaque op, as one linear node. It takes the kept values and then the
// operands' tangents, and gives the tangents of the reached outputs.
struct DerivativeAttributes {
  std::shared_ptr<const Opaque> op;
  TensorList operands;
  TensorList outputs;
  Flags moving;
  Flags reached;

  void list(AttributeList& out) const { op->list(out); }
  void map_sizes(SizeMap map) {
    op = op->with_sizes(map);
    map_placeholders(map, operands);
    map_placeholders(map, outputs);
  }
  Point point(Tensors all) const {
    return {all.first(all.size() - count_set(moving)), operands, outputs, moving};
  }
};

TensorList placeholders_of(Tensors tensors) {
  TensorList types;
  for (const Tensor& x : tensors) types.push_back(placeholder(x.type()));
  return types;
}

constinit const Primitive kDerivative = {
    .name = "derivative",
    .family = Family::kOpaque,
    .transpose =
        [](const TransposeCall& call) {
          const auto& derivative = call.get<DerivativeAttributes>();
          const TensorList all = tensors_of(call.operands);
          const Point at = derivative.point(all);
          const TensorList cotangents =
              derivative.op->vjp(at, spread_out(call.cotangents, derivative.reached));
          return list_of(TensorList(at.kept.size()), picked(cotangents, derivative.moving));
        },
    .infer_opaque =
        [](const Call& call) {
          const auto& derivative = call.get<DerivativeAttributes>();
          TypeList types;
          for (const Tensor& x : picked(derivative.outputs, derivative.reached))
            types.push_back(x.type());
          return types;
        },
    .run =
        [](const Call& call) {
          const auto& derivative = call.get<DerivativeAttributes>();
          const TensorList all = tensors_of(call.operands);
          const Point at = derivative.point(all);
          const TensorList tangents = spread_out(Tensors(all).subspan(at.kept.size()), at.moving);
          return picked_or_zeros(derivative.op->jvp(at, tangents), at.outputs, derivative.reached);
        },
    .operand_count = -1,
    .expands = true,
};

bool prints(const Opaque& op) {
  const auto is_print = [](const Node& node) { return &node.primitive() == &kPrint; };
  return std::ranges::any_of(op.graphs(),
                             [&](const Graph* code) { return any_node(*code, is_print); });
}

// A derivative runs the op's code again, and should not repeat its prints.
std::shared_ptr<const Opaque> without_prints(const Opaque& op) {
  if (!op.control() || !prints(op)) return op.shared_from_this();
  std::vector<Graph> bodies;
  for (const Graph* body : op.graphs()) {
    GraphBuilder builder;
    rewrite(*body, builder, [&](OldNode& old) -> Values {
      const Primitive& primitive = old.node.primitive();
      if (&primitive == &kPrint)
        return add_node(builder, kFull, {}, FullAttributes{old.types[0], 0}, old.types);
      const Opaque* inner = as_opaque(primitive, old.node.raw_attributes());
      if (inner == nullptr) return copy_node(builder, old);
      return add_node(builder, primitive, old.inputs, without_prints(*inner)->attributes().get(),
                      old.types);
    });
    bodies.emplace_back(builder.finish()).remove_dead_nodes();
  }
  return op.with_bodies(std::move(bodies));
}

TensorList own_results(TensorList results) {
  for (Tensor& result : results) result = independent(std::move(result));
  return results;
}

TensorList opaque_jvp(const JvpCall& call) {
  const std::shared_ptr<const Opaque>& op = call.get<OpaqueAttributes>().op;
  const TensorList operands = tensors_of(call.operands);
  DerivativeAttributes derivative = {without_prints(*op), placeholders_of(operands),
                                     placeholders_of(call.outputs), defined_flags(call.tangents)};
  derivative.reached = op->reached(derivative.moving, call.outputs);
  TensorList tangents(call.outputs.size());
  if (count_set(derivative.reached) > 0) {
    const TensorList all = list_of(op->keep(operands, call.outputs, derivative.moving),
                                   picked(call.tangents, derivative.moving));
    const OperandList linear(all.begin(), all.end());
    const Call linear_call{kDerivative, linear, derivative};
    tangents = spread_out(call.recorded ? dispatch_all(linear_call) : kDerivative.run(linear_call),
                          derivative.reached);
  }
  for (size_t i = 0; i < tangents.size(); ++i) {
    if (op->hides(i) && has_derivative(call.y(i).dtype())) tangents[i] = derivative.outputs[i];
  }
  return tangents;
}

constexpr Primitive opaque(const char* name) {
  return {
      .name = name,
      .family = Family::kOpaque,
      .validate =
          [](const Call& call) {
            call.get<OpaqueAttributes>().op->validate(tensors_of(call.operands));
          },
      .jvp = opaque_jvp,
      .infer_opaque =
          [](const Call& call) {
            return call.get<OpaqueAttributes>().op->infer(tensors_of(call.operands));
          },
      .run =
          [](const Call& call) {
            return own_results(call.get<OpaqueAttributes>().op->run(tensors_of(call.operands)));
          },
      .consume =
          [](AttributesRef attributes, TensorList operands) {
            TensorList results = attributes.as<OpaqueAttributes>().op->consume(std::move(operands));
            operands = {};
            return own_results(std::move(results));
          },
      .prints =
          [](AttributesRef attributes) { return prints(*attributes.as<OpaqueAttributes>().op); },
      .operand_count = -1,
  };
}

}  // namespace

constinit const Primitive kCond = opaque("cond");
constinit const Primitive kWhileLoop = opaque("while_loop");
constinit const Primitive kScan = opaque("scan");
constinit const Primitive kCheckpoint = opaque("checkpoint");
constinit const Primitive kCustomFunction = opaque("custom_function");
constinit const Primitive kCustomOp = opaque("custom_op");
constinit const Primitive kCompiled = opaque("compiled");

TensorList Opaque::operator()(Tensors operands) const {
  const OperandList list(operands.begin(), operands.end());
  return dispatch_all(Call{primitive_, list, OpaqueAttributes{shared_from_this()}});
}

std::shared_ptr<const Opaque> Opaque::with_sizes(SizeMap map) const {
  if (!control()) return shared_from_this();
  std::vector<Graph> bodies;
  for (const Graph* body : graphs()) bodies.emplace_back(*body).map_sizes(map);
  return with_bodies(std::move(bodies));
}

OwnedAttributes Opaque::attributes() const {
  return OwnedAttributes(OpaqueAttributes{shared_from_this()});
}

bool Opaque::is_same(const Opaque& other) const {
  const std::optional<Control> a = control();
  const std::optional<Control> b = other.control();
  if (!a || !b) return this == &other;
  const auto same_body = [](const Graph* x, const Graph* y) { return same_graph(*x, *y); };
  return a->carried == b->carried && a->reverse == b->reverse &&
         same_attribute(a->max_steps, b->max_steps) &&
         std::equal(a->bodies.begin(), a->bodies.end(), b->bodies.begin(), same_body);
}

const Opaque* as_opaque(const Primitive& primitive, AttributesRef attributes) {
  return primitive.jvp == opaque_jvp ? attributes.as<OpaqueAttributes>().op.get() : nullptr;
}

bool any_node(const Graph& graph, absl::FunctionRef<bool(const Node&)> test) {
  for (const Node& node : graph.nodes()) {
    if (test(node)) return true;
    const Opaque* opaque = as_opaque(node.primitive(), node.raw_attributes());
    if (opaque == nullptr) continue;
    for (const Graph* code : opaque->graphs()) {
      if (any_node(*code, test)) return true;
    }
  }
  return false;
}

bool communicates(const Graph& graph) {
  return any_node(graph, [](const Node& node) { return node.primitive().communicates; });
}

TensorList tensors_of(Operands operands) {
  TensorList tensors;
  tensors.reserve(operands.size());
  for (const Operand& operand : operands) {
    if (!operand.is_tensor()) fail("an opaque op takes only tensors, and got ", operand.number());
    tensors.push_back(operand.tensor());
  }
  return tensors;
}

}  // namespace lamina::internal
