// The incomplete gamma and beta functions.
//
// The usual series and continued fractions need more terms as the parameters grow, and a composite
// cannot loop on its data. So each function integrates the smaller tail of its distribution with a
// fixed Gauss-Legendre rule, in a variable in which the integrand falls from 1 and is log-concave.
// Power series serve near the ends of the support. The cost is then the same everywhere, and
// derivatives by the parameters need no rule.
#include <array>
#include <cmath>
#include <numbers>

#include "lamina/core/base/fork.h"
#include "lamina/ops/elementwise/family.h"
#include "lamina/ops/special.h"
#include "lamina/ops/special/support.h"
#include "lamina/ops/views.h"

namespace lamina {
namespace internal {
using namespace elementwise;
using special::kInfinity, special::kNaN, special::polynomial;

namespace {

// ---- Quadrature.

constexpr int kNodes = 40;
// An integral ends where its integrand is exp(-kDecay).
constexpr double kDecay = 42;

struct Node {
  double position;
  double weight;
};

// On [0, 1].
std::array<Node, kNodes> gauss_legendre() {
  std::array<Node, kNodes> nodes = {};
  for (int i = 0; i < kNodes; ++i) {
    long double x = std::cos(std::numbers::pi * (i + 0.75) / (kNodes + 0.5));
    long double slope = 0;
    for (int step = 0; step < 6; ++step) {
      long double before = 0;
      long double value = 1;
      for (int k = 1; k <= kNodes; ++k)
        before = std::exchange(value, ((2 * k - 1) * x * value - (k - 1) * before) / k);
      slope = kNodes * (x * value - before) / (x * x - 1);
      x -= value / slope;
    }
    nodes[i] = {static_cast<double>((1 + x) / 2),
                static_cast<double>(1 / ((1 - x * x) * slope * slope))};
  }
  return nodes;
}

// The integral of `f` between 0 and `end`, which is a constant of either sign.
Tensor integral(X end, absl::FunctionRef<Tensor(X)> f) {
  Tensor total;
  for (const auto& [position, weight] : lasting([] { return gauss_legendre(); }))
    total = add_tangents(total, f(end * position) * weight);
  return total * abs(end);
}

// ---- Densities.

// Of 1/a, 1/a³, ... in the error of Stirling's formula. They give all digits from a = 10 on.
constexpr double kStirling[] = {1.0 / 12,   -1.0 / 360,      1.0 / 1260, -1.0 / 1680,
                                1.0 / 1188, -691.0 / 360360, 1.0 / 156,  -3617.0 / 122400};

// lgamma(1 + a), with the digits of a small `a` that the sum rounds away.
Tensor log_factorial(X a) {
  const Tensor sum = 1 + a;
  return lgamma(sum) - detach(where(a < 1, a - (sum - 1), 0)) * std::numbers::egamma;
}

// aᵃ e⁻ᵃ / Γ(a).
Tensor peak_of_kernel(X a) {
  const Tensor error = polynomial(1 / (a * a), kStirling) / a;
  return where(a < 10, a * exp(a * log(a) - a - log_factorial(a)),
               sqrt(a / (2 * std::numbers::pi)) * exp(-error));
}

// Below this, a power from the tenth on underflows, and so do its first derivatives.
constexpr double kVanishing = 1e-100;

// a log(x / a) - (x - a), given the difference and log(x).
Tensor deviance(X a, X difference, X log_x) {
  // Near x = a, the two terms would cancel, and so would their slopes.
  const Tensor v = difference / (2 * a + difference);
  const Tensor square = v * v;
  const Tensor tail = special::power_series(square, 2.0 / 3, 11,
                                            [](double k) { return (2 * k + 1) / (2 * k + 3); });
  const Tensor logarithm = where(abs(difference) < 0.5 * a, log1p(difference / a), log_x - log(a));
  return where(abs(v) < 0.15, (a * square * tail - difference) * v, a * logarithm - difference);
}

// ---- The gamma distribution.

constexpr int kSeriesTerms = 44;

// Near zero the integrand has two scales, and the power series is short.
Tensor suits_series(X a, X x) { return (a < 10) & (x < clamp_min(a, 0.25)); }

// The tail that `x` cuts off on the side away from the mean, with x eᵗ in the place of x.
struct GammaTail {
  GammaTail(X a, X x) : a(a), x(x), is_upper(x >= a) {
    const Tensor ratio = kDecay / detach(x);
    const Tensor reach = ratio + sqrt(2 * ratio);
    const Tensor linear = kDecay / abs(detach(x - a));
    end = where(is_upper, minimum(log1p(reach), linear), -minimum(reach, linear));
  }

  Tensor integrand(X t) const { return exp(a * t - x * expm1(t)); }

  const Tensor a;
  const Tensor x;
  const Tensor is_upper;
  Tensor end;
};

// The lower function over xᵃ e⁻ˣ / Γ(a + 1).
Tensor lower_series(X a, X x) {
  Tensor total = 1 + x / (a + kSeriesTerms);
  for (int n = kSeriesTerms - 1; n > 0; --n) total = 1 + total * x / (a + n);
  return total;
}

// For x up to 1/4. With a small `a` the lower function is nearly 1, so 1 less that series would
// cancel, and so would its derivatives.
Tensor alternating_series(X a, X x, bool upper) {
  constexpr int kTerms = 14;
  Tensor total = -x / (kTerms * (a + kTerms));
  for (int n = kTerms - 1; n > 0; --n) total = (total + 1 / (a + n)) * x / -n;
  const Tensor divisor = log_factorial(a);
  Tensor below = pow(x, a) * exp(-divisor) * (1 + a * total);
  if (!upper) return below;
  return where(below < 0.5, 1 - below, -expm1(a * log(x) - divisor + log1p(a * total)));
}

Tensor incomplete_gamma(X a, X x, bool upper) {
  const GammaTail tail(a, x);
  const Tensor plain = pow(x, a) * exp(-x - lgamma(a + 1));
  const Tensor kernel =
      where(a < 1, a * plain, exp(deviance(a, x - a, log(x))) * peak_of_kernel(a));
  const Tensor mass = kernel * integral(tail.end, [&](X t) { return tail.integrand(t); });
  const Tensor series = where(x < 1, plain, kernel / a) * lower_series(a, x);
  const Tensor near = where((x < 0.25) & (x > 0) & (a < 1), alternating_series(a, x, upper),
                            upper ? 1 - series : series);
  const Tensor value =
      where(suits_series(a, x), near, where(tail.is_upper == upper, mass, 1 - mass));
  const Tensor has_none = (a == kInfinity) | ((x < kVanishing) & (a >= 10));
  const Tensor is_defined = (a >= 0) & (x >= 0) & ~((a == x) & ((a == 0) | (a == kInfinity)));
  return where(is_defined, where(x == kInfinity, !upper, where(has_none, upper, value)), kNaN);
}

// The derivative of log(x) by `a`, where igamma(a, x) stays as it is.
Tensor slope_of_log_quantile(X a, X log_x) {
  const Tensor x = exp(log_x);
  const Tensor offset = log_x - digamma(a);
  Tensor term = 1 / a;
  Tensor factor = term - offset;
  Tensor series = term * factor;
  for (int n = 1; n <= kSeriesTerms; ++n) {
    const Tensor inverse = 1 / (a + n);
    term = term * x * inverse;
    factor = factor + inverse;
    series = series + term * factor;
  }
  const GammaTail tail(a, x);
  const Tensor moment = integral(tail.end, [&](X t) { return (offset + t) * tail.integrand(t); });
  return where(suits_series(a, x), series, where(tail.is_upper, moment, -moment));
}

// ---- The beta distribution.

// The mass below `x`, which is not above the mean. `rest` is 1 - x, and `excess` is (a + b) x - a.
Tensor beta_tail(X a, X b, X x, X rest, X excess) {
  const Tensor n = a + b;
  const Tensor is_low = x < 0.5;
  const Tensor log_x = where(is_low, log(x), log1p(-rest));
  const Tensor log_rest = where(is_low, log1p(-x), log(rest));
  // xᵃ (1 - x)ᵇ / B(a, b).
  Tensor kernel =
      exp(deviance(a, excess, log_x + log(n)) + deviance(b, -excess, log_rest + log(n))) *
      (peak_of_kernel(a) / peak_of_kernel(n)) * peak_of_kernel(b);
  // Each step of a recurrence raises `a`, which shortens the tail.
  constexpr int kSteps = 4;
  Tensor total;
  for (int k = 0; k < kSteps; ++k) {
    total = add_tangents(total, kernel / (a + k));
    kernel = kernel * x * (n + k) / (a + k);
  }
  // The variable is the change in the logit of whichever of x and 1 - x is the smaller.
  const Tensor power = where(is_low, a + kSteps, b);
  const Tensor smaller = where(is_low, x, rest);
  const Tensor both = n + kSteps;
  const auto exponent = [&](X t) { return power * t - both * log1p(smaller * expm1(t)); };
  Tensor end = detach((kDecay - both * log_rest) / (a + kSteps));
  end = where(is_low, -end, end);
  for (int halving = 0; halving < 8; ++halving) {
    const Tensor shorter = end * std::exp2(-std::ldexp(32, -halving));
    end = where(exponent(shorter) < -kDecay, shorter, end);
  }
  return total + kernel * integral(end, [&](X t) { return exp(exponent(t)); });
}

// The mass below `x`, or with `upper`, above it, for x up to 1/2 and 1/b. Whatever depends on `b`
// or `x` has `a` as a factor, so nothing cancels where `a` is small.
Tensor beta_series(X a, X b, X x, X upper) {
  constexpr int kTerms = 60;
  Tensor total = 1 / (a + kTerms);
  for (int n = kTerms; n > 1; --n) total = total * ((n - b) * x) / n + 1 / (a + (n - 1));
  total = total * (1 - b) * x * a;
  // Γ(b + a) / Γ(b) is raised by recurrence to where Stirling's series holds.
  constexpr int kShift = 10;
  Tensor growth = a / (b + 1);
  for (int k = 2; k < kShift; ++k) growth = growth + (growth + 1) * (a / (b + k));
  const Tensor start = b + kShift;
  const Tensor rise = log1p(a / start);
  Tensor error;
  for (int k = std::ssize(kStirling) - 1; k >= 0; --k) {
    const Tensor term = expm1(rise * -(2 * k + 1)) * kStirling[k];
    error = error.defined() ? error / (start * start) + term : term;
  }
  const Tensor unit = detach(start + a);
  const Tensor exponent = (start - 0.5) * rise + a * (log((start + a) / unit) - 1) + error / start -
                          log1p(growth) - log_factorial(a) + log1p(total);
  const Tensor share = where(a < b, 1 / (1 + a / b), b / (a + b));
  const Tensor below = pow(x * unit, a) * exp(exponent) * share;
  const Tensor logarithm = a * log(x * unit) + exponent - log1p(a / b);
  return where(upper, where(below < 0.5, 1 - below, -expm1(logarithm)), below);
}

Tensor incomplete_beta(X a, X b, X x) {
  const Tensor rest = 1 - x;
  const Tensor excess = x * b - rest * a;
  const Tensor above = excess > 0;
  const Tensor mass = beta_tail(where(above, b, a), where(above, a, b), where(above, rest, x),
                                where(above, x, rest), where(above, -excess, excess));
  // From the nearer end of the interval.
  const Tensor is_high = x > 0.5;
  const Tensor own = where(is_high, b, a);
  const Tensor other = where(is_high, a, b);
  const Tensor distance = where(is_high, rest, x);
  const Tensor value =
      where((own < 10) & (other * distance < 1), beta_series(own, other, distance, is_high),
            where(above, 1 - mass, mass));
  const Tensor has_none = (x < kVanishing) & (a >= 10) & (b * x < 1e-50);
  return where((a > 0) & (b > 0) & (x >= 0) & (x <= 1), where(has_none, 0, value), kNaN);
}

// Applies `f` to the operands as float64 tensors, and rounds once.
template <class F, class... Each>
Tensor on_doubles(const char* op, F f, const Each&... operands) {
  broadcast_shape(op, {operands...});
  const Device device = device_of({operands...});
  // The braces fix the order in which a trace sees the conversions.
  const std::array doubles = {as_tensor(operands, DType::kFloat64, device)...};
  return std::apply(f, doubles).to(floating_dtype(promoted_dtype({operands...})));
}

}  // namespace

// (a, value) gives `value`: see as_log_gamma_quantile.
LAMINA_PRIMITIVE(kLogGammaQuantile) = record("log_gamma_quantile", 2, formula<formulas::Second>(),
                                             kNowhere, tangent_rule([](Rule call) {
                                               return times_slope(
                                                   or_zeros(call.t(), call.x()),
                                                   slope_of_log_quantile(call.x(), call.y()),
                                                   call.is_steep(0));
                                             }));

Tensor special::log_gamma_kernel(X a, X x) {
  return deviance(a, x - a, log(x)) + log(peak_of_kernel(a));
}

Tensor special::as_log_gamma_quantile(X a, X log_x) {
  return dispatch(kLogGammaQuantile, {a, log_x});
}

}  // namespace internal

using namespace internal;

Tensor igamma(const Operand& a, const Operand& x) {
  return on_doubles(
      "igamma", [](X p, X q) { return incomplete_gamma(p, q, /*upper=*/false); }, a, x);
}

Tensor igammac(const Operand& a, const Operand& x) {
  return on_doubles(
      "igammac", [](X p, X q) { return incomplete_gamma(p, q, /*upper=*/true); }, a, x);
}

Tensor betainc(const Operand& a, const Operand& b, const Operand& x) {
  return on_doubles("betainc", incomplete_beta, a, b, x);
}

}  // namespace lamina
