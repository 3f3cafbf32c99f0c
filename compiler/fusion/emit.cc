#include "lamina/compiler/fusion/emit.h"

#include "lamina/compiler/fusion/arithmetic.h"
#include "lamina/compiler/fusion/groups.h"
#include "lamina/core/base/hash_map.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

using ir::Combine;
using ir::Kind;
using ir::Op;
using ir::Ref;

// Longer sums of float32 are taken in float64. A row's are spread over the lanes of a vector.
constexpr int64_t kLongestNarrowRow = 1024;
constexpr int64_t kLongestNarrowColumn = 64;

class Emitter {
 public:
  Emitter(Places& places, const Term& term, const Geometry& geometry)
      : places_(places),
        body_(places.body),
        flow_(places.flow),
        term_(term),
        g_(geometry),
        output_(flow_.data[term.outputs[0]]),
        kind_(kind_of(output_.type.dtype)) {
    for (int64_t d = 0; d < rank(g_.domain); ++d) {
      unrolled_.push_back(g_.is_unrolled(d) ? g_.domain[d] : SymInt(1));
    }
  }

  void run(bool stored) {
    if (std::count(g_.output.begin(), g_.output.end(), kLookedUp) != 0) return scatter_sums();
    // The operands of each element of the output: several for a reduction, and else its value.
    std::vector<std::vector<Ref>> parts;
    std::vector<Element> elements;
    const Layout layout = register_layout(g_);
    for_each_position(unrolled_, [&](const Dims& point) {
      point_ = point;
      const Element element = element_of(term_.outputs[0], g_.output);
      size_t offset = 0;
      for (size_t d = 0; d < element.dims.size(); ++d)
        offset += element.dims[d].index * layout.strides[d];
      if (offset == parts.size()) {
        parts.emplace_back();
        elements.push_back(element);
      }
      parts[offset].push_back(value());
    });
    if (g_.ending == Geometry::Ending::kAccumulation) return accumulate(parts, elements);
    Place place;
    for (size_t i = 0; i < parts.size(); ++i) {
      place.registers.push_back(reduced(std::move(parts[i])));
      if (stored) places_.write(elements[i], place.registers.back());
    }
    places_.put(term_.outputs[0], std::move(place));
  }

 private:
  template <class T>
  const T& get() const {
    return term_.attributes.as<T>();
  }
  const Shape& shape(size_t k) const { return flow_.data[term_.inputs[k].datum].type.shape; }
  Ref constant(double value) { return body_.builder.constant({kind_}, value); }

  // ---- Reading operands.

  Element element_of(int datum, const Ties& ties, absl::Span<const int64_t> picks = {},
                     Ref looked_up = {}) const {
    Element element = {datum};
    const int64_t* pick = picks.data();
    for (const int64_t tie : ties) {
      Element::Along& along = element.dims.emplace_back();
      if (tie == kPicked) along.index = *pick++;
      if (tie == kLookedUp) along.looked_up = looked_up;
      if (tie >= 0) along = {g_.is_unrolled(tie) ? kNone : g_.axis_of(tie), point_[tie]};
    }
    return element;
  }

  Ref x(size_t k, absl::Span<const int64_t> picks = {}, Ref looked_up = {}) {
    const Term::Input& input = term_.inputs[k];
    if (input.datum == kNone) return body_.number(input.number, working_dtype(flow_, term_));
    return places_.read(element_of(input.datum, g_.inputs[k], picks, looked_up));
  }

  Ref position(int64_t dim) {
    return g_.is_unrolled(dim) ? body_.builder.integer(point_[dim])
                               : body_.counter(g_.axis_of(dim));
  }

  // ---- The value at one point.

  Ref value() {
    const Term& t = term_;
    if (t.primitive->family == Family::kElementwise) {
      Ref operands[3];
      for (size_t k = 0; k < t.inputs.size(); ++k) operands[k] = x(k);
      return arithmetic(flow_, t, {operands, t.inputs.size()});
    }
    if (t.is(kFull)) return body_.number(get<FullAttributes>().value, output_.type.dtype);
    if (t.is(kIota)) return position(0);
    if (t.is(kEye)) return convert(equal(position(0), position(1)), kind_);
    if (t.is(kCheckIndex)) return checked_index();
    if (t.is(kCumsum) || t.is(kCumprod) || t.is(kRecurrence)) return running_value();
    if (t.is(kFlip)) return flipped();
    if (t.is(kUnslice)) return unsliced();
    if (t.is(kConcat)) return concatenated();
    if (t.is_matmul()) return inner_product();
    if (t.is(kGather)) return gathered();
    if (t.is(kScatter) || t.is(kScatterAdd)) return scattered();
    if (t.is(kStridedScatter)) return written_through_view();
    return x(0);  // A reduction.
  }

  Ref checked_index() {
    const auto& check = get<CheckIndexAttributes>();
    const Ref index = x(0);
    return body_.checked(
        check.wrap ? select(index < 0, index + body_.size(check.size), index) : index, check.size);
  }

  // The builder shares the beginnings of the runs.
  Ref running_value() {
    const auto& [dim, reverse] = get<ScanAttributes>();
    const int64_t step = reverse ? -1 : 1;
    int64_t i = reverse ? bits_of(g_.domain[dim]) - 1 : 0;
    Ref total = x(term_.inputs.size() - 1, {i});
    while (i != point_[dim]) {
      i += step;
      if (term_.is(kRecurrence)) {
        total = sum_of(ir::apply(Op::kScale, x(0, {i}), total), x(1, {i}), true);
      } else {
        total = combined(term_.is(kCumsum) ? Combine::kSum : Combine::kProduct, total, x(0, {i}));
      }
    }
    return total;
  }

  Ref flipped() {
    Dims picks;
    for (int64_t d = 0; d < rank(g_.domain); ++d) {
      if (g_.inputs[0][d] == kPicked) picks.push_back(g_.domain[d] - 1 - point_[d]);
    }
    return x(0, picks);
  }

  // The element of operand `k`, which begins at `start` along `dim`, or `elsewhere` outside it.
  Ref shifted(size_t k, int64_t dim, SymInt start, Ref elsewhere) {
    const SymInt length = shape(k)[dim];
    const SymInt extent = g_.domain[dim];
    const bool narrow = !g_.is_unrolled(dim) && !extent.is_symbolic() && extent <= INT32_MAX;
    const Ref at = narrow ? body_.counter(g_.axis_of(dim), Kind::kInt32) : position(dim);
    const auto bound = [&](SymInt value) { return convert(body_.size(value), at.kind()); };
    Ref inside = body_.builder.constant({Kind::kBool}, 1);
    if (!identical(start, 0)) inside = at >= bound(start);
    if (!identical(start + length, extent)) inside = inside & (at < bound(start + length));
    if (inside.bits() == 0) return elsewhere;
    Element element = element_of(term_.inputs[k].datum, g_.inputs[k]);
    if (identical(length, 1)) return select(inside, places_.read(element), elsewhere);
    element.dims[dim] = {g_.is_unrolled(dim) ? kNone : g_.axis_of(dim), point_[dim],
                         body_.size(-start)};
    return select(inside, places_.read(element, inside.bits() ? Ref() : inside), elsewhere);
  }

  Ref unsliced() {
    const auto& slice = get<SliceAttributes>();
    if (g_.inputs[0][slice.dim] == kLookedUp)
      return shifted(0, slice.dim, slice.start, constant(0));
    const int64_t distance = point_[slice.dim] - slice.start;
    const int64_t i = distance / slice.step;
    return distance >= 0 && distance % slice.step == 0 && i < shape(0)[slice.dim] ? x(0, {i})
                                                                                  : constant(0);
  }

  Ref concatenated() {
    const int64_t dim = get<DimAttributes>().dim;
    if (g_.inputs[0][dim] == kLookedUp) {
      Ref value = constant(0);
      SymInt start = 0;
      for (size_t k = 0; k < term_.inputs.size(); start += shape(k++)[dim])
        value = shifted(k, dim, start, value);
      return value;
    }
    int64_t i = point_[dim];
    size_t k = 0;
    while (i >= shape(k)[dim]) i -= shape(k++)[dim];
    return x(k, {i});
  }

  Ref inner_product() {
    const auto vanishes = [&](size_t k, Ref factor) {
      return factor.number() == 0 && flow_.data[term_.inputs[k].datum].tangent;
    };
    // The eager sum starts from +0, so it is never -0.
    Ref total = output_.tangent ? Ref() : constant(0);
    for (int64_t i = 0; i < shape(0).back(); ++i) {
      const Ref a = x(0, {i});
      const Ref b = x(1, {i});
      if (term_.is(kScaleMatmul)) {
        total = ir::apply(Op::kScaleAdd, a, b, total ? total : constant(0));
      } else if (!vanishes(0, a) && !vanishes(1, b)) {
        total = total ? fma(a, b, total) : a * b;
      }
    }
    return total ? total : constant(0);
  }

  Ref looked_up_in(SymInt size, Ref index) {
    if (size.is_symbolic()) body_.kernel.table_sizes.push_back(size);
    return body_.checked(index, size);
  }

  Ref gathered() {
    const int64_t dim = get<DimAttributes>().dim;
    const Ref index = looked_up_in(shape(0)[dim], x(1));
    if (g_.inputs[0][dim] == kLookedUp) return x(0, {}, index);
    if (const std::optional<int64_t> known = index.bits()) return x(0, {*known});
    Ref found = x(0, {0});
    for (int64_t i = 1; i < shape(0)[dim]; ++i)
      found = select(equal(index, index.like_bits(i)), x(0, {i}), found);
    return found;
  }

  Ref scattered() {
    const int64_t dim = get<DimAttributes>().dim;
    Ref result = x(0);
    for (int64_t i = 0; i < shape(2)[dim]; ++i) {
      const Ref index = body_.checked(x(1, {shape(1)[dim] == 1 ? 0 : i}), g_.domain[dim]);
      const Ref hit = equal(index, position(dim));
      if (hit.bits() == 0) continue;
      const Ref update = x(2, {i});
      result = select(hit, term_.is(kScatter) ? update : combined(Combine::kSum, result, update),
                      result);
    }
    return result;
  }

  Ref written_through_view() {
    const auto& view = get<StridedAttributes>();
    if (writers_.empty()) {
      for_each_position(subshape(shape(1), view.batch_dims, rank(shape(1))),
                        [&](const Dims& picks) {
                          int64_t offset = view.layout.offset;
                          for (size_t d = 0; d < picks.size(); ++d)
                            offset += picks[d] * view.layout.strides[d];
                          writers_[offset].push_back(picks);
                        });
    }
    int64_t offset = 0;
    for (int64_t d = view.batch_dims; d < rank(g_.domain); ++d)
      offset = offset * g_.domain[d] + point_[d];
    Ref result = x(0);
    for (const Dims& picks : writers_[offset]) {
      result = view.accumulate ? combined(Combine::kSum, result, x(1, picks)) : x(1, picks);
    }
    return result;
  }

  // ---- Reductions.

  Ref combined(Combine how, Ref a, Ref b) const {
    return how == Combine::kSum ? sum_of(a, b, output_.tangent) : combine(how, a, b);
  }

  Combine how_combined() const {
    if (term_.is(kAmax) || term_.is(kAmin))
      return term_.is(kAmax) ? Combine::kMaximum : Combine::kMinimum;
    return term_.is(kProd) ? Combine::kProduct : Combine::kSum;
  }

  Ref pairwise(std::vector<Ref> parts) const {
    for (size_t step = 1; step < parts.size(); step *= 2) {
      for (size_t i = 0; i + step < parts.size(); i += 2 * step) {
        parts[i] = combined(how_combined(), parts[i], parts[i + step]);
      }
    }
    return parts[0];
  }

  Ref over_row(Combine how, Ref value) {
    return body_.builder.add(Op::kReduce, value.type(), value, {}, {}, static_cast<int64_t>(how));
  }

  Ref first_extreme_of_row(Ref x) {
    const int64_t dim = get<DimAttributes>().dim;
    const bool narrow = !g_.domain[dim].is_symbolic() && g_.domain[dim] <= INT32_MAX;
    const Ref at = body_.counter(g_.axis_of(dim), narrow ? Kind::kInt32 : Kind::kInt64);
    const Ref best = over_row(term_.is(kArgmax) ? Combine::kMaximum : Combine::kMinimum, x);
    const Ref never = at.like_bits(narrow ? INT32_MAX : INT64_MAX);
    return convert(over_row(Combine::kMinimum, select(equal(x, best) | is_nan(x), at, never)),
                   kind_);
  }

  Ref first_extreme(const std::vector<Ref>& parts) {
    if (g_.ending == Geometry::Ending::kRowReduction) return first_extreme_of_row(parts[0]);
    Ref best = parts[0];
    Ref where = constant(0);
    for (size_t i = 1; i < parts.size(); ++i) {
      const Ref beats = term_.is(kArgmax) ? parts[i] > best : parts[i] < best;
      const Ref wins = beats | (is_nan(parts[i]) & !is_nan(best));
      where = select(wins, constant(static_cast<double>(i)), where);
      best = select(wins, parts[i], best);
    }
    return where;
  }

  // Whether the loops that a sum of float32 runs over are longer than `limit`.
  bool is_long_sum(int64_t limit) const {
    Shape loops;
    for (int64_t d = 0; d < rank(g_.domain); ++d) {
      if (!g_.is_unrolled(d) && std::count(g_.output.begin(), g_.output.end(), d) == 0) {
        loops.push_back(g_.domain[d]);
      }
    }
    return term_.is(kSum) && kind_ == Kind::kFloat32 &&
           fixed_count(loops).value_or(INT64_MAX) > limit;
  }

  Ref reduced(std::vector<Ref> parts) {
    if (term_.is(kArgmax) || term_.is(kArgmin)) return first_extreme(parts);
    Ref part = pairwise(std::move(parts));
    if (g_.ending != Geometry::Ending::kRowReduction) return part;
    if (term_.is(kSum) && part.number() == 0) return part;
    if (is_long_sum(kLongestNarrowRow)) part = convert(part, Kind::kFloat64);
    return convert(over_row(how_combined(), part), kind_);
  }

  Place add_accumulator(bool wide) {
    FusedKernel& kernel = body_.kernel;
    const bool shared = std::none_of(g_.output.begin(), g_.output.end(), [&](int64_t tie) {
      return tie >= 0 && !g_.is_unrolled(tie) && g_.axis_of(tie) == 0;
    });
    const auto id = static_cast<int>(kernel.accumulators.size());
    kernel.accumulators.push_back(
        {term_.outputs[0], product(output_.type.shape), output_.type.dtype, wide, shared});
    const Ref stride = body_.builder.add(Op::kArgument, {}, {}, {}, {},
                                         kernel.nest.place({ir::Argument::kPieceStride, id}));
    return {{},
            kernel.nest.place({ir::Argument::kPartialSums, id}),
            body_.builder.parameter(ir::Parameter::kPiece) * stride};
  }

  void add_to(const Place& sums, const Element& element, Ref value) {
    if (value.number() == 0) return;
    const bool per_row = g_.extents().size() < body_.kernel.nest.extents.size();
    body_.touch(Op::kAccumulate, value.kind(), sums, output_.layout, element, value, per_row);
  }

  void accumulate(const std::vector<std::vector<Ref>>& parts,
                  const std::vector<Element>& elements) {
    const bool wide = is_long_sum(kLongestNarrowColumn);
    const Place sums = add_accumulator(wide);
    for (size_t i = 0; i < parts.size(); ++i) {
      add_to(sums, elements[i], convert(pairwise(parts[i]), wide ? Kind::kFloat64 : kind_));
    }
  }

  void scatter_sums() {
    const Place sums = add_accumulator(false);
    const SymInt size = output_.type.shape[get<DimAttributes>().dim];
    for_each_position(unrolled_, [&](const Dims& point) {
      point_ = point;
      const Ref index = looked_up_in(size, x(1));
      add_to(sums, element_of(term_.outputs[0], g_.output, {}, index), x(2));
    });
  }

  Places& places_;
  Body& body_;
  const Flow& flow_;
  const Term& term_;
  const Geometry& g_;
  const Datum& output_;
  const Kind kind_;
  // The domain, with 1 for each loop, and the current point of it.
  Shape unrolled_;
  Dims point_;
  // For a write through a view: the entries of the update that go to each element.
  HashMap<int64_t, std::vector<Dims>> writers_;
};

}  // namespace

void emit_term(Places& places, const Term& term, const Geometry& geometry, bool stored) {
  Emitter(places, term, geometry).run(stored);
}

}  // namespace lamina::internal::fusion
