// The special functions by their definitions. A series or a continued fraction is cut off far below
// the last digit of a double. It has the same length at neighbouring points, and so is smooth.
#include <cmath>

#include "lamina/lamina.h"
#include "test/accuracy/functions.h"

namespace lamina::test {
namespace {

using X = const Tensor&;
using R = const Precise&;
using P = const Point&;
using enum Judged::Domain;

Precise pi() { return Precise::of(mpfr_const_pi); }
Precise log1p_of(R x) { return Precise::of(mpfr_log1p, x); }

constexpr double kNegligible = 0x1p-220;

// 1 and the terms after it, where `ratio(k)` is term k over the one before.
template <class Ratio>
Precise series(Ratio ratio) {
  Precise total = 1;
  Precise term = 1;
  for (double k = 1; k < 5 || size_of(term) > total * kNegligible; ++k) {
    term = term * ratio(k);
    total = total + term;
  }
  return total;
}

// first + a₁ / (b₁ + a₂ / (b₂ + ...)) by Lentz's method, where `terms(k)` is {aₖ, bₖ}.
template <class Terms>
Precise continued_fraction(R first, Terms terms) {
  Precise value = first;
  Precise upper = first;
  Precise lower = 0;
  for (int k = 1, settled = 0; settled < 8; ++k) {
    const auto [a, b] = terms(k);
    upper = b + a / upper;
    lower = 1 / (b + a * lower);
    const Precise change = upper * lower;
    value = value * change;
    settled = size_of(change - 1) > kNegligible ? 0 : settled + 1;
  }
  return value;
}

// ---- The normal distribution.

Precise scaled_erfc(R x) {
  if (x < 14) return exp_of(x * x) * (x < -14 ? 2 : Precise::of(mpfr_erfc, x));
  return series([&](double k) { return (0.5 - k) / (x * x); }) / (x * root_of(pi()));
}

Precise log_normal_distribution(R x) {
  const Precise t = x / root_of(2);
  if (x < 0) return log_of(scaled_erfc(-t) / 2) - t * t;
  return log1p_of(scaled_erfc(t) * exp_of(-t * t) / -2);
}

// The y at which erfc is `c`, for `c` up to 1: bisection in long double, then Newton's method.
Precise inverse_erfc(R c) {
  const long double target = log_of(c).rounded();
  long double start = 0;
  for (long double step = 16; step > 1e-18; step /= 2)
    start += std::log(std::erfc(start + step)) > target ? step : 0;
  Precise y = static_cast<double>(start);
  for (int step = 0; step < 3; ++step)
    y = y + (scaled_erfc(y) - c * exp_of(y * y)) * root_of(pi()) / 2;
  return y;
}

Precise inverse_erf(R x) { return x < 0 ? -inverse_erfc(1 + x) : inverse_erfc(1 - x); }

// ---- Bessel functions.

template <int kOrder, bool kScaled>
Precise modified_bessel(R x) {
  const Precise size = size_of(x);
  if (size < 100) {
    const Precise sum = series([&](double k) { return x * x / (4 * k * (k + kOrder)); });
    return sum * (kOrder == 0 ? 1 : x / 2) * (kScaled ? exp_of(-size) : 1);
  }
  const Precise sum =
      series([&](double k) { return ((2 * k - 1) * (2 * k - 1) - 4 * kOrder) / (8 * k * size); });
  return sum / root_of(2 * pi() * size) * (kOrder == 0 ? 1 : x / size) *
         (kScaled ? 1 : exp_of(size));
}

// ---- The incomplete functions.

// By Stirling's series, from beyond 200. MPFR's own would compute all of the many bits.
Precise log_gamma(Precise a) {
  Precise product = 1;
  for (int k = static_cast<int>(a.rounded()); k < 200; ++k, a = a + 1) product = product * a;
  const Precise inverse = 1 / (a * a);
  Precise sum = 0;
  for (const auto& [above, below] :
       {std::pair(1, 156), {-691, 360360}, {1, 1188}, {-1, 1680}, {1, 1260}, {-1, 360}, {1, 12}}) {
    sum = sum * inverse + Precise(above) / below;
  }
  return (a - 0.5) * log_of(a) - a + sum / a + log_of(root_of(2 * pi()) / product);
}

Precise incomplete_gamma(R a, R x, bool upper) {
  const Precise kernel = exp_of(a * log_of(x) - x - log_gamma(a));
  if (x < a + 4) {
    const Precise below = kernel / a * series([&](double k) { return x / (a + k); });
    return upper ? 1 - below : below;
  }
  const Precise above = kernel / continued_fraction(x + 1 - a, [&](int k) {
                          return std::pair(k * (a - k), x + (2 * k + 1) - a);
                        });
  return upper ? above : 1 - above;
}

// For an `x` that is not far above the mean.
Precise beta_tail(R a, R b, R x) {
  const Precise kernel =
      exp_of(a * log_of(x) + b * log1p_of(-x) + log_gamma(a + b) - log_gamma(a) - log_gamma(b));
  return kernel / a / continued_fraction(1, [&](int k) {
           const int m = k / 2;
           const Precise above = k % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m);
           return std::pair(above * x / ((a + (k - 1)) * (a + k)), Precise(1));
         });
}

Precise incomplete_beta(R a, R b, R x) {
  return x * (a + b + 2) < a + 1 ? beta_tail(a, b, x) : 1 - beta_tail(b, a, 1 - x);
}

Judged unary(const char* name, Judged::Domain domain, Tensor (*f)(X), Precise (*exact)(R)) {
  return {name, 1, domain, [=](X x) { return f(x[0]); }, [=](P x) { return exact(x[0]); }};
}

}  // namespace

// clang-format off
std::vector<Judged> special_functions() {
  return {
      unary("sinc", kReal, sinc, [](R x) { return Precise::of(mpfr_sin, pi() * x) / (pi() * x); }),
      unary("logit", kProbability, logit, [](R x) { return log_of(x / (1 - x)); }),
      unary("erfinv", kUnit, erfinv, inverse_erf),
      unary("erfcx", kReal, erfcx, scaled_erfc),
      unary("ndtr", kReal, ndtr, [](R x) { return exp_of(log_normal_distribution(x)); }),
      unary("log_ndtr", kReal, log_ndtr, log_normal_distribution),
      unary("ndtri", kProbability, ndtri, [](R p) { return root_of(2) * inverse_erf(2 * p - 1); }),
      unary("bessel_j0", kReal, bessel_j0, [](R x) { return Precise::of(mpfr_j0, x); }),
      unary("bessel_j1", kReal, bessel_j1, [](R x) { return Precise::of(mpfr_j1, x); }),
      unary("i0", kReal, i0, modified_bessel<0, false>),
      unary("i1", kReal, i1, modified_bessel<1, false>),
      unary("i0e", kReal, i0e, modified_bessel<0, true>),
      unary("i1e", kReal, i1e, modified_bessel<1, true>),
      {"xlog1py", 2, kAboveMinusOne, [](X x) { return xlog1py(x[0], x[1]); }, [](P x) { return x[0] * log1p_of(x[1]); }},
      {"igamma", 2, kGamma, [](X x) { return igamma(x[0], x[1]); }, [](P x) { return incomplete_gamma(x[0], x[1], false); }},
      {"igammac", 2, kGamma, [](X x) { return igammac(x[0], x[1]); }, [](P x) { return incomplete_gamma(x[0], x[1], true); }},
      {"betainc", 3, kBeta, [](X x) { return betainc(x[0], x[1], x[2]); }, [](P x) { return incomplete_beta(x[0], x[1], x[2]); }},
  };
}
// clang-format on

}  // namespace lamina::test
