// What the special functions share. They are composites in float64, whose approximations have
// enough terms to be differentiated as they stand.
#pragma once

#include <limits>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/support/promotion.h"

namespace lamina::internal::special {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Applies `f` in float64, and rounds the result once.
template <class F, class... Options>
Tensor in_float64(const Tensor& x, F f, Options... options) {
  return f(x.to(DType::kFloat64), options...).to(floating_dtype(x.dtype()));
}

// The constant term comes first, and there are at least two.
inline Tensor polynomial(const Tensor& x, absl::Span<const double> coefficients) {
  Tensor total = x * coefficients.back();
  for (size_t k = coefficients.size() - 2; k > 0; --k) total = (total + coefficients[k]) * x;
  return total + coefficients[0];
}

// The polynomial of `count` terms that starts with `first`. `ratio(k)` is coefficient k over the
// one before.
template <class Ratio>
Tensor power_series(const Tensor& x, double first, int count, Ratio ratio) {
  absl::InlinedVector<double, 40> coefficients = {first};
  for (int k = 1; k < count; ++k) coefficients.push_back(coefficients.back() * ratio(k));
  return polynomial(x, coefficients);
}

// These two take float64.

// log(xᵃ e⁻ˣ / Γ(a)), without the cancellation of its terms.
Tensor log_gamma_kernel(const Tensor& a, const Tensor& x);
// `log_x`, which has no derivative, with that of the logarithm of a fixed quantile of the gamma
// distribution of shape `a`.
Tensor as_log_gamma_quantile(const Tensor& a, const Tensor& log_x);

}  // namespace lamina::internal::special
