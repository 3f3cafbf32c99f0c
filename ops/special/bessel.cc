// Bessel functions of orders 0 and 1.
#include <cmath>
#include <numbers>

#include "lamina/ops/special.h"
#include "lamina/ops/special/support.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;
using special::in_float64;

namespace {

// From this size on, Hankel's asymptotic series has all the digits.
constexpr double kLarge = 20;

// In that series for the modified function, coefficient k over the one before.
double hankel_ratio(double order, double k) {
  return ((2 * k - 1) * (2 * k - 1) - 4 * order * order) / (8 * k);
}

Tensor first_kind(const Tensor& x, int order) {
  // Bessel's integral by the midpoint rule, whose error is of the size of J at order 4 * kPoints.
  constexpr int kPoints = 14;
  Tensor near;
  for (int k = 0; k < kPoints; ++k) {
    const double sine = std::sin(std::numbers::pi / 2 * (k + 0.5) / kPoints);
    near = add_tangents(near, order == 0 ? cos(x * sine) : sin(x * sine) * sine);
  }
  const Tensor size = abs(x);
  const Tensor inverse = 1 / size;
  const auto every_other_term = [&](double first, int shift) {
    return special::power_series(inverse * inverse, first, 14, [&](double k) {
      return -hankel_ratio(order, 2 * k + shift - 1) * hankel_ratio(order, 2 * k + shift);
    });
  };
  const Tensor p = every_other_term(1, 0);
  const Tensor q = every_other_term(-hankel_ratio(order, 1), 1) * inverse;
  const Tensor plus = p + q;
  const Tensor minus = p - q;
  const Tensor cosine = cos(size);
  const Tensor sine = sin(size);
  const Tensor wave =
      order == 0 ? plus * cosine + minus * sine : (plus * sine - minus * cosine) * sign(x);
  return where(size < kLarge, near / kPoints, wave * rsqrt(size) * std::numbers::inv_sqrtpi);
}

// The modified function over x to the power of its order.
Tensor modified_series(const Tensor& x, int order, int terms) {
  return special::power_series(x * x, order == 0 ? 1 : 0.5, terms,
                               [&](double k) { return 1 / (4 * k * (k + order)); });
}

// The modified function times exp(-size), for a large size.
Tensor modified_tail(const Tensor& size, int order) {
  return special::power_series(1 / size, std::numbers::inv_sqrtpi / std::numbers::sqrt2, 28,
                               [&](double k) { return hankel_ratio(order, k); }) *
         rsqrt(size);
}

Tensor modified(const Tensor& x, int order) {
  const Tensor size = abs(x);
  const Tensor near = modified_series(x, order, 38);
  // exp(size) overflows before the result does.
  const Tensor root = exp(size * 0.5);
  const Tensor far = modified_tail(size, order) * root * root;
  return where(size < kLarge, order == 0 ? near : near * x, order == 0 ? far : far * sign(x));
}

Tensor scaled_modified(const Tensor& x, int order) {
  const Tensor size = abs(x);
  const Tensor near = modified_series(x, order, 13) * exp(-size);
  // Beyond that the derivatives of the two factors would cancel. Those of the integral of
  // exp(size (cos θ - 1)) cos(order θ) do not.
  constexpr int kPoints = 27;
  Tensor middle;
  for (int k = kPoints - 1; k >= 0; --k) {
    const double angle = std::numbers::pi * (k + 0.5) / kPoints;
    const Tensor term = exp(size * (-2 * std::pow(std::sin(angle / 2), 2)));
    middle = add_tangents(middle, order == 0 ? term : term * std::cos(angle));
  }
  const Tensor far = where(size < 26, middle / kPoints, modified_tail(size, order));
  return where(size < 1, order == 0 ? near : near * x, order == 0 ? far : far * sign(x));
}

}  // namespace

Tensor bessel_j0(const Tensor& x) { return in_float64(x, first_kind, 0); }
Tensor bessel_j1(const Tensor& x) { return in_float64(x, first_kind, 1); }
Tensor i0(const Tensor& x) { return in_float64(x, modified, 0); }
Tensor i1(const Tensor& x) { return in_float64(x, modified, 1); }
Tensor i0e(const Tensor& x) { return in_float64(x, scaled_modified, 0); }
Tensor i1e(const Tensor& x) { return in_float64(x, scaled_modified, 1); }

}  // namespace lamina
