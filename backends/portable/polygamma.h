// The derivatives of lgamma. NVRTC compiles this too, and has no standard library.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

namespace lamina::internal::portable {

constexpr double kPi = 3.14159265358979323846;
// From here on, the asymptotic series are good to the last bit.
constexpr double kAsymptotic = 12;
constexpr int kBernoulliCount = 9;

// B(2), B(4), ...
inline double bernoulli_number(int i) {
  const double numbers[] = {1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,    5.0 / 66,
                            -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798};
  return numbers[i];
}

#ifdef __CUDACC_RTC__
inline double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }
inline double not_a_number() { return __longlong_as_double(0x7ff8000000000000LL); }
inline double log_gamma(double x) { return ::lgamma(x); }
#else
inline double infinity() { return INFINITY; }
inline double not_a_number() { return NAN; }
inline double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}
#endif

inline double positive_digamma(double x) {
  double total = 0;
  while (x < kAsymptotic) total -= 1 / x++;
  double power = 1;
  for (int i = 0; i < kBernoulliCount; ++i) {
    power /= x * x;
    total -= bernoulli_number(i) * power / (2 * i + 2);
  }
  return total + ::log(x) - 0.5 / x;
}

inline double digamma(double x) {
  if (x == 0) return ::copysign(infinity(), -x);
  if (x > 0) return positive_digamma(x);
  if (x == ::floor(x)) return not_a_number();
  return positive_digamma(1 - x) - kPi / ::tan(kPi * (x - ::round(x)));
}

// n! / x^(n + 1), also where either alone would overflow.
inline double term(double n, double x) {
  if (n <= 20) return ::tgamma(n + 1) * ::pow(x, -n - 1);
  return ::exp(log_gamma(n + 1) - (n + 1) * ::log(x));
}

// The sum of term(n, x + k) over all k >= 0, for a positive x, by Euler and Maclaurin's formula.
inline double series(double n, double x) {
  if (x == infinity()) return 0;
  double total = 0;
  while (x < kAsymptotic + 2 * n) {
    const double next = term(n, x++);
    if (total + next == total) return total;
    total += next;
  }
  const double first = term(n, x);
  total += term(n - 1, x) + first / 2;
  double factor = first * (n + 1) / (2 * x);
  for (int i = 0; i < kBernoulliCount; ++i) {
    const double index = 2 * i + 2;
    total += bernoulli_number(i) * factor;
    factor *= (n + index) * (n + index + 1) / ((index + 1) * (index + 2) * x * x);
  }
  return total;
}

// That of order `order` + 1, with PyTorch's values at the poles.
inline double polygamma(long long order, double x) {
  if (x != x) return x;  // NOLINT(misc-redundant-expression)
  if (order == 0) return digamma(x);
  const auto n = static_cast<double>(order);
  const double sign = order % 2 == 1 ? 1 : -1;
  if (x > 0) return sign * series(n, x);
  if (x == -infinity() && order == 1) return not_a_number();
  if (x == ::floor(x)) return sign * infinity();
  // The terms on the positive side of zero, and then the finitely many on the negative side.
  return sign * series(n, x - ::floor(x)) + (series(n, ::ceil(x) - x) - series(n, 1 - x));
}

}  // namespace lamina::internal::portable
