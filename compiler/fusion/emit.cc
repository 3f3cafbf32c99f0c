#include "lamina/compiler/fusion/emit.h"

#include "lamina/compiler/fusion/arithmetic.h"
#include "lamina/compiler/fusion/groups.h"
#include "lamina/compiler/fusion/index_map.h"
#include "lamina/compiler/fusion/matrices.h"
#include "lamina/compiler/fusion/pointwise.h"
#include "lamina/compiler/fusion/random_bits.h"
#include "lamina/core/base/hash_map.h"
#include "lamina/ops/linalg/primitives.h"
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
    if (g_.ending == Geometry::Ending::kUpdate) return update();
    if (g_.ending == Geometry::Ending::kWindow) return copy_columns();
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
        offset += element.dims[d].offset * layout.strides[d];
      if (offset == parts.size()) {
        parts.emplace_back();
        elements.push_back(element);
      }
      parts[offset].push_back(value());
    });
    if (g_.ending == Geometry::Ending::kAccumulation) return accumulate(parts, elements);
    Place place;
    for (size_t i = 0; i < parts.size(); ++i) {
      const Ref result = reduced(std::move(parts[i]));
      place.registers.push_back(is_rounded() ? result : rounded_to(result, output_.type.dtype));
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

  // Whether the term's rule has rounded its value, or the term only moves elements.
  bool is_rounded() const {
    return has_rule(term_, g_) || term_.is(kGather) || term_.is(kScatter) ||
           (term_.is(kStridedScatter) && !get<StridedAttributes>().accumulate);
  }

  // ---- Reading operands.

  Index index_of(int64_t dim) const {
    return {point_[dim], g_.is_unrolled(dim) ? kNone : g_.axis_of(dim)};
  }

  Indices indices() const {
    Indices at;
    for (int64_t d = 0; d < rank(g_.domain); ++d) at.push_back(index_of(d));
    return at;
  }

  Element element_of(int datum, const Ties& ties, absl::Span<const int64_t> picks = {},
                     Ref looked_up = {}) const {
    Element element = {datum};
    const int64_t* pick = picks.data();
    for (const int64_t tie : ties) {
      Index& index = element.dims.emplace_back();
      if (tie == kPicked) index.offset = *pick++;
      if (tie == kLookedUp) index.looked_up = looked_up;
      if (tie >= 0) index = index_of(tie);
    }
    return element;
  }

  Ref x(size_t k, absl::Span<const int64_t> picks = {}, Ref looked_up = {}) {
    const Term::Input& input = term_.inputs[k];
    if (input.datum == kNone) return body_.number(input.number, working_dtype(flow_, term_));
    return places_.read(element_of(input.datum, g_.inputs[k], picks, looked_up));
  }

  // ---- The value at one point.

  Ref value() {
    const Term& t = term_;
    if (has_rule(t, g_)) return value_at(places_, t, indices());
    if (t.is(kCheckIndex)) return checked_index();
    if (t.is(kCumsum) || t.is(kCumprod) || t.is(kRecurrence)) return running_value();
    if (is_matrix_routine(t)) return factored();
    if (t.is_matmul()) return inner_product();
    if (t.is(kRandomBits)) return drawn();
    if (t.is(kGather)) return gathered();
    if (t.is(kScatter) || t.is(kScatterAdd)) return scattered();
    if (t.is(kStridedScatter)) return written_through_view();
    return x(0);  // A reduction.
  }

  Ref drawn() {
    Ref position = constant(0);
    for (int64_t d = rank(shape(0)) - 1; d < rank(g_.domain); ++d)
      position = position * body_.size(g_.domain[d]) + body_.value_of(index_of(d));
    return random_word(x(0, {0}), x(0, {1}), position);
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
    Ref total = x(term_.arity() - 1, {i});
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

  // The routine runs once for each matrix, and for all the columns of a solve that are unrolled.
  Ref factored() {
    const int64_t last = rank(g_.domain) - 1;
    const int64_t batch = rank(shape(0)) - (term_.is(kPermutation) ? 1 : 2);
    const Dims matrix(point_.begin(), point_.begin() + batch);
    if (matrix_.elements.empty() || matrix != matrix_point_) {
      matrix_point_ = matrix;
      const Dims point = point_;
      const auto read = [&](size_t k, int64_t row, int64_t column) {
        if (!term_.is(kSolve) || k == 0) return x(k, {row, column});
        point_[last] = column;
        return x(k, {row});
      };
      matrix_ = unrolled_routine(body_.builder, flow_, term_,
                                 term_.is(kSolve) ? bits_of(unrolled_[last]) : 1, read);
      point_ = point;
    }
    const int64_t row = last >= batch ? point_[batch] : 0;
    return convert(matrix_.at(row, last > batch ? point_[last] : 0), kind_);
  }

  Ref inner_product() {
    const auto vanishes = [&](size_t k, Ref factor) {
      return factor.number() == 0 && flow_.data[term_.inputs[k].datum].tangent;
    };
    // The eager sum starts from +0, so it is never -0.
    Ref total = output_.tangent ? Ref() : constant(0);
    for (int64_t i = 0; i < shape(0).back(); ++i) {
      const Ref a = x(0, {i}, g_.looks_up(0) ? body_.builder.integer(i) : Ref());
      const Ref b = x(1, {i}, g_.looks_up(1) ? body_.builder.integer(i) : Ref());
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
      const Ref hit = equal(index, body_.value_of(index_of(dim)));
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
    const bool wide = is_narrow(output_.type.dtype) || is_long_sum(kLongestNarrowColumn);
    const Place sums = add_accumulator(wide);
    for (size_t i = 0; i < parts.size(); ++i) {
      add_to(sums, elements[i], convert(pairwise(parts[i]), wide ? Kind::kFloat64 : kind_));
    }
  }

  void scatter_sums() {
    const bool wide = is_narrow(output_.type.dtype);
    const Place sums = add_accumulator(wide);
    const SymInt size = output_.type.shape[get<DimAttributes>().dim];
    for_each_position(unrolled_, [&](const Dims& point) {
      point_ = point;
      const Ref index = looked_up_in(size, x(1));
      add_to(sums, element_of(term_.outputs[0], g_.output, {}, index),
             convert(x(2), wide ? Kind::kFloat64 : kind_));
    });
  }

  void update() {
    const int output = term_.outputs[0];
    const bool is_strided = term_.is(kStridedScatter);
    const bool adds = is_strided ? get<StridedAttributes>().accumulate : term_.is(kScatterAdd);
    const Layout layout = is_strided ? update_layout(flow_, term_) : output_.layout;
    body_.kernel.is_serial = true;
    for_each_position(unrolled_, [&](const Dims& point) {
      point_ = point;
      const Element element =
          is_strided ? Element{output, indices()}
                     : element_of(output, g_.output, {},
                                  looked_up_in(output_.type.shape[get<DimAttributes>().dim], x(1)));
      const Ref value = to_memory(x(term_.arity() - 1), output_.type.dtype);
      body_.touch(adds ? Op::kAccumulate : Op::kWrite, value.kind(), places_.place_of(output),
                  layout, element, value);
    });
  }

  // It is written as if for all the columns. The caller keeps the writes within the window.
  void copy_columns() {
    const Datum& view = flow_.data[term_.inputs[0].datum];
    const IndexMap map =
        index_map(flow_.data[view.base].type.shape, view.type.shape, view.layout).value();
    for_each_position(unrolled_, [&](const Dims& point) {
      point_ = point;
      Element from = {view.base};
      for (const auto& [dim, step, start] : map) {
        const Index own = dim == kNone ? Index() : index_of(dim);
        from.dims.push_back({start + step * own.offset, own.axis});
      }
      from.dims[g_.windowed_dim] = {0, static_cast<int>(body_.kernel.nest.extents.size()) - 1};
      Element to = {term_.outputs[0], indices()};
      if (g_.column_dim != kNone) to.dims[g_.column_dim].offset = -g_.first_column;
      places_.write(to, places_.read(from));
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
  // For a matrix routine: its result for one entry of the batch.
  Dims matrix_point_;
  RefMatrix matrix_;
  // For a write through a view: the entries of the update that go to each element.
  HashMap<int64_t, std::vector<Dims>> writers_;
};

}  // namespace

void emit_term(Places& places, const Term& term, const Geometry& geometry, bool stored) {
  Emitter(places, term, geometry).run(stored);
}

}  // namespace lamina::internal::fusion
