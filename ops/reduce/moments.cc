#include "lamina/ops/reduce/moments.h"

#include <cmath>

#include "lamina/core/dense.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/support/range.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {
namespace {

Tensor plain_mean(const Tensor& x, const Dims& dims) {
  return reduce(kSum, x, dims, true) / reduced_count(x, dims);
}

// `x` has no derivative.
Tensor norm_of_constant(const Tensor& x, double ord, const Dims& dims, bool keepdim) {
  const ReduceAttributes over = {dims, keepdim};
  if (ord == 2 && can_look_at(x)) {
    const Tensor total = dispatch(kSum, {square(x)}, over);
    if (is_surely_moderate_square(total)) return sqrt(total);
  }
  const Tensor sizes = abs(x);
  const Tensor size = reduce(ord > 0 ? kAmax : kAmin, sizes, dims, true);
  // A higher power of a moderate number may be out of range.
  const Tensor unit = ord == 2 ? unit_for(size) : where(isfinite(size) & (size > 0), size, 1);
  const Tensor total = dispatch(kSum, {pow(ord == 2 ? x * (1 / unit) : sizes / unit, ord)}, over);
  return pow(total, 1 / ord) * reshaped(unit, total.shape());
}

}  // namespace

Tensor power_norm(const Tensor& x, double ord, const Dims& dims, bool keepdim) {
  if (can_look_at(x) && as_plain(x) != nullptr) return norm_of_constant(x, ord, dims, keepdim);
  return dispatch(kNorm, {x, norm_of_constant(dispatch(kDetach, {x}), ord, dims, keepdim)},
                  NormAttributes{ord, dims, keepdim});
}

// Two passes: the first mean is off by its rounding error, which at a large offset may exceed the
// deviations. The second mean measures that error.
Tensor deviations(const Tensor& x, const Dims& dims) {
  const Tensor constant = dispatch(kDetach, {x});
  Tensor pivot = plain_mean(constant, dims);
  if (!is_surely_finite(pivot)) {
    pivot = seldom(~isfinite(pivot), reduce(kAmax, constant, dims, true), pivot);
  }
  const Tensor near = x - pivot;
  return near - plain_mean(near, dims);
}

Moments::Moments(const Tensor& x, const Dims& dims, Kind kind, double eps) : eps(eps) {
  const Tensor constant = dispatch(kDetach, {x});
  Tensor pivot = kind == kCentred ? plain_mean(constant, dims) : Tensor();
  const auto compute = [&] {
    values = pivot.defined() ? x - pivot : x;
    if (unit.defined()) values = values * (1 / unit);
    if (pivot.defined()) {
      const Tensor error = plain_mean(values, dims);
      values = values - error;
      const Tensor rest = dispatch(kDetach, {error});
      mean = pivot + (unit.defined() ? rest * unit : rest);
    }
    mean_square = plain_mean(square(values), dims);
  };
  if (can_look_at(x)) {
    compute();
    const double most = largest_moderate(x.dtype()) * largest_moderate(x.dtype());
    if (is_surely_within(mean_square, eps * most >= 1 ? 0 : 1 / most, most)) return;
  }
  Tensor size;
  if (kind == kCentred) {
    const Tensor high = reduce(kAmax, constant, dims, true);
    size = high * 0.5 - reduce(kAmin, constant, dims, true) * 0.5;
    // The distance from the middle of the range to any element cannot overflow.
    pivot = where(isfinite(pivot) & (size <= largest_moderate(x.dtype())), pivot, high - size);
  } else {
    size = reduce(kAmax, abs(constant), dims, true);
  }
  unit = unit_for(eps > 0 ? maximum(size, std::sqrt(eps)) : size);
  compute();
}

Tensor Moments::inverse_root() const {
  return rsqrt(unit.defined() ? mean_square + eps / unit / unit : mean_square + eps);
}

}  // namespace lamina::internal
