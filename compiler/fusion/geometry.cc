#include "lamina/compiler/fusion/geometry.h"

#include "lamina/compiler/fusion/arithmetic.h"
#include "lamina/compiler/fusion/index_map.h"
#include "lamina/compiler/fusion/matrices.h"
#include "lamina/compiler/fusion/random_bits.h"
#include "lamina/ops/linalg/primitives.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal::fusion {
namespace {

constexpr int64_t kHighestRank = 16;
constexpr int64_t kLongestOfNumbers = 256;
constexpr size_t kMostShiftedParts = 4;
// In multiplications: a product up to this size is fused even with a longer inner dim.
constexpr int64_t kSmallProduct = 512;
// A product has a load for each multiply-add when it is streamed, so the prebuilt tiles win beyond
// a side of the first length, or for a stack, beyond that many multiplications for each matrix.
constexpr int64_t kLongestStreamedSide = 32;
constexpr int64_t kLargestStreamedInStack = 4096;
// In elements. The prebuilt kernels are faster on larger updates.
constexpr double kLargestGeneratedUpdate = 16384;
// In instructions, for a result of 16 bits.
constexpr int64_t kRoundingCost = 4;

class Surveyor {
 public:
  Surveyor(const Flow& flow, const Term& term, const UnrollLimits& limits,
           const std::vector<bool>& in_memory)
      : flow_(flow), term_(term), limits_(limits), in_memory_(in_memory) {}

  std::optional<Geometry> run() {
    if (term_.outputs.size() != 1 || term_.primitive->run != nullptr || !fits(term_.outputs[0])) {
      return std::nullopt;
    }
    for (const Term::Input& input : term_.inputs) {
      if (input.datum != kNone && !fits(input.datum)) return std::nullopt;
    }
    g_.domain = output();
    g_.inputs.resize(term_.inputs.size());
    if (!survey()) return std::nullopt;
    if (is_narrow(flow_.data[term_.outputs[0]].type.dtype)) g_.weight += kRoundingCost;
    for (size_t k = 0; k < term_.inputs.size(); ++k) {
      if (term_.inputs[k].datum != kNone && !tie(shape(k), g_.inputs[k])) return std::nullopt;
    }
    if (!tie(output(), g_.output)) return std::nullopt;
    for (int64_t d = 0; d < rank(g_.domain); ++d) {
      if (identical(g_.domain[d], 1)) g_.unrolled |= 1U << d;
    }
    return std::move(g_);
  }

 private:
  const Shape& shape(size_t k) const { return flow_.data[term_.inputs[k].datum].type.shape; }
  const Shape& output() const { return flow_.data[term_.outputs[0]].type.shape; }
  template <class T>
  const T& get() const {
    return term_.attributes.as<T>();
  }

  bool fits(int datum) const {
    const TensorType& type = flow_.data[datum].type;
    return is_generated(type.dtype) && rank(type.shape) <= kHighestRank &&
           fixed_count(type.shape) != 0;
  }

  // By default, dims follow the last dims of the domain.
  Ties aligned(const Shape& sizes) const {
    Ties ties;
    for (int64_t d = 0; d < rank(sizes); ++d) ties.push_back(rank(g_.domain) - rank(sizes) + d);
    return ties;
  }

  bool tie(const Shape& sizes, Ties& ties) const {
    if (ties.empty()) ties = aligned(sizes);
    for (size_t d = 0; d < ties.size(); ++d) {
      if (ties[d] < 0) continue;
      if (identical(sizes[d], 1)) {
        ties[d] = kUnit;
      } else if (!identical(sizes[d], g_.domain[ties[d]])) {
        return false;
      }
    }
    return true;
  }

  bool unroll(int64_t dim) {
    g_.unrolled |= 1U << dim;
    return at_most({g_.domain[dim]}, limits_.dim);
  }

  bool pick(size_t k, int64_t dim, int64_t how = kPicked) {
    if (g_.inputs[k].empty()) g_.inputs[k] = aligned(shape(k));
    g_.inputs[k][dim] = how;
    return how == kLookedUp || at_most({shape(k)[dim]}, limits_.dim);
  }

  // The term rearranges the entries along one dim.
  bool along(int64_t dim) {
    for (size_t k = 0; k < term_.inputs.size(); ++k) pick(k, dim);
    g_.unrolled |= 1U << dim;
    return is_short(dim);
  }

  // A vector that is put together from single numbers may be longer: their zeros fold away.
  bool is_short(int64_t dim) const {
    bool of_numbers =
        (term_.is(kUnslice) || term_.is(kConcat)) && at_most(g_.domain, kLongestOfNumbers);
    for (size_t k = 0; k < term_.inputs.size(); ++k) {
      // Picking from a part whose length changes would add a guard on that length.
      if (shape(k)[dim].is_symbolic()) return false;
      of_numbers = of_numbers && at_most(shape(k), 1);
    }
    return of_numbers || at_most({g_.domain[dim]}, limits_.dim);
  }

  // The term rearranges the entries along a long dim, or the operands are its parts along one.
  bool shifted(int64_t dim) {
    for (size_t k = 0; k < term_.inputs.size(); ++k) pick(k, dim, kLookedUp);
    g_.first_shifted = 0;
    g_.weight = 2 * std::ssize(term_.inputs);
    return term_.inputs.size() <= kMostShiftedParts;
  }

  bool is_constant(size_t k) const {
    return flow_.base_of(term_.inputs[k].datum).constant.defined();
  }

  bool is_in_memory(size_t k) const {
    const int source = flow_.base_of(term_.inputs[k].datum).source;
    return is_constant(k) || (source != kNone && (in_memory_.empty() || in_memory_[source]));
  }

  bool reduce(const Dims& dims, bool keepdim, bool may_loop) {
    g_.domain = shape(0);
    Shape reduced;
    for (int64_t d = 0; d < rank(g_.domain); ++d) {
      const bool goes = std::count(dims.begin(), dims.end(), d) != 0;
      if (goes) reduced.push_back(g_.domain[d]);
      if (!goes || keepdim) g_.output.push_back(goes ? kUnit : d);
    }
    const bool of_columns =
        !dims.empty() && dims.back() + 1 < rank(g_.domain) && !at_most({g_.domain.back()}, 3);
    if (!at_most(reduced, std::max(limits_.reduction, of_columns ? limits_.column : 0)))
      return may_loop;
    for (const int64_t d : dims) g_.unrolled |= 1U << d;
    return true;
  }

  bool multiply() {
    const int64_t last = rank(g_.domain) - 1;
    const SymInt inner = shape(0)[last];
    if (!at_most({inner}, std::max(limits_.dim, kLongestStreamedSide))) return false;
    g_.weight = inner;
    const bool unrolls = inner <= limits_.dim &&
                         (inner <= std::max(kLongestFusedProduct, limits_.reduction) ||
                          at_most({g_.domain[last - 1], g_.domain[last], inner}, kSmallProduct));
    const bool streams =
        (limits_.streams_products && !at_most({g_.domain[last]}, 3) &&
         inner <= kLongestFusedProduct) ||
        ((limits_.streams_products || !unrolls) && is_streamed_product(g_.domain, inner));
    pick(0, last, streams ? kLookedUp : kPicked);
    pick(1, last - 1, streams ? kLookedUp : kPicked);
    return streams || unrolls;
  }

  // The matrices' own dims are unrolled, apart from the columns of a right-hand side.
  bool factorise() {
    if (!can_unroll_matrices(flow_, term_)) return false;
    const int64_t batch = rank(shape(0)) - (term_.is(kPermutation) ? 1 : 2);
    const int64_t own = rank(output()) - (term_.is(kSolve) ? 1 : 0);
    for (size_t k = 0; k < term_.inputs.size(); ++k) {
      for (int64_t d = 0; d < rank(shape(k)); ++d) {
        const bool follows = d < batch || (term_.is(kSolve) && k == 1 && d == own);
        g_.inputs[k].push_back(follows ? d : kPicked);
      }
    }
    for (int64_t d = batch; d < own; ++d) g_.unrolled |= 1U << d;
    g_.weight = 1 + unrolled_matrix_cost(flow_, term_) / g_.points();
    return at_most({shape(0).back()}, limits_.dim);
  }

  // The points are those of the last operand, and each goes to its own place in the output.
  bool update() {
    const size_t last = term_.inputs.size() - 1;
    g_ = {shape(last)};
    g_.inputs.resize(term_.inputs.size());
    g_.inputs[0] = Ties(output().size(), kLookedUp);
    g_.output = g_.inputs[0];
    if (last == 2) {
      g_.output = aligned(output());
      g_.output[get<DimAttributes>().dim] = kLookedUp;
    }
    g_.ending = Geometry::Ending::kUpdate;
    g_.weight = 4;
    const bool adds = last == 2 ? term_.is(kScatterAdd) : get<StridedAttributes>().accumulate;
    // Adding in place would round a 16-bit sum after each term.
    const DType dtype = flow_.data[term_.outputs[0]].type.dtype;
    if (adds && (dtype == DType::kBool || is_narrow(dtype))) return false;
    // A write to a source keeps its prebuilt kernel, which can take it back.
    return !flow_.base_of(term_.inputs[0].datum).written &&
           hinted_count(g_.domain) <= kLargestGeneratedUpdate;
  }

  // The keys' batch comes first in the output.
  bool draw() {
    for (int64_t d = 0; d + 1 < rank(shape(0)); ++d) g_.inputs[0].push_back(d);
    g_.inputs[0].push_back(kPicked);
    g_.weight = kRandomWordCost;
    return true;
  }

  bool gather() {
    const int64_t dim = get<DimAttributes>().dim;
    const Shape length = {shape(0)[dim]};
    if (is_constant(1) && at_most(length, limits_.dim) && at_most({g_.domain[dim]}, limits_.dim)) {
      return unroll(dim) && pick(0, dim);
    }
    if (!is_in_memory(0) && at_most(length, limits_.table)) {
      g_.weight = 2 * length[0];
      return pick(0, dim);
    }
    g_.weight = 4;
    return pick(0, dim, kLookedUp);
  }

  bool scatter() {
    const int64_t dim = get<DimAttributes>().dim;
    const Shape comparisons = {output()[dim], shape(2)[dim]};
    if (identical(without_dim(output(), dim), without_dim(shape(2), dim)) &&
        at_most(comparisons, limits_.dim * (is_constant(1) ? 16 : 2)) &&
        at_most({comparisons[0]}, limits_.dim) && at_most({comparisons[1]}, limits_.dim)) {
      g_.weight = is_constant(1) ? 2 : 3 * bits_of(comparisons[1]);
      return unroll(dim) && pick(1, dim) && pick(2, dim);
    }
    if (!term_.is(kScatterAdd) || flow_.repeated_value(term_.inputs[0].datum) != 0) return update();
    g_.domain = shape(2);
    g_.output = aligned(output());
    g_.output[dim] = kLookedUp;
    g_.inputs[0] = Ties(output().size(), kUnit);
    g_.ending = Geometry::Ending::kAccumulation;
    g_.weight = 6;
    return flow_.data[term_.outputs[0]].type.dtype != DType::kBool;
  }

  bool write_view() {
    const Geometry blank = g_;
    if (write_short_view()) return true;
    g_ = blank;
    const Datum& base = flow_.base_of(term_.inputs[0].datum);
    const bool is_cheap = base.constant.defined() || !is_small_part(shape(1), shape(0));
    const std::optional<IndexMap> box =
        is_cheap && !base.written ? update_box(flow_, term_) : std::nullopt;
    if (!box) return update();
    g_.inputs[1] = Ties(shape(1).size(), kLookedUp);
    for (int64_t d = 0; d < rank(g_.domain); ++d) {
      const int from = (*box)[d].from;
      if (from != kNone && identical(shape(1)[from], g_.domain[d])) g_.inputs[1][from] = d;
    }
    g_.first_shifted = 1;
    g_.weight = 3;
    return true;
  }

  bool write_short_view() {
    const auto& view = get<StridedAttributes>();
    for (const SymInt step : joined(view.layout.strides, {view.layout.offset})) {
      if (step.is_symbolic()) return false;
    }
    g_.inputs[1] = Ties(shape(1).size(), kPicked);
    for (int64_t d = 0; d < view.batch_dims; ++d) g_.inputs[1][d] = d;
    for (int64_t d = view.batch_dims; d < rank(g_.domain); ++d) {
      if (!unroll(d)) return false;
    }
    return at_most(subshape(shape(1), view.batch_dims, rank(shape(1))), 16 * limits_.dim);
  }

  bool survey() {
    const Term& t = term_;
    if (t.primitive->family == Family::kElementwise) {
      g_.weight = arithmetic_cost(flow_, t);
      return g_.weight > 0;
    }
    if (t.is(kFull) || t.is(kIota) || t.is(kEye) || t.is(kCheckIndex)) return true;
    if (t.is(kSum) || t.is(kProd) || t.is(kAmax) || t.is(kAmin)) {
      return reduce(get<ReduceAttributes>().dims, get<ReduceAttributes>().keepdim, !t.is(kProd));
    }
    if (t.is(kArgmax) || t.is(kArgmin)) {
      g_.weight = 6;
      const int64_t dim = get<DimAttributes>().dim;
      return reduce({dim}, false, true) && (!at_most({g_.domain[dim]}, limits_.dim) || unroll(dim));
    }
    if (t.is(kCumsum) || t.is(kCumprod) || t.is(kRecurrence)) {
      const int64_t dim = get<ScanAttributes>().dim;
      return along(dim) && g_.domain[dim] <= std::min<int64_t>(limits_.dim, 64);
    }
    if (t.is(kFlip)) {
      const Dims& dims = get<DimsAttributes>().dims;
      return std::all_of(dims.begin(), dims.end(),
                         [&](int64_t dim) { return is_short(dim) ? along(dim) : shifted(dim); });
    }
    if (t.is(kUnslice)) {
      const auto& slice = get<SliceAttributes>();
      const bool fixed = !slice.start.is_symbolic() && !slice.step.is_symbolic();
      return fixed && is_short(slice.dim) ? along(slice.dim)
                                          : identical(slice.step, 1) && shifted(slice.dim);
    }
    if (t.is(kConcat)) {
      const int64_t dim = get<DimAttributes>().dim;
      return is_short(dim) ? along(dim) : shifted(dim);
    }
    if (t.is_matmul()) return multiply();
    if (is_matrix_routine(t)) return factorise();
    if (t.is(kRandomBits)) return draw();
    if (t.is(kGather)) return gather();
    if (t.is(kScatter) || t.is(kScatterAdd)) return scatter();
    return t.is(kStridedScatter) && write_view();
  }

  const Flow& flow_;
  const Term& term_;
  const UnrollLimits& limits_;
  const std::vector<bool>& in_memory_;
  Geometry g_;
};

}  // namespace

bool is_streamed_product(const Shape& output, SymInt inner) {
  const Shape sides = {output[output.size() - 2], output.back(), inner};
  const auto is_short = [](SymInt side) { return at_most({side}, kLongestStreamedSide); };
  return std::ranges::all_of(sides, is_short) &&
         (at_most(sides, kLargestStreamedInStack) ||
          at_most(subshape(output, 0, rank(output) - 2), 1));
}

const char* why_unfused(const Flow& flow, const Term& term) {
  const auto is_other = [&](int datum) {
    return datum != kNone && !is_generated(flow.data[datum].type.dtype);
  };
  if (term.primitive->run != nullptr) return "it runs code on the host";
  if (std::ranges::any_of(term.outputs, is_other) ||
      std::ranges::any_of(term.inputs, is_other, &Term::Input::datum))
    return "generated code does not compute in its dtype";
  if (term.is_matmul() || is_matrix_routine(term))
    return "the prebuilt kernel is faster on matrices of this size";
  if (term.primitive->updates) return "it updates many elements, or an argument, in place";
  switch (term.primitive->family) {
    case Family::kMovement:
      return "it joins many parts, or spreads them, along a long dim";
    case Family::kReduction:
    case Family::kScan:
      return "it runs along a long dim, in an order that a fused kernel does not have";
    default:
      return "it has no generated form";
  }
}

bool Geometry::looks_up(size_t input) const {
  return input >= inputs.size() ||
         (input < first_shifted && std::ranges::count(inputs[input], kLookedUp) != 0);
}

bool Geometry::is_indirect(size_t input) const { return input >= first_shifted || looks_up(input); }

bool is_generated(DType dtype) {
  return dtype == DType::kBool || dtype == DType::kInt32 || dtype == DType::kInt64 ||
         dtype == DType::kFloat16 || dtype == DType::kBFloat16 || dtype == DType::kFloat32 ||
         dtype == DType::kFloat64;
}

int Geometry::axis_of(int64_t dim) const {
  if (shared_loops) return dim == column_dim ? static_cast<int>(shared_loops->size()) - 1 : 0;
  return static_cast<int>(dim) - std::popcount(unrolled & ((1U << dim) - 1));
}

Shape Geometry::extents() const {
  if (shared_loops) return *shared_loops;
  Shape sizes;
  for (int64_t d = 0; d < rank(domain); ++d) {
    if (!is_unrolled(d)) sizes.push_back(domain[d]);
  }
  return sizes;
}

int Geometry::output_axes() const {
  return static_cast<int>(std::count_if(
      output.begin(), output.end(), [&](int64_t dim) { return dim >= 0 && !is_unrolled(dim); }));
}

int64_t Geometry::points() const {
  int64_t count = 1;
  for (int64_t d = 0; d < rank(domain); ++d) {
    // Far past any limit, the number no longer matters.
    if (is_unrolled(d)) count = std::min<int64_t>(count * domain[d], 1 << 24);
  }
  return count;
}

std::optional<Geometry> geometry_of(const Flow& flow, const Term& term, const UnrollLimits& limits,
                                    const std::vector<bool>& in_memory) {
  return Surveyor(flow, term, limits, in_memory).run();
}

}  // namespace lamina::internal::fusion
