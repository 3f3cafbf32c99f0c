// The relatives of the error function.
#include <cmath>
#include <numbers>

#include "lamina/ops/elementwise/family.h"
#include "lamina/ops/special.h"
#include "lamina/ops/special/support.h"
#include "lamina/ops/views.h"

namespace lamina {
namespace internal {
using namespace elementwise;
using std::numbers::inv_sqrtpi, std::numbers::sqrt2;

// (x, value) gives `value`, which is a constant, with the derivatives of erfinv at `x`.
LAMINA_PRIMITIVE(kErfinv) = record("erfinv", 2, formula<formulas::Second>(), kNowhere,
                                   tangent_rule([](Rule call) {
                                     return over(call, or_zeros(call.t(), call.x()),
                                                 2 * inv_sqrtpi * exp(-square(call.y())));
                                   }));

namespace {

// The y >= 0 at which erf is `e` and erfc is `c`. Only the smaller of the two has to be exact.
Tensor inverse_error_function(const Tensor& e, const Tensor& c) {
  using std::numbers::pi;
  // Both first guesses are within 0.2%. The one for the tail is Winitzki's.
  constexpr double kWinitzki = 0.147;
  const Tensor is_central = e < 0.5;
  const Tensor level = log(c * (2 - c));
  const Tensor shift = level * 0.5 + 2 / (pi * kWinitzki);
  Tensor y =
      where(is_central,
            special::polynomial(e * e, {1, pi / 12, 7 * pi * pi / 480}) * e / (2 * inv_sqrtpi),
            sqrt(sqrt(shift * shift - level / kWinitzki) - shift));
  // Newton's method: on erf, or in the tail on log(erfc), which is nearly a parabola.
  const Tensor log_c = log(c);
  for (int step = 0; step < 3; ++step) {
    const Tensor log_tail = log(maximum(erfc(y), std::numeric_limits<double>::denorm_min()));
    y = y + where(is_central, e - erf(y), log_tail - log_c) *
                exp(y * y + where(is_central, 0, log_tail)) / (2 * inv_sqrtpi);
  }
  return where(c == 0, special::kInfinity, y);
}

Tensor scaled_complement(const Tensor& x) {
  // The midpoint rule on ∫ exp(-t²) x / (x² + t²) dt / π, and the residue of its pole while that is
  // near. The derivatives of these terms do not cancel, as those of exp(x²) erfc(x) would.
  using std::numbers::pi;
  constexpr double kStep = 0.45;
  const Tensor inverse = 1 / x;
  Tensor total = where(x < pi / kStep, 2 * exp(x * x) * sigmoid(x * (-2 * pi / kStep)), 0);
  for (int k = 14; k >= 0; --k) {
    const double t = (k + 0.5) * kStep;
    total = total + 2 * kStep / pi * std::exp(-t * t) / (x + t * t * inverse);
  }
  return where(x < 0.75, exp(x * x) * erfc(x), total);
}

// The slope of kErfinv goes by exp(y²), which magnifies the rounding of `y` and of its square.
// This factor undoes that, where erfc(y) should be `c`.
Tensor slope_correction(const Tensor& y, const Tensor& c) {
  const Tensor head = floor(y * 0x1p20) * 0x1p-20;
  const Tensor lost = (head * head - y * y) + (y - head) * (y + head);
  return where(c > 1e-310, erfc(y) / c * (1 + lost), 1);
}

}  // namespace
}  // namespace internal

using namespace internal;
using special::in_float64;

Tensor erfinv(const Tensor& x) {
  return in_float64(x, [](const Tensor& v) {
    const Tensor e = abs(detach(v));
    return dispatch(kErfinv, {v, copysign(inverse_error_function(e, 1 - e), detach(v))});
  });
}

Tensor ndtri(const Tensor& p) {
  return in_float64(p, [](const Tensor& v) {
    const Tensor centred = 2 * v - 1;
    const Tensor c = 2 * minimum(detach(v), 1 - detach(v));
    const Tensor size = inverse_error_function(abs(detach(centred)), c);
    const Tensor corrected = centred * slope_correction(size, c);
    return dispatch(kErfinv, {corrected, copysign(size, detach(centred))}) * sqrt2;
  });
}

Tensor erfcx(const Tensor& x) { return in_float64(x, scaled_complement); }

Tensor ndtr(const Tensor& x) {
  const DType dtype = floating_dtype(x.dtype());
  return (erfc(x.to(compute_dtype(dtype)) * (-sqrt2 / 2)) * 0.5).to(dtype);
}

Tensor log_ndtr(const Tensor& x) {
  return in_float64(x, [](const Tensor& v) {
    const Tensor t = v * (sqrt2 / 2);
    return where(v < -1, log(scaled_complement(-t) * 0.5) - t * t, log1p(erfc(t) * -0.5));
  });
}

}  // namespace lamina
