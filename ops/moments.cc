#include "lamina/ops/moments.h"

#include <cmath>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/range.h"
#include "lamina/ops/rules.h"

namespace lamina::internal {
namespace {

Tensor reduced(const Primitive& primitive, const Tensor& x, const Dims& dims) {
  return dispatch(primitive, {x}, ReduceAttributes{dims, /*keepdim=*/true});
}

SymInt count_of(const Tensor& x, const Dims& dims) {
  SymInt count = 1;
  for (const int64_t dim : dims) count *= x.shape()[dim];
  return count;
}

Tensor plain_mean(const Tensor& x, const Dims& dims) {
  return reduced(kSum, x, dims) / count_of(x, dims);
}

}  // namespace

// The first mean is off by its rounding error, which at a large offset may exceed the deviations.
// The second is that error.
Tensor deviations(const Tensor& x, const Dims& dims) {
  const Tensor constant = dispatch(kDetach, {x});
  Tensor pivot = plain_mean(constant, dims);
  if (!is_surely_finite(pivot) && count_of(x, dims) != 0) {
    pivot = where(isfinite(pivot), pivot, reduced(kAmax, constant, dims));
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
  const bool is_empty = count_of(x, dims) == 0;
  if (is_empty || can_look_at(x)) {
    compute();
    const double most = largest_moderate(x.dtype()) * largest_moderate(x.dtype());
    if (is_empty || is_surely_within(mean_square, eps * most >= 1 ? 0 : 1 / most, most)) return;
  }
  Tensor size;
  if (kind == kCentred) {
    const Tensor high = reduced(kAmax, constant, dims);
    size = high * 0.5 - reduced(kAmin, constant, dims) * 0.5;
    // No element is further than the largest number from the middle of the range.
    pivot = where(isfinite(pivot) & (size <= largest_moderate(x.dtype())), pivot, high - size);
  } else {
    size = reduced(kAmax, abs(constant), dims);
  }
  unit = unit_for(eps > 0 ? maximum(size, std::sqrt(eps)) : size);
  compute();
}

Tensor Moments::inverse_root() const {
  return rsqrt(unit.defined() ? mean_square + eps / unit / unit : mean_square + eps);
}

}  // namespace lamina::internal
