#include "lamina/compiler/fusion/geometry.h"

#include "lamina/compiler/fusion/arithmetic.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

constexpr int64_t kHighestRank = 16;
constexpr int64_t kLongestOfNumbers = 256;
constexpr size_t kMostShiftedParts = 4;
// In multiplications: a product up to this size is fused even with a longer inner dim.
constexpr int64_t kSmallProduct = 512;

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

  static bool at_most(const Shape& sizes, int64_t limit) {
    return fixed_count(sizes).value_or(INT64_MAX) <= limit;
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

  // Each operand is read from memory for its own range of a long dim.
  bool shifted(int64_t dim) {
    for (size_t k = 0; k < term_.inputs.size(); ++k) pick(k, dim, kLookedUp);
    g_.weight = 5 * std::ssize(term_.inputs);
    return term_.inputs.size() <= kMostShiftedParts &&
           flow_.data[term_.outputs[0]].type.dtype != DType::kBool;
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
    if (!at_most(reduced, limits_.reduction)) return may_loop;
    for (const int64_t d : dims) g_.unrolled |= 1U << d;
    return true;
  }

  bool multiply() {
    const int64_t last = rank(g_.domain) - 1;
    const SymInt inner = shape(0)[last];
    if (!pick(0, last) || !pick(1, last - 1)) return false;
    g_.weight = inner;
    const Shape work = {g_.domain[last - 1], g_.domain[last], inner};
    return inner <= std::max(kLongestFusedProduct, limits_.reduction) ||
           at_most(work, kSmallProduct);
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
    g_.domain = shape(2);
    g_.output = aligned(output());
    g_.output[dim] = kLookedUp;
    g_.inputs[0] = Ties(output().size(), kUnit);
    g_.ending = Geometry::Ending::kAccumulation;
    g_.weight = 6;
    return term_.is(kScatterAdd) && flow_.repeated_value(term_.inputs[0].datum) == 0 &&
           flow_.data[term_.outputs[0]].type.dtype != DType::kBool;
  }

  bool write_view() {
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
      return std::all_of(dims.begin(), dims.end(), [&](int64_t dim) { return along(dim); });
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

bool is_generated(DType dtype) {
  return dtype == DType::kBool || dtype == DType::kInt32 || dtype == DType::kInt64 ||
         dtype == DType::kFloat32 || dtype == DType::kFloat64;
}

int Geometry::axis_of(int64_t dim) const {
  return static_cast<int>(dim) - std::popcount(unrolled & ((1U << dim) - 1));
}

Shape Geometry::extents() const {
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
