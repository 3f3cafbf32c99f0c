#include "lamina/sparse/analysis.h"

#include <algorithm>
#include <numeric>

#include "lamina/core/dense.h"
#include "lamina/graph/builder.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/rules.h"
#include "lamina/sparse/rules.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal::sparse {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 29;

Tensor nonzero_sets(const Tensor& value) {
  return dispatch(kNe, {value, 0}).to({DType::kInt32, Device::cpu()});
}

}  // namespace

void add_origins(std::vector<size_t>& origins, const Facts& x) {
  const auto middle = origins.insert(origins.end(), x.origins.begin(), x.origins.end());
  std::inplace_merge(origins.begin(), middle, origins.end());
  origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
}

Tensor untracked(const Tensor& x) {
  const Tensor value = current(x);
  return is_tracked(value) ? dispatch(kDetach, {value}) : value;
}

Tensor new_sets(const Shape& shape) {
  return Dense::allocate({shape, DType::kInt32, Device::cpu()});
}

absl::Span<Set> elements(const Tensor& sets) {
  const Dense& dense = *as_dense(sets);
  return {dense.data<Set>(), static_cast<size_t>(dense.numel)};
}

Tensor never_zero(const Tensor& sets) { return dispatch(kMaximum, {sets, kFixed}); }
Tensor emptied(const Tensor& sets) { return dispatch(kMinimum, {sets, kFixed}); }

Analysis::Analysis(const char* op, int variables, int64_t max_nonzeros)
    : sets(op, variables, max_nonzeros),
      op_(op),
      zero_(full({}, kZero, DType::kInt32)),
      fixed_(full({}, kFixed, DType::kInt32)) {}

Facts Analysis::variables(int first, const Shape& shape) const {
  Facts facts = {new_sets(shape), true};
  const absl::Span<Set> all = elements(facts.sets);
  std::iota(all.begin(), all.end(), kFirstVariable + first);
  return facts;
}

Facts Analysis::parameter(const Shape& shape) const { return {expanded(fixed_, shape)}; }

Facts Analysis::constant(const Tensor& x) {
  constants.push_back(x);
  relied_on.push_back(false);
  return {.value = untracked(x), .origins = {constants.size() - 1}};
}

const Analysis::Traced& Analysis::trace(Tensors inputs, ListFunction f) {
  const Closure closure(op_, inputs, f);
  closure.check_pure(op_);
  if (!closure.keys.empty()) fail(op_, ": a derivative rule draws random numbers");
  Traced& traced = *traced_.emplace_back(std::make_unique<Traced>(Traced{closure.code}));
  for (const Tensor& x : closure.captured) traced.captured.push_back(constant(x));
  return traced;
}

FactsList Analysis::follow(const Traced& traced, FactsList inputs) {
  inputs.insert(inputs.end(), traced.captured.begin(), traced.captured.end());
  return follow(traced.code->graph(), inputs);
}

const Analysis::Traced& Analysis::decomposition(const Graph& graph, const Node& node) {
  const Traced*& traced = decompositions_[&node];
  if (traced != nullptr) return *traced;
  TensorList inputs;
  for_each_use(node, [&](Value value) { inputs.push_back(placeholder_of(graph, value)); });
  traced = &trace(inputs, [&](Tensors x) {
    return node.primitive().decompose(
        {node.primitive(), OperandList(x.begin(), x.end()), node.raw_attributes()});
  });
  return *traced;
}

// ---- Graphs.

FactsList Analysis::follow(const Graph& graph, const FactsList& sources) {
  const Liveness& liveness = liveness_.try_emplace(&graph, graph).first->second;
  FactsList facts(graph.value_count());
  for (size_t i = 0; i < graph.source_count(); ++i) facts[graph.source(i).id] = sources[i];
  FactsList operands;
  for (size_t n = 0; n < graph.nodes().size(); ++n) {
    const Node& node = graph.nodes()[n];
    operands.clear();
    for (const Node::Input& input : node.inputs()) {
      if (const Value* value = std::get_if<Value>(&input)) {
        operands.push_back(facts[value->id]);
      } else {
        operands.push_back({std::get<Scalar>(input).to<double>() == 0 ? zero_ : fixed_});
      }
    }
    FactsList outputs = follow(graph, node, operands);
    for (size_t i = 0; i < outputs.size(); ++i) facts[node.outputs()[i].id] = std::move(outputs[i]);
    for_each_use(node, [&](Value value) {
      if (liveness.dies_at(value.id, n)) facts[value.id] = {};
    });
  }
  FactsList results;
  for (const Value result : graph.results()) results.push_back(facts[result.id]);
  return results;
}

// Empty unless every tensor among the operands is known.
FactsList Analysis::compute(const Node& node, const FactsList& operands) const {
  OperandList values;
  std::vector<size_t> origins;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const Scalar* number = std::get_if<Scalar>(&node.inputs()[i])) {
      values.emplace_back(*number);
      continue;
    }
    if (!operands[i].is_known()) return {};
    values.emplace_back(operands[i].value);
    add_origins(origins, operands[i]);
  }
  FactsList outputs;
  for (const Tensor& value : dispatch_all(Call{node.primitive(), values, node.raw_attributes()})) {
    outputs.push_back({.value = value, .origins = origins});
  }
  return outputs;
}

FactsList Analysis::follow(const Graph& graph, const Node& node, const FactsList& operands) {
  const Primitive& primitive = node.primitive();
  const Step step = {*this, graph, node, operands};
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (product(step.shape(i)) > kMostElements) sets.refuse_search();
  }
  if (as_opaque(primitive, node.raw_attributes()) != nullptr) return follow_opaque(step);

  const bool moves =
      std::any_of(operands.begin(), operands.end(), [](const Facts& x) { return x.moves; });
  const auto apply = [&](Rule rule) {
    FactsList outputs;
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      const bool passes = primitive.jvp != zero_jvp && has_derivative(step.type(i).dtype);
      const Tensor found = rule(step, i);
      outputs.push_back(
          {expanded(moves && !passes ? emptied(found) : found, step.shape(i)), moves && passes});
    }
    return outputs;
  };
  try {
    if (FactsList known = compute(node, operands); !known.empty()) return known;
    // Attention's mask leaves zeros that the rule of its family would miss.
    if (primitive.decompose != nullptr && primitive.family == Family::kMatrixFunction)
      return follow(decomposition(graph, node), operands);
    return apply(find_rule(primitive));
  } catch (const TooLarge&) {
    throw;
  } catch (const Error&) {
    if (!speculative) throw;
  }
  return apply(everything);
}

// ---- For rules.

Tensor Analysis::rely_on(const Facts& x) {
  for (const size_t origin : x.origins) relied_on[origin] = true;
  return x.value.to(Device::cpu());
}

Tensor Analysis::sets_of(const Facts& x) const {
  if (!x.is_known()) return x.sets;
  return x.origins.empty() ? nonzero_sets(x.value) : expanded(fixed_, x.shape());
}

Tensor Analysis::factors_of(const Facts& x) {
  if (!x.is_known()) return x.sets;
  Tensor factors = nonzero_sets(x.value);
  const absl::Span<const Set> all = elements(factors);
  if (std::find(all.begin(), all.end(), kZero) != all.end()) rely_on(x);
  return factors;
}

template <class Combine>
Tensor Analysis::combined(const Tensor& a, const Tensor& b, Combine combine) {
  Shape shape = a.shape();
  broadcast_into(shape, b.shape());
  const Tensor first = contiguous(expanded(a, shape));
  const Tensor second = contiguous(expanded(b, shape));
  Tensor result = new_sets(shape);
  const absl::Span<const Set> left = elements(first);
  std::transform(left.begin(), left.end(), elements(second).begin(), elements(result).begin(),
                 combine);
  return result;
}

Tensor Analysis::joined(const Tensor& a, const Tensor& b) {
  return combined(a, b, [&](Set x, Set y) { return sets.join(x, y); });
}

Tensor Analysis::multiplied(const Tensor& a, const Tensor& b) {
  return combined(a, b, [&](Set x, Set y) { return sets.multiply(x, y); });
}

Tensor Analysis::reduced(const Tensor& x, const Dims& dims) {
  Dims order;
  Shape shape = x.shape();
  size_t length = 1;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (std::find(dims.begin(), dims.end(), d) == dims.end()) order.push_back(d);
  }
  for (const int64_t d : dims) {
    order.push_back(d);
    length *= int64_t{std::exchange(shape[d], 1)};
  }
  const Tensor lines = contiguous(dispatch(kPermute, {x}, DimsAttributes{order}));
  Tensor result = new_sets(shape);
  const Set* line = elements(lines).data();
  for (Set& set : elements(result)) {
    set = sets.join(absl::MakeConstSpan(line, length));
    line += length;
  }
  return result;
}

Tensor Analysis::accumulated(const Tensor& x, int64_t dim, bool reverse) {
  Tensor result = clone(x);
  const absl::Span<Set> all = elements(result);
  const int64_t length = x.size(dim);
  const int64_t inner = product(subshape(x.shape(), dim + 1, x.dim()));
  const int64_t count = std::ssize(all);
  for (int64_t k = 0; k < count; ++k) {
    if (k / inner % length == 0) continue;
    const int64_t at = reverse ? count - 1 - k : k;
    all[at] = sets.join(all[at], all[reverse ? at + inner : at - inner]);
  }
  return result;
}

}  // namespace lamina::internal::sparse
