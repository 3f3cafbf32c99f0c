// The incomplete gamma and beta functions.
//
// The usual series and continued fractions need more terms as the parameters grow, and a composite
// cannot loop on its data. So each function integrates the smaller tail of its distribution with a
// fixed Gauss-Legendre rule, in a variable in which the integrand falls from 1 and is log-concave.
// The cost is then the same everywhere, and derivatives by the parameters need no rule.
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

// The error of Stirling's formula for lgamma(a).
Tensor stirling_error(X a) {
  const Tensor series =
      polynomial(1 / (a * a), {1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188,
                               -691.0 / 360360, 1.0 / 156, -3617.0 / 122400});
  return where(a < 10, lgamma(a) - (a - 0.5) * log(a) + a - std::log(2 * std::numbers::pi) / 2,
               series / a);
}

// a log(x / a) - (x - a), given the difference and log(x).
Tensor deviance(X a, X difference, X log_x) {
  return a * where(abs(difference) < 0.5 * a, log1p(difference / a), log_x - log(a)) - difference;
}

// ---- The gamma distribution.

constexpr int kSeriesTerms = 28;

// Near zero the integrand has two scales, and the power series is short.
Tensor suits_series(X a, X x) { return (a < 10) & (x < clamp(a, 0.25, 2)); }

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

Tensor lower_series(X a, X x) {
  Tensor total = 1 + x / (a + kSeriesTerms);
  for (int n = kSeriesTerms - 1; n > 0; --n) total = 1 + total * x / (a + n);
  return pow(x, a) * exp(-x - lgamma(a + 1)) * total;
}

// For x up to 1/4. With a small `a`, 1 less the lower function would cancel.
Tensor upper_series(X a, X x) {
  // The coefficients are -γ and (-1)ᵏ ζ(k) / k.
  const Tensor near =
      polynomial(a, {0, -std::numbers::egamma, 0.8224670334241132, -0.40068563438653143,
                     0.27058080842778454, -0.20738555102867398, 0.1695571769974082,
                     -0.1440498967688461, 0.12550966952474304, -0.11133426586956469});
  const Tensor exponent = a * log(x) - where(a < 0.01, near, lgamma(a + 1));
  constexpr int kTerms = 14;
  Tensor total = -x / (kTerms * (a + kTerms));
  for (int n = kTerms - 1; n > 0; --n) total = (total + 1 / (a + n)) * x / -n;
  return -expm1(exponent) - exp(exponent) * a * total;
}

Tensor incomplete_gamma(X a, X x, bool upper) {
  const GammaTail tail(a, x);
  const Tensor kernel =
      where(a < 1, a * exp(a * log(x) - x - lgamma(a + 1)), exp(special::log_gamma_kernel(a, x)));
  const Tensor mass = kernel * integral(tail.end, [&](X t) { return tail.integrand(t); });
  Tensor near = lower_series(a, x);
  if (upper) near = where((x < 0.25) & (x > 0) & (a < 1), upper_series(a, x), 1 - near);
  const Tensor value =
      where(suits_series(a, x), near, where(tail.is_upper == upper, mass, 1 - mass));
  const Tensor has_none = (a == kInfinity) | ((x == 0) & (a >= 10));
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
      exp(deviance(a, excess, log_x + log(n)) + deviance(b, -excess, log_rest + log(n)) +
          stirling_error(n) - stirling_error(a) - stirling_error(b)) *
      sqrt(a / n * b / (2 * std::numbers::pi));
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

Tensor incomplete_beta(X a, X b, X x) {
  const Tensor rest = 1 - x;
  const Tensor excess = x * b - rest * a;
  const Tensor above = excess > 0;
  const Tensor mass = beta_tail(where(above, b, a), where(above, a, b), where(above, rest, x),
                                where(above, x, rest), where(above, -excess, excess));
  return where((a > 0) & (b > 0) & (x >= 0) & (x <= 1), where(above, 1 - mass, mass), kNaN);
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
  return deviance(a, x - a, log(x)) + 0.5 * log(a / (2 * std::numbers::pi)) - stirling_error(a);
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
