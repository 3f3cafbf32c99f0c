#include "lamina/transforms/levels/proxy_level.h"

#include "lamina/dispatch/kernel.h"
#include "lamina/graph/interpret.h"
#include "lamina/graph/item.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {
namespace {

struct Proxy {
  Value value;
  // In real mode, a dense tensor, unless the value depends on one that some level holds.
  Tensor real;
};

}  // namespace

const Tensor& ProxyLevel::add_input(const Tensor& x, const TensorType& type, const Shape& strides) {
  input_type_ = &type;
  return add_argument(x, strides);
}

Tensor ProxyLevel::lift(const Tensor& x) {
  const TensorType* input = std::exchange(input_type_, nullptr);
  const Value value =
      input != nullptr ? builder_.add_input(*input) : builder_.add_capture(x.type());
  return make_wrapper(builder_.graph().type(value),
                      Proxy{value, options_.real && as_dense(x) != nullptr ? x : Tensor()});
}

Tensor ProxyLevel::add_value(const TensorType& type, bool is_input) {
  return make_wrapper(type,
                      Proxy{is_input ? builder_.add_input(type) : builder_.add_capture(type)});
}

void ProxyLevel::add_item(const Tensor& x, const ItemAttributes& item) {
  builder_.add_node(kItem, {value_of(x)}, item, {x.type()});
}

Value ProxyLevel::value_of(const Tensor& x) const { return payload<Proxy>(x)->value; }

Tensor ProxyLevel::inner_value(const Tensor& x) const { return payload<Proxy>(x)->real; }

Graph ProxyLevel::finish(const Effects& effects) {
  for (const Tensor& result : effects.results) builder_.add_output(value_of(result));
  for (size_t i = 0; i < effects.written.size(); ++i) {
    builder_.add_write(builder_.graph().source(effects.written[i]),
                       value_of(effects.final_values[i]));
  }
  if (options_.symbols != nullptr && options_.symbols->expression_count() > 0) {
    builder_.set_symbols(options_.symbols->shared_from_this());
  }
  return builder_.finish();
}

TensorList ProxyLevel::process(const Call& call) {
  if (call.primitive.draws && options_.hoists_draws) return results(hoist_draw(call));
  // A key that has been drawn already needs no node.
  if (call.primitive.draws && call.primitive.run != nullptr) return call.primitive.run(call);
  const TypeList types = infer_all(call);
  NodeInputs inputs;
  OperandList values;
  bool computable = options_.real;
  for (const Operand& operand : call.operands) {
    const Proxy* proxy = payload<Proxy>(operand);
    inputs.push_back(proxy != nullptr ? Node::Input(proxy->value) : operand.number());
    values.push_back(proxy != nullptr ? Operand(proxy->real) : operand);
    computable = computable && (proxy == nullptr || proxy->real.defined());
  }
  TensorList outputs = computable ? compute({call.primitive, values, call.attributes}, types)
                                  : TensorList(types.size());
  const Node& node = builder_.add_node(call.primitive, std::move(inputs), call.attributes, types);
  for (size_t i = 0; i < types.size(); ++i) {
    outputs[i] = make_wrapper(types[i], Proxy{node.outputs()[i], std::move(outputs[i])});
  }
  return outputs;
}

Tensor ProxyLevel::hoist_draw(const Call& call) {
  const Suspend outside(caller());
  const Tensor key = dispatch_all(call)[0];
  const Suspend inside(this);
  keys_.push_back(builder_.graph().captures().size());
  return current(key);
}

TensorList ProxyLevel::compute(const Call& call, const TypeList& types) {
  if (call.primitive.run != nullptr) return call.primitive.run(call);
  if (!call.primitive.draws) return execute_all(call, types);
  KeyAttributes key = call.get<KeyAttributes>();
  std::shared_ptr<GeneratorState>& copy = generators_[key.generator];
  if (copy == nullptr) {
    copy = std::make_shared<GeneratorState>(key.generator->seed);
    copy->counter = key.generator->counter.load();
  }
  key.generator = copy;
  return execute_all({call.primitive, call.operands, key}, types);
}

Tensor ProxyLevel::compute_late(Value value, const char* op, const char* remedy) {
  const Graph& graph = builder_.graph();
  computed_.resize(graph.value_count());
  std::vector<bool> needed(graph.value_count());
  needed[value.id] = true;
  const auto is_missing = [&](Value each) {
    return needed[each.id] && !computed_[each.id].defined();
  };
  std::vector<const Node*> pending;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    // Every draw is made, in order, so that each gets the key that it will get in the run.
    if (node->primitive().draws) needed[node->outputs()[0].id] = true;
    if (std::none_of(node->outputs().begin(), node->outputs().end(), is_missing)) continue;
    pending.push_back(&*node);
    for_each_use(*node, [&](Value use) { needed[use.id] = true; });
  }
  const TensorList originals = sources();
  for (size_t i = 0; i < originals.size(); ++i) {
    const Value source = graph.source(i);
    if (!is_missing(source)) continue;
    const Suspend outside(caller());
    computed_[source.id] = readable(op, originals[i], remedy);
  }
  const auto hint = [&](SymInt size) -> SymInt { return options_.symbols->hint(size); };
  for (auto node = pending.rbegin(); node != pending.rend(); ++node) {
    const Node& next = **node;
    const TensorList outputs = next.primitive().draws
                                   ? compute({next.primitive(), {}, next.raw_attributes()},
                                             {graph.type(next.outputs()[0])})
                                   : run_node(next, computed_, hint, /*plain=*/true);
    for (size_t i = 0; i < outputs.size(); ++i) computed_[next.outputs()[i].id] = outputs[i];
  }
  return computed_[value.id];
}

std::optional<SymInt> ProxyLevel::name_integer(const Tensor& x, const char* op, const char* remedy,
                                               int64_t min, int64_t max) {
  // A failed guard on the symbol restarts the call, repeating a collective on this rank alone.
  if (options_.symbols == nullptr || !options_.reads_sizes || communicates(builder_.graph())) {
    return std::nullopt;
  }
  const SymInt hint = read_integer(op, compute_late(value_of(x), op, remedy), remedy, min, max);
  const SymInt symbol = options_.symbols->add_read(hint, min, max);
  add_item(x, {symbol, op, remedy, min, max});
  return symbol;
}

Tensor ProxyLevel::read(const Tensor& x, const char* op, const char* remedy) {
  fail_read_in_trace(transform(), x, op, remedy);
}

void ProxyLevel::check_borrowing() { fail_borrow_in_trace(transform()); }

void fail_read_in_trace(const char* transform, const Tensor& x, const char* op,
                        const char* remedy) {
  fail<TraceError>(op, ": cannot read the value of a ", x.type(), " tensor while ", transform,
                   " traces, since the graph would hold for that value only.\n  ", remedy);
}

void fail_borrow_in_trace(const char* transform) {
  fail<TraceError>("from_blob: a graph cannot know how long this memory lives.\n",
                   "  Call from_blob outside ", transform, ", and pass or capture the tensor.");
}

}  // namespace lamina::internal
