// The special functions against references in long double, which are computed another way.
#include <cmath>
#include <numbers>

#include "test/support/support.h"

namespace lamina::test {
namespace {

using In = const Tensor&;
using Long = long double;
constexpr DType kF64 = DType::kFloat64;
constexpr Long kPi = std::numbers::pi_v<Long>;

// Within `tolerance` of each value's own size, plus `floor`.
void expect_matches(In actual, In at, const std::function<Long(Long)>& exact, double tolerance,
                    double floor = 0) {
  const std::vector<double> points = at.to_vector<double>();
  const std::vector<double> values = actual.to_vector<double>();
  for (size_t i = 0; i < points.size(); ++i) {
    const auto expected = static_cast<double>(exact(points[i]));
    EXPECT_NEAR(values[i], expected, tolerance * std::abs(expected) + floor) << "at " << points[i];
  }
}

Tensor both_signs(In x) { return cat({x, -x}); }
Tensor powers_of_ten(double first, double last) {
  return pow(10, linspace(first, last, 150, kF64));
}
Tensor slope_of(const Function& f, In x) { return std::get<1>(jvp(f, x, ones_like(x))); }

TEST(Special, SincIsZeroAtTheIntegersAndSmoothAtZero) {
  const Tensor x = both_signs(linspace(0.01, 5.9, 200, kF64));
  expect_matches(
      sinc(x), x, [](Long v) { return std::sin(kPi * v) / (kPi * v); }, 2e-15, 1e-19);
  EXPECT_TRUE(close(sinc(f64({0, 1, -7, 1e300})), f64({1, 0, 0, 0}), 0));
  EXPECT_NEAR(hessian(sinc)(f64(0.0)).item<double>(), -kPi * kPi / 3, 1e-15);
}

TEST(Special, TheNormalFamilyKeepsItsDigitsInTheTails) {
  const Tensor x = linspace(-3, 100, 1000, kF64);
  expect_matches(
      erfcx(x), x, [](Long v) { return std::exp(v * v) * std::erfc(v); }, 2e-15);
  expect_matches(
      log_ndtr(-x), x, [](Long v) { return std::log(std::erfc(v / std::sqrt(2.0L)) / 2); }, 4e-15);
  EXPECT_TRUE(close(slope_of(erfcx, f64(1e9)) * 1e18, f64(-std::numbers::inv_sqrtpi), 1e-15));
  EXPECT_TRUE(close(erfcx(f64({INFINITY, -30, NAN})), f64({0, INFINITY, NAN})));
}

TEST(Special, TheLogitAndTheNormalDistributionKeepTheirSmallValues) {
  const Tensor p = cat({powers_of_ten(-300, -0.01), 0.5 + both_signs(powers_of_ten(-15, -0.4))});
  expect_matches(
      logit(p), p,
      [](Long v) { return v < 0.1 ? std::log(v / (1 - v)) : std::log1p((2 * v - 1) / (1 - v)); },
      1e-15);
  const Tensor x = linspace(-10, 3, 100, kF64);
  expect_matches(
      ndtr(x), x, [](Long v) { return std::erfc(-v / std::sqrt(2.0L)) / 2; }, 3e-14);
}

TEST(Special, TheInversesInvert) {
  // One step of Newton's method in long double gives the exact answer.
  const Tensor e = both_signs(cat({powers_of_ten(-300, -0.01), linspace(0.01, 0.999, 300, kF64)}));
  expect_matches(
      erfinv(e), e,
      [](Long v) {
        const Long y = erfinv(f64(static_cast<double>(v))).item<double>();
        return y + (v - std::erf(y)) * std::sqrt(kPi) / 2 * std::exp(y * y);
      },
      1e-15);
  const Tensor p = cat({powers_of_ten(-300, -0.5), linspace(0.01, 0.99, 300, kF64)});
  expect_matches(
      ndtri(p), p,
      [](Long v) {
        const Long y = ndtri(f64(static_cast<double>(v))).item<double>();
        return y +
               (v - std::erfc(-y / std::sqrt(2.0L)) / 2) * std::sqrt(2 * kPi) * std::exp(y * y / 2);
      },
      1e-15, 1e-18);
  EXPECT_TRUE(close(erfinv(f64({-1, 0, 1, 1.5})), f64({-INFINITY, 0, INFINITY, NAN})));
  EXPECT_TRUE(close(ndtri(f64({0, 0.5, 1, -0.1})), f64({-INFINITY, 0, INFINITY, NAN})));
  EXPECT_NEAR(ndtri(f64(5e-324)).item<double>(), -38.47, 0.02);
}

TEST(Special, BesselFunctionsAndTheirSlopesMatchTheLibraries) {
  const Tensor x = both_signs(cat({linspace(0.01, 45, 400, kF64), powers_of_ten(1, 6)}));
  expect_matches(bessel_j0(x), x, j0l, 0, 1e-15);
  expect_matches(bessel_j1(x), x, j1l, 0, 1e-15);
  expect_matches(
      slope_of(bessel_j0, x), x, [](Long v) { return -j1l(v); }, 0, 1e-15);
  EXPECT_DOUBLE_EQ(slope_of(bessel_j1, f64(0.0)).item<double>(), 0.5);

  const Tensor y = cat({linspace(0.01, 45, 200, kF64), powers_of_ten(-9, 2.85)});
  const auto order = [](Long n) { return [=](Long v) { return std::cyl_bessel_il(n, v); }; };
  expect_matches(i0(-y), y, order(0), 2e-15);
  expect_matches(-i1(-y), y, order(1), 2e-15);
  expect_matches(slope_of(i0, y), y, order(1), 4e-15);
  expect_matches(
      i0e(y), y, [&](Long v) { return order(0)(v) * std::exp(-v); }, 2e-15);
  expect_matches(
      i1e(y), y, [&](Long v) { return order(1)(v) * std::exp(-v); }, 2e-15);
}

// The power series, whose terms are all positive.
Long lower_gamma(Long a, Long x) {
  Long total = 0;
  for (Long term = 1, n = a + 1; term > 1e-22L * total; term *= x / n++) total += term;
  return total * std::exp(a * std::log(x) - x - std::lgamma(a + 1));
}

// Legendre's continued fraction, for x > a.
Long upper_gamma(Long a, Long x) {
  Long fraction = x;
  for (int k = 20000; k > 0; --k) fraction = x + (k - a) / (1 + k / fraction);
  return std::exp(a * std::log(x) - x - std::lgamma(a)) / fraction;
}

TEST(Special, IncompleteGammaIsAccurateInBothTails) {
  for (const double a : {1e-9, 0.004, 0.3, 1.0, 2.1, 9.9, 10.1, 85.0, 3000.0}) {
    const Tensor x = cat({linspace(0.02, 3, 40, kF64),
                          a * exp(linspace(-4, 2, 60, kF64) / std::sqrt(a + 1)), f64({40})});
    const auto is_above = [&](Long v) { return v > a && v > 0.01; };
    const double tolerance = 3e-14 * std::sqrt(a + 1);
    SCOPED_TRACE(a);
    const Tensor near = masked_select(x, x > a / 4);
    expect_matches(
        igamma(a, near), near,
        [&](Long v) { return is_above(v) ? 1 - upper_gamma(a, v) : lower_gamma(a, v); }, tolerance);
    const Tensor beyond = masked_select(x, x > std::max(a, 0.01));
    expect_matches(
        igammac(a, beyond), beyond, [&](Long v) { return upper_gamma(a, v); }, tolerance);
    EXPECT_TRUE(close(igamma(a, x) + igammac(a, x), ones_like(x), 4e-15));
  }
  EXPECT_TRUE(close(igamma(f64({0, 0, 2, 20, 2, INFINITY, -1}), f64({0, 1, 0, 0, INFINITY, 1, 1})),
                    f64({NAN, 1, 0, 0, 1, 0, NAN})));
}

// The hypergeometric series, whose terms are all positive.
Long beta_series(Long a, Long b, Long x) {
  Long total = 0;
  for (Long term = 1, n = 0; term > 1e-24L * total; ++n) {
    total += term;
    term *= x * (a + b + n) / (a + 1 + n);
  }
  return total * std::exp(a * std::log(x) + b * std::log1p(-x) + std::lgamma(a + b) -
                          std::lgamma(a + 1) - std::lgamma(b));
}

TEST(Special, IncompleteBetaIsAccurate) {
  const Tensor x = cat({linspace(0.001, 0.999, 60, kF64), f64({1e-9, 1e-5, 0.9999})});
  for (const double a : {0.01, 0.5, 1.0, 7.0, 300.0}) {
    for (const double b : {0.01, 0.5, 2.0, 40.0, 900.0}) {
      SCOPED_TRACE(testing::PrintToString(std::pair(a, b)));
      expect_matches(
          betainc(a, b, x), x, [&](Long v) { return beta_series(a, b, v); }, 1e-12, 1e-300);
    }
  }
  EXPECT_TRUE(close(betainc(2, f64({3, 3, 3, 0}), f64({0, 1, 1.5, 0.5})), f64({0, 1, NAN, NAN})));
  EXPECT_TRUE(close(betainc(1e9, 1e9, f64(0.5)), f64(0.5), 1e-10));
}

TEST(Special, IncompleteFunctionsHaveDerivativesByEveryArgument) {
  const Tensor a = f64({0.4, 1, 3, 3, 30});
  const Tensor x = f64({0.1, 1.7, 2.5, 3, 28});
  EXPECT_TRUE(derivatives_agree(
      [](const Tensors& v) {
        return Tensors{igamma(v[0], v[1]), igammac(v[0], v[1])};
      },
      {a, x}));
  EXPECT_TRUE(derivatives_agree([](const Tensors& v) { return Tensors{betainc(v[0], v[1], v[2])}; },
                                {a, x, f64({0.3, 0.9, 0.5, 0.5, 0.55})}));
  EXPECT_TRUE(close(slope_of([](In v) { return igamma(1, v); }, f64(0.0)), f64(1)));
}

}  // namespace
}  // namespace lamina::test
