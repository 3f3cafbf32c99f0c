#include "lamina/transforms/levels/subgraph.h"

#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/opaque.h"
#include "lamina/transforms/levels/proxy_level.h"

namespace lamina::internal {

TensorList Subgraph::operator()(Tensors sources) const { return consume(list_of(sources)); }

TensorList Subgraph::consume(TensorList sources) const {
  SymbolValues none;
  return interpreter_.is_plain(sources) ? interpreter_.consume(std::move(sources), none)
                                        : interpreter_.dispatch(sources, none);
}

TypeList Subgraph::result_types() const {
  TypeList types;
  for (const Value value : graph_.results()) types.push_back(graph_.type(value));
  return types;
}

void Subgraph::check_sources(absl::Span<const TensorType> types) const {
  if (types.size() != source_count()) {
    fail("its code takes ", source_count(), " tensors, and is given ", types.size());
  }
  for (size_t i = 0; i < types.size(); ++i) {
    const TensorType& own = graph_.type(graph_.source(i));
    if (own != types[i]) fail("its code takes ", own, ", and is given ", types[i]);
  }
}

Flags Subgraph::spread(absl::Span<const bool> sources, bool derivative) const {
  std::vector<bool> marked(graph_.value_count());
  for (size_t i = 0; i < graph_.source_count(); ++i) marked[graph_.source(i).id] = sources[i];
  for (const Node& node : graph_.nodes()) {
    Flags operands;
    for_each_use(node, [&](Value use) { operands.push_back(marked[use.id]); });
    const Primitive& primitive = node.primitive();
    if (count_set(operands) == 0 || &primitive == &kAnyExample ||
        (derivative && primitive.jvp == zero_jvp))
      continue;
    const Opaque* opaque = derivative ? nullptr : as_opaque(primitive, node.raw_attributes());
    const std::optional<Flags> some =
        opaque != nullptr ? opaque->dependent(operands) : std::nullopt;
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      const Value output = node.outputs()[i];
      marked[output.id] =
          derivative ? has_derivative(graph_.type(output).dtype) : !some || (*some)[i];
    }
  }
  Flags flags;
  for (const Value value : graph_.results()) flags.push_back(marked[value.id]);
  return flags;
}

SubgraphPtr Subgraph::with_sizes(SizeMap map) const {
  Graph copy = graph_;
  copy.map_sizes(map);
  return std::make_shared<const Subgraph>(std::move(copy));
}

Closure::Closure(const char* op, Tensors inputs, ListFunction f) {
  Level* const caller = level_stack.top;
  const Suspend fresh(nullptr);
  ProxyLevel level(op, caller, {.hoists_draws = true});
  TensorList proxies;
  for (const Tensor& input : inputs) {
    proxies.push_back(level.add_input(placeholder(input.type()), input.type(),
                                      contiguous_strides(input.shape())));
  }
  const TensorList results = f(proxies);
  Effects effects = level.effects(results);
  // The results are copies, so none needs a base.
  effects.results.resize(results.size());
  Graph graph = level.finish(effects);
  graph.remove_dead_nodes();
  code = std::make_shared<const Subgraph>(std::move(graph));
  captured = list_of(Tensors(level.sources()).subspan(inputs.size()));
  keys = level.keys();
  written = std::move(effects.written);
}

void fail_impure(const char* op, const TensorType& target) {
  fail(op, ": the function wrote to a ", target,
       " tensor that it did not make.\n  Write to a clone() of it, and return that.");
}

void Closure::check_pure(const char* op) const {
  if (!written.empty()) fail_impure(op, code->graph().type(code->graph().writes()[0].target));
}

TensorList Closure::write_back(const char* op, TensorList results) const {
  const size_t inputs = code->graph().inputs().size();
  const size_t count = results.size() - written.size();
  for (size_t i = 0; i < written.size(); ++i) {
    if (written[i] < inputs) check_pure(op);
    check_write(op, captured[written[i] - inputs], results[count + i]);
  }
  for (size_t i = 0; i < written.size(); ++i)
    write(op, captured[written[i] - inputs], results[count + i]);
  results.resize(count);
  return results;
}

// A key is a seed and a counter. Hashing it starts a new stream for the loop, and the step number
// advances the counter. An inner loop hashes again, so no two steps of nested loops share a key.
TensorList Closure::with_hashed_keys() const {
  TensorList values = captured;
  for (const size_t key : keys)
    values[key] = dispatch(kRandomBits, {values[key]}, ShapeAttributes{{2}});
  return values;
}

TensorList Closure::with_keys_at(TensorList hashed, const Tensor& step) const {
  for (const size_t key : keys) {
    const Tensor shift = step * tensor({0, 1}, step.options());
    hashed[key] = hashed[key] + shift.to(hashed[key].device());
  }
  return hashed;
}

void check_same_types(const char* op, const char* what, absl::Span<const TensorType> first,
                      absl::Span<const TensorType> second) {
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i] == second[i]) continue;
    fail(op, ": ", what, " must have the same types, but tensor ", i, " is ", first[i],
         " in one and ", second[i], " in the other");
  }
}

void check_condition(Tensors operands) {
  expect(!operands.empty() && operands[0].dtype() == DType::kBool && operands[0].dim() == 0,
         "its first operand must be a 0-dim bool");
}

TypeList types_of(Tensors tensors) {
  TypeList types;
  for (const Tensor& x : tensors) types.push_back(x.type());
  return types;
}

}  // namespace lamina::internal
