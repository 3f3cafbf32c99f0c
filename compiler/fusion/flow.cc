#include "lamina/compiler/fusion/flow.h"

#include "lamina/compiler/fusion/arithmetic.h"
#include "lamina/compiler/fusion/geometry.h"
#include "lamina/compiler/fusion/matrices.h"
#include "lamina/compiler/fusion/views.h"
#include "lamina/core/base/hash_map.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/graph/builder.h"
#include "lamina/graph/item.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal::fusion {
namespace {

// In elements. A larger constant costs more to keep and read than to compute.
constexpr int64_t kLargestFolded = 4096;

bool is_small(const Shape& shape) { return at_most(shape, kLargestFolded); }

// By value: whether an update would change it in place, if the copies on the way were left out.
// Users make such a copy before they write, but the values of a graph need none.
std::vector<bool> updated_values(const Graph& graph) {
  std::vector<bool> updated(graph.value_count());
  // A result must not come to view a source for lack of a copy.
  std::vector<bool> shown(graph.value_count());
  for (const Value result : graph.results()) shown[result.id] = true;
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const Primitive& primitive = node->primitive();
    if (!primitive.updates && primitive.view == nullptr && &primitive != &kClone) continue;
    const size_t input = std::get<Value>(node->inputs()[0]).id;
    const size_t output = node->outputs()[0].id;
    if (primitive.view != nullptr && shown[output]) shown[input] = true;
    if (&primitive == &kClone && shown[output]) updated[output] = false;
    if (primitive.updates ||
        (updated[output] && (&primitive == &kReshape || &primitive == &kClone)))
      updated[input] = true;
  }
  return updated;
}

bool is_sparse(const Dense& x) {
  if (x.numel <= 1 || x.numel > kLargestFolded || !is_floating_point(x.dtype())) return false;
  return visit_dtype(x.dtype(), [&]<class T>(T) {
    const auto is_zero = [](T value) { return convert_element<double>(value) == 0; };
    return 2 * std::count_if(x.data<T>(), x.data<T>() + x.numel, is_zero) >= x.numel;
  });
}

class FlowBuilder {
 public:
  FlowBuilder(Flow& flow, const FlowOptions& options) : flow_(flow), options_(options) {}

  void add(const Graph& graph) {
    std::vector<int> datum_of(graph.value_count());
    const std::vector<bool> updated = updated_values(graph);
    std::vector<bool> is_read(graph.value_count());
    for (const Value result : graph.results()) is_read[result.id] = true;
    for (const Node& node : graph.nodes()) {
      if (node.primitive().view == nullptr)
        for_each_use(node, [&](Value value) { is_read[value.id] = true; });
    }
    const auto define = [&](Value value, int datum) {
      datum_of[value.id] = datum;
      if (updated[value.id]) flow_.data[at(datum).base].updated = true;
    };
    for (size_t i = 0; i < graph.source_count(); ++i)
      define(graph.source(i), add_source(graph.type(graph.source(i))));
    for (const Graph::Write& write : graph.writes())
      flow_.data[datum_of[write.target.id]].written = true;
    for (const Node& node : graph.nodes()) {
      Term term = {&node.primitive(), node.raw_attributes(), {}, {}, &node};
      for (const Node::Input& input : node.inputs()) {
        const Value* value = std::get_if<Value>(&input);
        term.inputs.push_back(value != nullptr ? Term::Input{datum_of[value->id]}
                                               : Term::Input{kNone, std::get<Scalar>(input)});
      }
      if (term.is(kClone) && updated[node.outputs()[0].id] && fills_base(term.inputs[0].datum)) {
        define(node.outputs()[0], term.inputs[0].datum);
        continue;
      }
      TypeList types;
      for (const Value output : node.outputs()) types.push_back(canonical(graph.type(output)));
      const auto outputs = add(std::move(term), types);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const Value output = node.outputs()[i];
        define(output, is_read[output.id] ? detached(outputs[i]) : outputs[i]);
      }
    }
    for (const Value value : graph.results()) flow_.results.push_back(result(datum_of[value.id]));
  }

 private:
  using Outputs = absl::InlinedVector<int, 1>;

  const Datum& at(int datum) const { return flow_.data[datum]; }

  // The first size seen that is known to be equal.
  SymInt canonical(SymInt size) {
    if (!size.is_symbolic()) return size;
    const auto [known, added] = canonical_.try_emplace(bits_of(size), size + 0);
    if (!added || !known->second.is_symbolic()) return known->second;
    for (const auto& [other, first] : sizes_) {
      if (identical(size - other, 0)) {
        known->second = first;
        break;
      }
    }
    sizes_.emplace_back(size, known->second);
    return known->second;
  }

  TensorType canonical(TensorType type) {
    for (SymInt& size : type.shape) size = canonical(size);
    type.device = Device::cpu();
    return type;
  }

  int add_base(const TensorType& type) {
    const auto position = static_cast<int>(flow_.data.size());
    flow_.data.push_back({type, position, packed_layout(type.shape)});
    return position;
  }

  int add_source(const TensorType& type) {
    const int datum = add_base(canonical(type));
    flow_.data[datum].source = datum;
    if (datum < std::ssize(options_.strides) && options_.strides[datum]) {
      flow_.data[datum].layout.strides = *options_.strides[datum];
    }
    return datum;
  }

  // `values` is packed, or has one element for all.
  int add_constant(const TensorType& type, const Tensor& values, bool tangent) {
    Datum& datum = flow_.data[add_base(type)];
    datum.constant = values;
    datum.tangent = tangent;
    datum.sparse = is_sparse(*as_dense(values));
    if (values.numel() == 1) datum.layout.strides.assign(type.shape.size(), 0);
    return datum.base;
  }

  int add_full(const TensorType& type, const Scalar& value, bool tangent) {
    const FullAttributes one = {{{}, type.dtype}, value};
    return add_constant(type, execute({kFull, {}, one}, one.type), tangent);
  }

  int add_view(int parent, const Primitive& primitive, AttributesRef attributes,
               const Shape& shape) {
    if (&primitive == &kReshape && at(parent).view == &kReshape) parent = at(parent).parent;
    if ((&primitive == &kReshape || &primitive == &kExpand) &&
        identical(at(parent).type.shape, shape)) {
      return parent;
    }
    Datum view = {{shape, at(parent).type.dtype}};
    view.view = &primitive;
    view.attributes = attributes;
    std::optional<Layout> layout = view_layout(view, at(parent).type.shape, at(parent).layout);
    for (const bool folds : {true, false}) {
      if (layout) break;
      parent = copy(parent, folds);
      layout = view_layout(view, at(parent).type.shape, at(parent).layout);
    }
    view.layout = std::move(layout).value();
    view.parent = parent;
    view.base = at(parent).base;
    view.tangent = at(parent).tangent;
    flow_.data.push_back(std::move(view));
    return static_cast<int>(flow_.data.size() - 1);
  }

  int copy(int datum, bool folds) {
    Term term = {&kClone, {}, {{datum}}};
    const TensorType type = at(datum).type;
    const std::optional<Outputs> constant = folds ? folded(term, {type}) : std::nullopt;
    return (constant ? *constant : append(std::move(term), {type}))[0];
  }

  int packed(int datum) {
    return is_packed(at(datum).type.shape, at(datum).layout) ? datum : copy(datum, false);
  }

  // A view that outlives an update of its base would keep that from being made in place.
  int detached(int datum) {
    const Datum& base = flow_.base_of(datum);
    const bool is_small = base.updated && !base.constant.defined() &&
                          is_small_part(at(datum).type.shape, base.type.shape);
    return is_small ? copy(datum, false) : datum;
  }

  bool fills_base(int datum) const {
    return identical(at(datum).layout.offset, 0) &&
           is_packed(at(datum).type.shape, at(datum).layout) &&
           identical(product(at(datum).type.shape), product(flow_.base_of(datum).type.shape));
  }

  int result(int datum) {
    const Datum& base = flow_.base_of(datum);
    // What a step gives out is copied there at once, so that the carry can change in place.
    const bool is_entry = flow_.results.size() >= options_.carried.value_or(SIZE_MAX);
    if (base.source != kNone && !is_entry) return options_.packed_results ? packed(datum) : datum;
    return base.producer != kNone && fills_base(datum) ? datum : copy(datum, false);
  }

  bool is_tangent(const Term& term) const {
    return term.is(kScale) || term.is(kChain) || term.is(kUnscale) || term.is(kScaleMatmul) ||
           std::any_of(term.inputs.begin(), term.inputs.end(),
                       [&](const auto& x) { return x.datum != kNone && at(x.datum).tangent; });
  }

  Outputs append(Term term, const TypeList& types) {
    for (const TensorType& type : types) {
      Datum& output = flow_.data[add_base(type)];
      output.producer = static_cast<int>(flow_.terms.size());
      output.tangent = is_floating_point(type.dtype) && is_tangent(term);
      output.written = term.primitive->updates && flow_.base_of(term.inputs[0].datum).written;
      term.outputs.push_back(output.base);
    }
    return flow_.terms.emplace_back(std::move(term)).outputs;
  }

  Outputs add(Term term, const TypeList& types) {
    const Primitive& primitive = *term.primitive;
    if (primitive.run != nullptr) {
      for (Term::Input& input : term.inputs) input.datum = packed(input.datum);
      return append(std::move(term), types);
    }
    if (term.is(kItem)) {
      append(term, {});
      return {term.inputs[0].datum};
    }
    const TensorType& type = types[0];
    // An op that takes complex operands is prebuilt, and the views around it are copies.
    if (is_complex(type.dtype) || (!term.inputs.empty() && term.inputs[0].datum != kNone &&
                                   is_complex(at(term.inputs[0].datum).type.dtype)))
      return append(std::move(term), types);
    if (primitive.view != nullptr)
      return {add_view(term.inputs[0].datum, primitive, term.attributes, type.shape)};
    if (term.is(kConstant))
      return {add_constant(type, term.attributes.as<ConstantAttributes>().values, false)};
    if (term.is(kPerturbation)) return {add_full(type, 0, true)};
    if (term.is(kFull) && !term.attributes.as<FullAttributes>().value.is_symbolic()) {
      return {add_full(type, term.attributes.as<FullAttributes>().value, false)};
    }
    if (options_.fusing && term.is_matmul()) {
      if (const int stack = unfolded_stack(term, type); stack != kNone) return {stack};
    }
    if (std::optional<Outputs> constants = folded(term, types)) return *std::move(constants);
    if (options_.fusing && options_.device == Device::cpu() && types.size() > 1 &&
        can_unroll_matrices(flow_, term))
      return in_parts(term, types);
    int simpler = without_zeros_and_ones(term, type);
    if (simpler == kNone && options_.fusing) simpler = fusable_form(term, type);
    return simpler != kNone ? Outputs{simpler} : append(std::move(term), types);
  }

  std::optional<Outputs> folded(const Term& term, TypeList types) {
    bool symbolic = false;
    const auto look = [&](SymInt size) {
      symbolic = symbolic || size.is_symbolic();
      return size;
    };
    // Where all the elements are equal, one stands for them.
    bool repeats =
        term.primitive->family == Family::kElementwise && fixed_count(types[0].shape) != 0;
    for (const Term::Input& input : term.inputs) {
      if (input.datum == kNone ? input.number.is_symbolic()
                               : !flow_.base_of(input.datum).constant.defined()) {
        return std::nullopt;
      }
      repeats = repeats && (input.datum == kNone || flow_.repeated_value(input.datum));
    }
    const OwnedAttributes attributes(term.attributes, look);
    TensorList tensors;
    for (const Term::Input& input : term.inputs) {
      if (input.datum == kNone) continue;
      TensorType type = at(input.datum).type;
      Layout layout = at(input.datum).layout;
      if (repeats) type.shape = layout.strides = {};
      map_fields(look, layout.strides, layout.offset);
      if (symbolic || !is_small(type.shape)) return std::nullopt;
      tensors.push_back(as_dense(flow_.base_of(input.datum).constant)->view(type, layout));
    }
    OperandList operands;
    const Tensor* tensor = tensors.data();
    for (const Term::Input& input : term.inputs) {
      operands.push_back(input.datum == kNone ? Operand(input.number) : Operand(*tensor++));
    }
    const TypeList whole = types;
    if (repeats) types[0].shape = {};
    const auto is_large = [](const TensorType& type) { return !is_small(type.shape); };
    if (symbolic || has_effect(*term.primitive, term.attributes) ||
        std::any_of(types.begin(), types.end(), is_large)) {
      return std::nullopt;
    }
    try {
      const TensorList values = execute_all({*term.primitive, operands, term.attributes}, types);
      Outputs outputs;
      for (size_t i = 0; i < values.size(); ++i) {
        outputs.push_back(add_constant(whole[i], values[i], is_tangent(term)));
      }
      return outputs;
    } catch (const Error&) {
      return std::nullopt;  // It fails when the plan runs, as the eager call would.
    }
  }

  std::optional<double> value_of(const Term::Input& input) const {
    if (input.datum != kNone) return flow_.repeated_value(input.datum);
    return input.number.is_symbolic() ? std::nullopt : std::optional(input.number.to<double>());
  }

  int without_zeros_and_ones(const Term& term, const TensorType& type) {
    for (size_t k = 0; k < 2 && term.inputs.size() == 2; ++k) {
      const std::optional<double> value = value_of(term.inputs[k]);
      const int datum = term.inputs[k].datum;
      const int other = term.inputs[1 - k].datum;
      const bool zero_wins = term.is(kScale) || term.is(kScaleMatmul) ||
                             ((term.is(kChain) || term.is(kUnscale)) && k == 0) ||
                             (term.is(kMatmul) && at(datum).tangent);
      if (value == 0 && zero_wins) return add_full(type, 0, true);
      const bool adds = term.is(kAdd) || (term.is(kSub) && k == 1);
      const bool multiplies = term.is(kMul) || term.is(kScale) || term.is(kChain) ||
                              ((term.is(kDiv) || term.is(kUnscale)) && k == 1);
      if (other != kNone &&
          ((value == 0 && adds && is_tangent(term)) || (value == 1 && multiplies))) {
        return add_view(other, kExpand, {}, type.shape);
      }
    }
    return kNone;
  }

  // One term for each output. In one kernel they share their instructions.
  Outputs in_parts(Term term, const TypeList& types) {
    Outputs outputs;
    for (term.part = 0; term.part < std::ssize(types); ++term.part)
      outputs.push_back(append(term, {types[term.part]})[0]);
    return outputs;
  }

  int fusable_form(Term& term, const TensorType& type) {
    if (term.is(kScatterAdd)) return sums_apart(term, type);
    if (term.is(kAdd)) return added_in_place(term, type);
    if (!term.is_matmul()) return kNone;
    // Vectors run along the rows of the second factor.
    const int right = term.inputs[1].datum;
    const SymInt inner = flow_.shape_of(term.inputs[0]).back();
    if (is_streamed_product(type.shape, inner) && inner > kLongestFusedProduct &&
        !at_most({type.shape[type.shape.size() - 2]}, 3) && !at_most({type.shape.back()}, 3) &&
        !identical(at(right).layout.strides.back(), 1)) {
      term.inputs[1].datum = copy(right, true);
    }
    return kNone;
  }

  // x + (zeros with a few elements added) is x with those added.
  int added_in_place(const Term& sum, const TensorType& type) {
    for (const size_t k : {1, 0}) {
      const int other = sum.inputs[1 - k].datum;
      const int producer = sum.inputs[k].datum == kNone ? kNone : at(sum.inputs[k].datum).producer;
      if (producer == kNone || other == kNone || !is_tangent(sum) ||
          !identical(at(other).type.shape, type.shape))
        continue;
      Term update = flow_.terms[producer];
      if (!update.is(kScatterAdd) || flow_.repeated_value(update.inputs[0].datum) != 0 ||
          !identical(flow_.shape_of(update.inputs[0]), type.shape) ||
          !is_small_part(flow_.shape_of(update.inputs[2]), type.shape)) {
        continue;
      }
      update.inputs[0].datum = other;
      update.outputs.clear();
      return append(std::move(update), {type})[0];
    }
    return kNone;
  }

  // A fused scatter-add starts from zeros, so its base is added afterwards. That pays unless the
  // updates are few beside the base.
  int sums_apart(Term term, const TensorType& type) {
    const int base = term.inputs[0].datum;
    const Shape& updates = at(term.inputs[2].datum).type.shape;
    if (!is_generated(type.dtype) || is_narrow(type.dtype) || flow_.repeated_value(base) == 0 ||
        is_small(updates) || hinted_count(updates) < hinted_count(type.shape)) {
      return kNone;
    }
    term.inputs[0].datum = add_full(type, 0, false);
    const int sums = append(std::move(term), {type})[0];
    return append({&kAdd, {}, {{base}, {sums}}}, {type})[0];
  }

  // The dims of `shape` that a reshape has merged into the rows of its matrices, if there are
  // several.
  static std::optional<Shape> merged_rows(Shape shape, SymInt rows, int64_t columns) {
    int64_t tail = 1;
    while (!shape.empty() && !shape.back().is_symbolic() && (tail < columns || shape.back() == 1)) {
      tail *= shape.back();
      shape.pop_back();
    }
    if (tail % columns != 0) return std::nullopt;
    if (tail > columns) shape.push_back(tail / columns);
    for (int64_t first = rank(shape); first-- > 0;) {
      const Shape dims = subshape(shape, first, rank(shape));
      if (identical(product(dims), rows))
        return rank(dims) > 1 ? std::optional(dims) : std::nullopt;
    }
    return std::nullopt;
  }

  // A stack of small matrices times one matrix is traced as one tall product. Fused, it is better
  // left a stack, whose dims its neighbours share.
  int unfolded_stack(const Term& traced, const TensorType& type) {
    int tall = traced.inputs[0].datum;
    const int matrix = traced.inputs[1].datum;
    const Shape sizes = at(matrix).type.shape;
    const int64_t lead = rank(type.shape) - 2;
    if (at(tall).view == &kExpand && rank(at(at(tall).parent).type.shape) == lead + 2)
      tall = at(tall).parent;
    const Shape own = at(tall).type.shape;
    if (at(tall).view != &kReshape || !is_generated(type.dtype) ||
        !at_most({sizes[lead]}, kLongestFusedProduct) || fixed_count(sizes) == 0 ||
        fixed_count(own) == 0 || !identical(own[lead], type.shape[lead]) ||
        !identical(own.back(), sizes[lead])) {
      return kNone;
    }
    const std::optional<Shape> rows =
        merged_rows(at(at(tall).parent).type.shape, own[lead], sizes[lead]);
    if (!rows) return kNone;
    const auto with_rows = [&](const Shape& shape, const Shape& dims) {
      return joined(joined(subshape(shape, 0, lead), dims), {shape.back()});
    };
    const Shape stack = with_rows(own, *rows);
    const Shape inner = joined(Shape(rows->size() - 1, 1), {sizes[lead]});
    Term term = traced;
    const Shape expanded = with_rows(flow_.shape_of(traced.inputs[0]), *rows);
    term.inputs[0].datum = add_view(add_view(tall, kReshape, {}, stack), kExpand, {}, expanded);
    term.inputs[1].datum = add_view(matrix, kReshape, {}, with_rows(sizes, inner));
    const int result = add(std::move(term), {{with_rows(type.shape, *rows), type.dtype}})[0];
    return add_view(result, kReshape, {}, type.shape);
  }

  Flow& flow_;
  const FlowOptions& options_;
  HashMap<int64_t, SymInt> canonical_;
  std::vector<std::pair<SymInt, SymInt>> sizes_;
};

}  // namespace

bool Term::is_matmul() const { return is(kMatmul) || is(kScaleMatmul) || is(kWideMatmul); }

Flow::Flow(const Graph& graph, const FlowOptions& options) : contracts(options.contracts) {
  FlowBuilder(*this, options).add(graph);
  remove_dead_terms();
}

std::optional<double> Flow::repeated_value(int datum) const {
  const Tensor& constant = base_of(datum).constant;
  if (!constant.defined() || constant.numel() != 1) return std::nullopt;
  return visit_dtype(constant.dtype(), [&]<class T>(T) {
    return convert_element<double>(*as_dense(constant)->data<T>());
  });
}

std::vector<int> Flow::remove_dead_terms() {
  std::vector<bool> live(terms.size());
  const auto keep = [&](int datum) {
    if (producer_of({datum}) != kNone) live[producer_of({datum})] = true;
  };
  for (const int result : results) keep(result);
  for (size_t t = terms.size(); t-- > 0;) {
    if (!live[t] && !has_effect(*terms[t].primitive, terms[t].attributes)) continue;
    live[t] = true;
    for (const Term::Input& input : terms[t].inputs) keep(input.datum);
  }
  std::vector<int> origins;
  std::vector<Term> kept;
  for (size_t t = 0; t < terms.size(); ++t) {
    for (const int output : terms[t].outputs) {
      data[output].producer = live[t] ? static_cast<int>(kept.size()) : kNone;
    }
    if (!live[t]) continue;
    kept.push_back(std::move(terms[t]));
    origins.push_back(static_cast<int>(t));
  }
  terms = std::move(kept);
  return origins;
}

std::optional<int64_t> fixed_count(const Shape& shape) {
  if (std::any_of(shape.begin(), shape.end(), [](SymInt size) { return identical(size, 0); }))
    return 0;
  if (has_symbols(shape)) return std::nullopt;
  return product(shape);
}

}  // namespace lamina::internal::fusion
