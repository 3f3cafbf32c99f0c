#include "lamina/sparse/terms.h"

#include <algorithm>
#include <numeric>

#include "lamina/core/dense.h"
#include "lamina/dispatch/level.h"
#include "lamina/graph/rewrite.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"
#include "lamina/sparse/analysis.h"
#include "lamina/sparse/colouring.h"

namespace lamina::internal::sparse {
namespace {

bool is_among(const Node& node, std::initializer_list<const Primitive*> primitives) {
  return std::ranges::count(primitives, &node.primitive()) != 0;
}

// Each element of the output is one of an operand's, and no element is there twice.
bool rearranges(const Node& node) {
  return is_among(node,
                  {&kReshape, &kPermute, &kSlice, &kSelect, &kClone, &kConcat, &kUnslice, &kFlip});
}

bool scales(const Node& node) {
  return is_among(node, {&kAdd, &kSub, &kNeg, &kMul, &kScale, &kDiv, &kUnscale});
}

// The graph with `cuts` as inputs in front of its sources, and with other outputs.
SubgraphPtr part_of(const Graph& graph, absl::Span<const Value> cuts,
                    absl::Span<const Value> outputs) {
  GraphBuilder builder;
  std::vector<std::optional<Value>> renamed(graph.value_count());
  for (const Value cut : cuts) renamed[cut.id] = builder.add_input(graph.type(cut));
  Values sources;
  for (size_t i = 0; i < graph.source_count(); ++i)
    renamed[graph.source(i).id] =
        sources.emplace_back(builder.add_input(graph.type(graph.source(i))));
  inline_graph(graph, sources, [&](OldNode& old) {
    const absl::Span<const Value> own = old.node.outputs();
    if (own.size() == 1 && renamed[own[0].id]) return Values{*renamed[own[0].id]};
    Values added = copy_node(builder, old);
    for (size_t i = 0; i < own.size(); ++i) renamed[own[i].id] = added[i];
    return added;
  });
  for (const Value output : outputs) builder.add_output(renamed[output.id].value());
  Graph part = builder.finish();
  part.remove_dead_nodes();
  return std::make_shared<const Subgraph>(std::move(part));
}

Tensor host_integers(const Shape& shape, absl::FunctionRef<int64_t(int64_t)> at) {
  Tensor x = Dense::allocate({shape, DType::kInt64});
  for (int64_t i = 0; i < as_dense(x)->numel; ++i) as_dense(x)->data<int64_t>()[i] = at(i);
  return x;
}

Tensor constant(const Tensor& values, Device device) {
  if (device == Device::cpu() && !ops_are_withheld()) return values;
  return dispatch(kConstant, {}, ConstantAttributes{values, device});
}

Tensor entries_at(const Tensor& x, const Tensor& positions) {
  return dispatch(kGather, {x, constant(positions, x.device())}, DimAttributes{0});
}

}  // namespace

Tensor joined_flat(TensorList parts) {
  for (Tensor& part : parts) part = reshaped(part, {part.numel()});
  return parts.size() == 1 ? parts[0] : concatenated(parts, 0);
}

bool TermJacobian::has_terms(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return is_among(node, {&kGather, &kScatterAdd});
  });
}

TermJacobian::TermJacobian(const char* op, SubgraphPtr code, Tensors captured, int64_t most_entries)
    : code_(std::move(code)),
      moves_(graph().value_count()),
      is_routed_(moves_),
      is_assembled_(moves_) {
  find_cuts();
  find_terms();
  build_graphs();
  colour(op, captured, most_entries);
}

std::optional<Value> TermJacobian::moving_input(const Node& node, size_t i) const {
  const Value* value = std::get_if<Value>(&node.inputs()[i]);
  return value != nullptr && moves_[value->id] ? std::optional(*value) : std::nullopt;
}

void TermJacobian::find_cuts() {
  moves_[graph().source(0).id] = is_routed_[graph().source(0).id] = true;
  for (const Node& node : graph().nodes()) {
    bool moves = false;
    bool routes = rearranges(node) || is_among(node, {&kExpand, &kStrided, &kGather});
    for_each_use(node, [&](Value value) {
      moves = moves || moves_[value.id];
      routes = routes && (is_routed_[value.id] || !moves_[value.id]);
    });
    if (!moves) continue;
    for (const Value output : node.outputs()) moves_[output.id] = true;
    if (!routes) continue;
    is_routed_[node.outputs()[0].id] = true;
    has_constant_origins_ = has_constant_origins_ || is_among(node, {&kConcat, &kUnslice});
    if (&node.primitive() == &kGather) cuts_.push_back(node.outputs()[0]);
  }
}

void TermJacobian::find_terms() {
  std::vector<int> uses(graph().value_count());
  for (const Node& node : graph().nodes())
    for_each_use(node, [&](Value value) { ++uses[value.id]; });
  std::vector<bool> holds_sum(graph().value_count());
  for (const Node& node : graph().nodes()) {
    if (node.outputs().size() != 1 || uses[node.outputs()[0].id] > 1) continue;
    const Value output = node.outputs()[0];
    const bool sums = &node.primitive() == &kScatterAdd && !moving_input(node, 1);
    bool is_linear = sums || rearranges(node) || scales(node);
    bool reaches_sum = sums && moving_input(node, 2);
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const std::optional<Value> input = moving_input(node, i);
      if (!input) continue;
      reaches_sum = reaches_sum || holds_sum[input->id];
      if (scales(node) && graph().type(*input).shape != graph().type(output).shape)
        is_linear = false;
      if (i == 1 && (is_among(node, {&kDiv, &kUnscale}) ||
                     (is_among(node, {&kMul, &kScale}) && moving_input(node, 0))))
        is_linear = false;
    }
    holds_sum[output.id] = is_linear && reaches_sum;
  }

  const auto follow = [&](Value value) {
    holds_sum[value.id] ? static_cast<void>(is_assembled_[value.id] = true)
                        : terms_.push_back(value);
  };
  follow(graph().outputs()[0]);
  for (auto node = graph().nodes().rbegin(); node != graph().nodes().rend(); ++node) {
    if (node->outputs().size() != 1 || !is_assembled_[node->outputs()[0].id]) continue;
    has_factors_ = has_factors_ || (scales(*node) && &node->primitive() != &kAdd) ||
                   is_among(*node, {&kSlice, &kSelect});
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      if (const std::optional<Value> input = moving_input(*node, i)) follow(*input);
    }
  }
}

void TermJacobian::build_graphs() {
  for (const Node& node : graph().nodes()) {
    if (node.outputs().size() != 1) continue;
    if (!is_routed_[node.outputs()[0].id] && !is_assembled_[node.outputs()[0].id]) continue;
    for_each_use(node, [&](Value value) {
      if (!moves_[value.id]) needed_.push_back(value);
    });
  }
  head_ = part_of(graph(), {}, cuts_);
  fixed_ = part_of(graph(), {}, needed_);
  inner_ = part_of(graph(), cuts_, terms_);
}

void TermJacobian::colour(const char* op, Tensors captured, int64_t most_entries) {
  std::vector<Tensor> known;
  for (const Tensor& x : captured) {
    const bool is_known = !ops_are_withheld() && as_dense(x) != nullptr;
    known.push_back(is_known ? x : Tensor());
  }
  const Suspend outside(nullptr);
  const Graph& inner = inner_->graph();
  std::vector<int64_t> starts = {0};
  for (size_t i = 0; i <= cuts_.size(); ++i)
    starts.push_back(starts.back() + product(inner.type(inner.source(i)).shape));
  if (starts.back() > (int64_t{1} << 29))
    throw TooLarge(text(op, ": the terms have more than 2^29 variables"));
  Analysis analysis(op, static_cast<int>(starts.back()), most_entries);
  FactsList facts;
  for (size_t i = 0; i <= cuts_.size(); ++i)
    facts.push_back(
        analysis.variables(static_cast<int>(starts[i]), inner.type(inner.source(i)).shape));
  known.resize(inner.source_count() - facts.size());
  for (const Tensor& x : known) {
    facts.push_back(x.defined() ? analysis.constant(x)
                                : analysis.parameter(inner.type(inner.source(facts.size())).shape));
  }
  std::vector<Set> sets;
  for (const Facts& result : analysis.follow(inner, facts)) {
    const Tensor own = contiguous(analysis.sets_of(result));
    sets.insert(sets.end(), elements(own).begin(), elements(own).end());
  }
  const Pattern columns = transposed(analysis.sets.list(sets));
  const Pattern rows = transposed(columns);
  const Colours colours = colour_matrix(columns, {.reverse = false}).forward;
  passes_ = colours.count;

  for (size_t i = 0; i <= cuts_.size(); ++i) {
    Shape shape = inner.type(inner.source(i)).shape;
    const auto first = colours.of.begin() + starts[i];
    const auto last = colours.of.begin() + starts[i + 1];
    // Where every term has the same colours, the compiler can fold them.
    if (first != last && !shape.empty() &&
        std::equal(first + (last - first) / int64_t{shape[0]}, last, first))
      shape[0] = 1;
    colours_.push_back(host_integers(shape, [&](int64_t k) { return first[k]; }));
  }
  int row = 0;
  rows_ = host_integers({rows.size()}, [&](int64_t k) {
    while (rows.starts[row + 1] <= k) ++row;
    return row;
  });
  columns_ = host_integers({rows.size()}, [&](int64_t k) { return rows.indices[k]; });
  positions_ = host_integers({rows.size()}, [&](int64_t k) {
    return as_dense(rows_)->data<int64_t>()[k] * passes_ + colours.of[rows.indices[k]];
  });
}

std::vector<Tensor> TermJacobian::fixed_values(Tensors captured) const {
  const TensorList found =
      (*fixed_)(list_of({zeros_of(graph().type(graph().source(0)))}, captured));
  std::vector<Tensor> values(graph().value_count());
  for (size_t i = 0; i < found.size(); ++i) values[needed_[i].id] = found[i];
  return values;
}

Tensor TermJacobian::origins(const std::vector<Tensor>& fixed) const {
  const TensorType& x = graph().type(graph().source(0));
  std::vector<Tensor> maps = fixed;
  maps[graph().source(0).id] = arange(1, x.shape[0] + 1, x.device);
  for (const Node& node : graph().nodes()) {
    if (node.outputs().size() != 1 || !is_routed_[node.outputs()[0].id]) continue;
    TensorList operands;
    for_each_use(node, [&](Value value) {
      const Tensor& map = maps[value.id];
      operands.push_back(
          map.dtype() == DType::kInt64 ? map : zeros_of({map.shape(), DType::kInt64, x.device}));
    });
    maps[node.outputs()[0].id] = dispatch(Call{
        node.primitive(), OperandList(operands.begin(), operands.end()), node.raw_attributes()});
  }
  TensorList parts;
  for (const Value cut : cuts_) parts.push_back(maps[cut.id]);
  parts.push_back(maps[graph().source(0).id]);
  return joined_flat(std::move(parts));
}

// It visits the terms in the order in which find_terms listed them.
TensorList TermJacobian::taken_back(const Tensor& by_row, const std::vector<Tensor>& fixed,
                                    bool weighs) const {
  std::vector<Tensor> arrived(graph().value_count());
  TensorList parts;
  const auto give = [&](Value value, const Tensor& x) {
    (is_assembled_[value.id] ? arrived[value.id] : parts.emplace_back()) = x;
  };
  give(graph().outputs()[0], by_row);
  for (auto node = graph().nodes().rbegin(); node != graph().nodes().rend(); ++node) {
    if (node->outputs().size() != 1 || !is_assembled_[node->outputs()[0].id]) continue;
    const Tensor whole = std::move(arrived[node->outputs()[0].id]);
    Flags linear;
    for (size_t i = 0; i < node->inputs().size(); ++i)
      linear.push_back(moving_input(*node, i).has_value());
    TensorList each(linear.size(), whole);
    if (weighs || !scales(*node)) {
      const OperandList operands = operands_of(*node, [&](Value value) -> const Tensor& {
        return moves_[value.id] ? placeholder_of(graph(), value) : fixed[value.id];
      });
      each = node->primitive().transpose(
          {{node->primitive(), operands, node->raw_attributes()}, linear, {&whole, 1}});
    }
    for (size_t i = 0; i < linear.size(); ++i) {
      if (linear[i]) give(std::get<Value>(node->inputs()[i]), each[i]);
    }
  }
  return parts;
}

// An entry that goes nowhere has the value 0, and stands in the first row or column.
std::pair<Tensor, Tensor> TermJacobian::places(Tensors captured) const {
  const RuleScope pure;
  const std::vector<Tensor> fixed = fixed_values(captured);
  const TensorType& y = graph().type(graph().outputs()[0]);
  return {entries_at(joined_flat(taken_back(arange(y.shape[0], y.device), fixed, /*weighs=*/false)),
                     rows_),
          entries_at(maximum(origins(fixed) - 1, 0), columns_)};
}

std::vector<size_t> TermJacobian::placing_captures() const {
  std::vector<bool> is_read(graph().value_count());
  for (const Value value : needed_) is_read[value.id] = !has_derivative(graph().type(value).dtype);
  for (auto node = graph().nodes().rbegin(); node != graph().nodes().rend(); ++node) {
    if (std::ranges::any_of(node->outputs(), [&](Value output) { return is_read[output.id]; }))
      for_each_use(*node, [&](Value value) { is_read[value.id] = true; });
  }
  std::vector<size_t> found;
  for (size_t i = 1; i < graph().source_count(); ++i) {
    if (is_read[graph().source(i).id]) found.push_back(i - 1);
  }
  return found;
}

std::vector<int64_t> TermJacobian::sweep_sizes() const {
  std::vector<int64_t> sizes;
  for (const Value term : terms_) sizes.push_back(passes_ * product(graph().type(term).shape));
  return sizes;
}

std::vector<size_t> TermJacobian::originals() const {
  std::vector<size_t> found(terms_.size());
  std::iota(found.begin(), found.end(), 0);
  for (const Node& node : graph().nodes()) {
    if (has_factors_ || &node.primitive() != &kNeg || !moving_input(node, 0)) continue;
    const size_t from =
        std::ranges::find(terms_, std::get<Value>(node.inputs()[0])) - terms_.begin();
    const size_t to = std::ranges::find(terms_, node.outputs()[0]) - terms_.begin();
    if (std::max(from, to) < terms_.size() && found[from] == from) found[to] = from;
  }
  return found;
}

Tensor TermJacobian::values(const Tensor& x, Tensors captured) const {
  const RuleScope pure;
  return entries_at(joined_flat(sweeps(x, captured)), positions_);
}

TensorList TermJacobian::sweeps(const Tensor& x, Tensors captured) const {
  const RuleScope pure;
  const TensorType& y = graph().type(graph().outputs()[0]);
  if (passes_ == 0) return {zeros({0}, {y.dtype, y.device})};
  const TensorList sources = list_of({x}, captured);
  const TensorList point = list_of((*head_)(sources), sources);
  const std::vector<Tensor> fixed =
      has_factors_ || has_constant_origins_ ? fixed_values(captured) : std::vector<Tensor>();
  const Tensor moves = has_constant_origins_ ? origins(fixed) > 0 : Tensor();
  TensorList seeds;
  SymInt start = 0;
  for (size_t i = 0; i < colours_.size(); ++i) {
    const Shape& shape = point[i].shape();
    const Tensor pass =
        reshaped(arange(passes_, x.device()), with_dim(Shape(shape.size(), 1), 0, passes_));
    Tensor is_seeded = pass == constant(colours_[i], x.device());
    if (moves.defined())
      is_seeded = is_seeded & reshaped(sliced(moves, 0, start, product(shape)), shape);
    seeds.push_back(expanded(scale(is_seeded.to(x.dtype()), 1), with_dim(shape, 0, passes_)));
    start += product(shape);
  }
  const auto one_pass = [&](Tensors seed) {
    TensorList tangents = list_of(seed);
    tangents.resize(point.size());
    const Duals found = jvp_lists(*inner_, point, tangents);
    return picked_or_zeros(found.tangents, found.values, Flags(found.values.size(), true));
  };
  TensorList parts =
      vmap_lists(one_pass, seeds, Flags(seeds.size(), true), {passes_, Randomness::kError});
  const TensorList factors =
      has_factors_ ? taken_back(ones(y.shape, {y.dtype, y.device}), fixed, /*weighs=*/true)
                   : TensorList();
  for (size_t i = 0; i < parts.size(); ++i) {
    const Tensor part = has_factors_ ? scale(parts[i], factors[i]) : parts[i];
    parts[i] = reshaped(movedim(part, 0, -1), {part.numel()});
  }
  return parts;
}

}  // namespace lamina::internal::sparse
