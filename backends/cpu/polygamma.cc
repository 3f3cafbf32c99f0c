#include "lamina/backends/cpu/polygamma.h"

#include <cmath>
#include <limits>
#include <numbers>

namespace lamina::internal::cpu {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// B(2), B(4), ...
constexpr double kBernoulli[] = {1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,    5.0 / 66,
                                 -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798};

// From here on, the asymptotic series are good to the last bit.
constexpr double kAsymptotic = 12;

double digamma(double x) {
  if (x == 0) return std::copysign(kInfinity, -x);
  if (x < 0) {
    if (x == std::floor(x)) return kNan;
    return digamma(1 - x) - std::numbers::pi / std::tan(std::numbers::pi * (x - std::round(x)));
  }
  double total = 0;
  while (x < kAsymptotic) total -= 1 / x++;
  double power = 1;
  double index = 0;
  for (const double bernoulli : kBernoulli) {
    power /= x * x;
    index += 2;
    total -= bernoulli * power / index;
  }
  return total + std::log(x) - 0.5 / x;
}

// n! / x^(n + 1), also where either alone would overflow.
double term(double n, double x) {
  if (n <= 20) return std::tgamma(n + 1) * std::pow(x, -n - 1);
  int sign = 0;
  return std::exp(lgamma_r(n + 1, &sign) - (n + 1) * std::log(x));
}

// The sum of term(n, x + k) over all k >= 0, for a positive x, by Euler and Maclaurin's formula.
double series(double n, double x) {
  if (x == kInfinity) return 0;
  double total = 0;
  while (x < kAsymptotic + 2 * n) {
    const double next = term(n, x++);
    if (total + next == total) return total;
    total += next;
  }
  const double first = term(n, x);
  total += term(n - 1, x) + first / 2;
  double factor = first * (n + 1) / (2 * x);
  double index = 2;
  for (const double bernoulli : kBernoulli) {
    total += bernoulli * factor;
    factor *= (n + index) * (n + index + 1) / ((index + 1) * (index + 2) * x * x);
    index += 2;
  }
  return total;
}

}  // namespace

double polygamma(int64_t order, double x) {
  if (std::isnan(x)) return x;
  if (order == 0) return digamma(x);
  const auto n = static_cast<double>(order);
  const double sign = order % 2 == 1 ? 1 : -1;
  if (x > 0) return sign * series(n, x);
  if (x == -kInfinity && order == 1) return kNan;
  if (x == std::floor(x)) return sign * kInfinity;
  // The terms on the positive side of zero, and then the finitely many on the negative side.
  return sign * series(n, x - std::floor(x)) + (series(n, std::ceil(x) - x) - series(n, 1 - x));
}

}  // namespace lamina::internal::cpu
