// Real: a scalar that behaves as a double does, and that every transform follows.
//
//   template <class T> T spring(T x) { return x > 0 ? 0.5 * x * x : T(0); }
//   Tensor energy(const Tensor& x) { return spring(Real(x)).tensor(); }
//
// A Real is either a constant, which is a double on the host, or a 0-dim tensor that nothing else
// can write to. Arithmetic on constants stays on the host.
//
// The functions of <cmath> are found by argument-dependent look-up, so call them as generic code
// does: `using std::sin; sin(x)`. There is no conversion to double, which would lose a derivative
// silently.
#pragma once

#include <cmath>
#include <concepts>
#include <iosfwd>
#include <limits>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina {

// A scalar for templated code, as described above.
class Real {
 public:
  // Zero.
  Real() = default;
  // A constant.
  template <class T>
  requires std::is_arithmetic_v<T> Real(T number) : number_(static_cast<double>(number)) {}
  // The value that a 0-dim tensor has now. Bool and integers become float64.
  explicit Real(const Tensor& x);

  // A new 0-dim tensor. That of a constant is float64.
  Tensor tensor() const;
  // Whether it depends on no tensor.
  bool is_constant() const { return !value_.defined(); }
  // Reads the value on the host, as Tensor::item does. The result has no derivative.
  double item() const;
  // Truncates. It reads the value as a comparison does.
  template <std::integral T>
  explicit operator T() const {
    if constexpr (std::same_as<T, bool>) {
      return *this != 0;
    } else {
      return static_cast<T>(truncated());
    }
  }

  // Arithmetic. An assignment changes this Real alone, and none of its copies.
  friend Real operator+(const Real& x) { return x; }
  friend Real operator-(const Real& x);
  friend Real operator+(const Real& a, const Real& b);
  friend Real operator-(const Real& a, const Real& b);
  friend Real operator*(const Real& a, const Real& b);
  friend Real operator/(const Real& a, const Real& b);
  Real& operator+=(const Real& other) { return *this = *this + other; }
  Real& operator-=(const Real& other) { return *this = *this - other; }
  Real& operator*=(const Real& other) { return *this = *this * other; }
  Real& operator/=(const Real& other) { return *this = *this / other; }
  Real& operator++() { return *this += 1; }
  Real& operator--() { return *this -= 1; }
  Real operator++(int) { return std::exchange(*this, *this + 1); }
  Real operator--(int) { return std::exchange(*this, *this - 1); }

  // Comparisons and tests read the values. Under `compile` the answer becomes a guard, and the
  // other side of the branch is traced when a call meets it. Under `vmap` they throw: use `where`.
  friend bool operator==(const Real& a, const Real& b);
  friend bool operator<(const Real& a, const Real& b);
  friend bool operator<=(const Real& a, const Real& b);
  friend bool operator>(const Real& a, const Real& b) { return b < a; }
  friend bool operator>=(const Real& a, const Real& b) { return b <= a; }
  friend bool isnan(const Real& x);
  friend bool isinf(const Real& x);
  friend bool isfinite(const Real& x);
  friend bool signbit(const Real& x);

  // Comparisons as bool tensors, which read no value.
  friend Tensor eq(const Real& a, const Real& b);
  friend Tensor ne(const Real& a, const Real& b);
  friend Tensor lt(const Real& a, const Real& b);
  friend Tensor le(const Real& a, const Real& b);
  friend Tensor gt(const Real& a, const Real& b) { return lt(b, a); }
  friend Tensor ge(const Real& a, const Real& b) { return le(b, a); }
  // The choice by such a tensor.
  friend Real where(const Tensor& condition, const Real& a, const Real& b);

  // Those of <algorithm> and <cmath>. None of them reads a value.
  friend Real min(const Real& a, const Real& b);
  friend Real max(const Real& a, const Real& b);
  friend Real clamp(const Real& x, const Real& low, const Real& high) {
    return min(max(x, low), high);
  }
  friend Real fmin(const Real& a, const Real& b);
  friend Real fmax(const Real& a, const Real& b);
  friend Real fabs(const Real& x) { return abs(x); }
  // `rint` and `nearbyint` round halves to even, and `round` rounds them away from zero.
  friend Real rint(const Real& x);
  friend Real nearbyint(const Real& x) { return rint(x); }
  friend Real round(const Real& x);
  // These are made of other ops, so `fma` rounds twice.
  friend Real tgamma(const Real& x);
  friend Real fdim(const Real& a, const Real& b);
  friend Real fma(const Real& a, const Real& b, const Real& c) { return a * b + c; }
  friend Real lerp(const Real& a, const Real& b, const Real& t) { return a + t * (b - a); }
  friend Real hypot(const Real& a, const Real& b, const Real& c) { return hypot(hypot(a, b), c); }
  // Each multiplies by a power of two.
  friend Real ldexp(const Real& x, int exponent) {
    return x * std::ldexp(1.0, exponent / 2) * std::ldexp(1.0, exponent - exponent / 2);
  }
  friend Real scalbn(const Real& x, int exponent) { return ldexp(x, exponent); }
  // The functions of one and of two arguments that are each one op on a tensor.
  // clang-format off
#define LAMINA_INTERNAL_REAL_UNARY(each)                                                          \
  each(abs) each(sqrt) each(cbrt) each(exp) each(exp2) each(expm1) each(log) each(log2)           \
  each(log10) each(log1p) each(sin) each(cos) each(tan) each(asin) each(acos) each(atan)          \
  each(sinh) each(cosh) each(tanh) each(asinh) each(acosh) each(atanh) each(erf) each(erfc)       \
  each(lgamma) each(floor) each(ceil) each(trunc)
#define LAMINA_INTERNAL_REAL_BINARY(each) each(pow) each(atan2) each(hypot) each(fmod) each(copysign)
#define LAMINA_INTERNAL_DECLARE_UNARY(name) friend Real name(const Real& x);
#define LAMINA_INTERNAL_DECLARE_BINARY(name) friend Real name(const Real& a, const Real& b);
  LAMINA_INTERNAL_REAL_UNARY(LAMINA_INTERNAL_DECLARE_UNARY)
  LAMINA_INTERNAL_REAL_BINARY(LAMINA_INTERNAL_DECLARE_BINARY)
#undef LAMINA_INTERNAL_DECLARE_UNARY
#undef LAMINA_INTERNAL_DECLARE_BINARY
  // clang-format on

  // Prints the number, or the tensor as it would be printed.
  friend std::ostream& operator<<(std::ostream& out, const Real& x);

  // The rest is for Lamina's own use.
  static std::vector<Real> elements_of(const Tensor& x);
  static Tensor stacked(const std::vector<Real>& elements, const Shape& shape);

 private:
  // Takes a tensor that nothing else refers to.
  static Real owning(Tensor x);
  Operand operand() const { return is_constant() ? Operand(number_) : Operand(value_); }
  bool is(double number) const { return is_constant() && number_ == number; }
  int64_t truncated() const;

  Tensor value_;
  double number_ = 0;
};

}  // namespace lamina

// Those of double.
template <>
struct std::numeric_limits<lamina::Real> : std::numeric_limits<double> {
  static lamina::Real min() { return numeric_limits<double>::min(); }
  static lamina::Real max() { return numeric_limits<double>::max(); }
  static lamina::Real lowest() { return numeric_limits<double>::lowest(); }
  static lamina::Real epsilon() { return numeric_limits<double>::epsilon(); }
  static lamina::Real round_error() { return numeric_limits<double>::round_error(); }
  // The special values.
  static lamina::Real infinity() { return numeric_limits<double>::infinity(); }
  static lamina::Real denorm_min() { return numeric_limits<double>::denorm_min(); }
  // NOLINTBEGIN(readability-identifier-naming): the standard's names.
  static lamina::Real quiet_NaN() { return numeric_limits<double>::quiet_NaN(); }
  static lamina::Real signaling_NaN() { return numeric_limits<double>::signaling_NaN(); }
  // NOLINTEND(readability-identifier-naming)
};
