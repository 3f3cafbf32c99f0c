#include "lamina/graph/interpret.h"

#include <algorithm>

#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/level.h"
#include "lamina/graph/builder.h"
#include "lamina/graph/item.h"
#include "lamina/graph/liveness.h"

namespace lamina::internal {
namespace {

bool is_symbolic(const Graph& graph, const Node& node) {
  bool found = false;
  const auto look = [&](SymInt size) {
    found = found || size.is_symbolic();
    return size;
  };
  const OwnedAttributes attributes(node.raw_attributes(), look);
  for (Node::Input input : node.inputs()) {
    if (Scalar* number = std::get_if<Scalar>(&input)) map_sizes(look, *number);
  }
  for (const Value output : node.outputs()) {
    for (const SymInt size : graph.type(output).shape) look(size);
  }
  // A shape rule also checks its operands' sizes, which the output may not show.
  for_each_use(node, [&](Value value) {
    for (const SymInt size : graph.type(value).shape) look(size);
  });
  return found;
}

OperandList operands_in(const Node& node, Tensors values) {
  return operands_of(node, [&](Value value) -> const Tensor& { return values[value.id]; });
}

TensorList run_call(const Call& call, bool plain) {
  if (call.primitive.expands || (plain && call.primitive.run != nullptr)) {
    return call.primitive.run(call);
  }
  return plain ? execute_all(call, infer_all(call)) : dispatch_all(call);
}

}  // namespace

constinit const Primitive kItem = {
    .name = "item",
    .family = Family::kOpaque,
    .attributes = &kSchema<ItemAttributes>,
    .infer = [](const Call& call, int) { return call.x().type(); },
    .validate =
        [](const Call& call) {
          const auto& item = call.get<ItemAttributes>();
          expect(item.op != nullptr && item.remedy != nullptr, "it names no op");
          expect(!has_derivative(call.x().dtype()) && call.x().numel() == 1,
                 "it must read one integer");
        },
};

void read_item(const Node& node, const Tensor& x, SymbolValues& sizes, const Draws& draws) {
  const AttributesRef attributes = node.raw_attributes();
  const auto& item = attributes.as<ItemAttributes>();
  const SymInt value = read_integer(item.op, x, item.remedy, item.min, item.max);
  // The graph's shapes rely on the range, which a stored graph can misstate.
  if (value < item.min || value > item.max) {
    fail(item.op, ": read ", value, ", which is not in [", item.min, ", ", item.max, "]");
  }
  match_symbol(sizes, item.symbol, value);
  const std::optional<size_t> guard = sizes.symbols()->failed_guard(item.symbol, sizes);
  if (!guard) return;
  SizeCheckError error(
      error_message({item.op, ": the graph was traced for ", sizes.symbols()->guards()[*guard],
                     ", which a size read from this data breaks.\n",
                     "  Trace again, or use compile(), which does so when it must."}));
  error.draws = draws;
  throw SizeCheckError(std::move(error));
}

TensorList run_node(const Node& node, Tensors values, SizeMap sizes, bool plain) {
  OperandList operands = operands_in(node, values);
  for (Operand& operand : operands) {
    if (operand.number().is_symbolic()) operand = sizes(operand.number().to<SymInt>());
  }
  const OwnedAttributes attributes(node.raw_attributes(), sizes);
  return run_call({node.primitive(), operands, attributes.get()}, plain);
}

TensorType type_in_call(const Graph& graph, Value result, Tensors sources, SymbolValues& sizes) {
  // A traced graph numbers its inputs first.
  if (result.id < graph.inputs().size()) return sources[result.id].type();
  TensorType type = graph.type(result);
  if (graph.symbols() != nullptr) map_sizes([&](SymInt size) { return sizes(size); }, type);
  return type;
}

Interpreter::Interpreter(const Graph& graph, bool has_outer_symbols)
    : graph_(graph), steps_(graph.nodes().size()) {
  if (was_edited(graph)) graph.verify();
  const Liveness liveness(graph);
  for (size_t n = 0; n < steps_.size(); ++n) {
    const Node& node = graph.nodes()[n];
    const auto see = [&](Value value) {
      if (liveness.dies_at(value.id, n)) steps_[n].dying.push_back(value);
    };
    for (const Value output : node.outputs()) see(output);
    for_each_use(node, see);
    steps_[n].symbolic =
        (has_outer_symbols || graph.symbols() != nullptr) && is_symbolic(graph, node);
    if (node.primitive().updates) {
      const Value base = std::get<Value>(node.inputs()[0]);
      int uses = 0;
      for_each_use(node, [&](Value value) { uses += value == base ? 1 : 0; });
      steps_[n].donates = uses == 1 && liveness.dies_at(base.id, n);
    }
    draws_ = draws_ || node.primitive().draws;
  }
}

bool Interpreter::is_plain(Tensors sources) const {
  const Level* top = level_stack.top;
  if (level_stack.observer != nullptr) return false;
  if (top != nullptr && (draws_ || top->ambient() != nullptr)) return false;
  return std::all_of(sources.begin(), sources.end(),
                     [](const Tensor& x) { return as_plain(x) != nullptr; });
}

TensorList Interpreter::run(TensorList sources, SymbolValues& sizes, bool plain) const {
  const RuleScope pure;
  absl::InlinedVector<Tensor, 32> values(graph_.value_count());
  for (size_t i = 0; i < graph_.source_count(); ++i)
    values[graph_.source(i).id] = std::move(sources[i]);
  Draws draws;

  for (size_t n = 0; n < steps_.size(); ++n) {
    const Node& node = graph_.nodes()[n];
    const Primitive& primitive = node.primitive();
    const absl::Span<const Value> outputs = node.outputs();
    const auto keep = [&](TensorList results) {
      for (size_t i = 0; i < outputs.size(); ++i) values[outputs[i].id] = std::move(results[i]);
    };
    if (&primitive == &kItem) {
      const Tensor& x = values[std::get<Value>(node.inputs()[0]).id];
      read_item(node, x, sizes, draws);
      values[outputs[0].id] = x;
    } else if (steps_[n].symbolic) {
      keep(run_node(
          node, values, [&](SymInt size) { return sizes(size); }, plain));
    } else if (plain && primitive.consume != nullptr) {
      TensorList operands;
      for_each_use(node, [&](Value value) { operands.push_back(values[value.id]); });
      for (const Value value : steps_[n].dying) values[value.id] = {};
      keep(primitive.consume(node.raw_attributes(), std::move(operands)));
    } else {
      const OperandList operands = operands_in(node, values);
      const Call call{primitive, operands, node.raw_attributes(), plain && steps_[n].donates};
      if (plain && outputs.size() == 1 && primitive.run == nullptr) {
        values[outputs[0].id] = internal::execute(call, graph_.type(outputs[0]));
      } else {
        keep(run_call(call, plain));
      }
    }
    if (primitive.draws && graph_.symbols() != nullptr)
      draws.emplace_back(node, values[outputs[0].id]);
    for (const Value value : steps_[n].dying) values[value.id] = {};
  }

  TensorList results;
  results.reserve(graph_.outputs().size() + graph_.writes().size());
  for (const Value output : graph_.outputs()) results.push_back(values[output.id]);
  for (const Graph::Write& write : graph_.writes()) results.push_back(values[write.value.id]);
  return results;
}

}  // namespace lamina::internal
