// SymInt: the type of every size, stride and offset.
//
// It is 64 bits and trivially copyable, and behaves like an int64_t whose arithmetic is checked:
// overflow and division by zero throw. `/` and `%` truncate; `floordiv` and `mod` floor. Values
// below -2^62 are reserved for naming symbolic expressions, and cannot be stored.
#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <type_traits>

namespace lamina {
namespace internal {
[[noreturn]] void fail_integer_range();
[[noreturn]] void fail_division_by_zero();
}  // namespace internal

class SymInt {
 public:
  static constexpr int64_t kMin = -(int64_t{1} << 62);

  constexpr SymInt() = default;
  template <std::integral T>
  constexpr SymInt(T value) : value_(static_cast<int64_t>(value)) {
    if constexpr (sizeof(T) >= sizeof(int64_t)) {
      if (value_ < (std::is_signed_v<T> ? kMin : 0)) internal::fail_integer_range();
    }
  }

  constexpr operator int64_t() const { return value_; }

  constexpr SymInt& operator+=(SymInt other) {
    int64_t result = 0;
    if (__builtin_add_overflow(value_, other.value_, &result)) internal::fail_integer_range();
    return *this = result;
  }
  constexpr SymInt& operator-=(SymInt other) {
    int64_t result = 0;
    if (__builtin_sub_overflow(value_, other.value_, &result)) internal::fail_integer_range();
    return *this = result;
  }
  constexpr SymInt& operator*=(SymInt other) {
    int64_t result = 0;
    if (__builtin_mul_overflow(value_, other.value_, &result)) internal::fail_integer_range();
    return *this = result;
  }
  constexpr SymInt& operator/=(SymInt other) {
    if (other.value_ == 0) internal::fail_division_by_zero();
    return *this = value_ / other.value_;
  }
  constexpr SymInt& operator%=(SymInt other) {
    if (other.value_ == 0) internal::fail_division_by_zero();
    return *this = value_ % other.value_;
  }
  constexpr SymInt operator-() const { return SymInt(0) -= *this; }
  constexpr SymInt& operator++() { return *this += 1; }
  constexpr SymInt& operator--() { return *this -= 1; }
  constexpr SymInt operator++(int) { return SymInt(++*this) -= 1; }
  constexpr SymInt operator--(int) { return SymInt(--*this) += 1; }

 private:
  int64_t value_ = 0;
};

namespace internal {
// The operators are constrained templates because a SymInt converts both to and from integers:
// plain overloads would tie with the built-in ones.
template <class A, class B>
concept SymIntPair = (std::same_as<A, SymInt> && (std::same_as<B, SymInt> || std::integral<B>)) ||
                     (std::integral<A> && std::same_as<B, SymInt>);
}  // namespace internal

// clang-format off
template <class A, class B> requires internal::SymIntPair<A, B>
constexpr SymInt operator+(A a, B b) { return SymInt(a) += b; }
template <class A, class B> requires internal::SymIntPair<A, B>
constexpr SymInt operator-(A a, B b) { return SymInt(a) -= b; }
template <class A, class B> requires internal::SymIntPair<A, B>
constexpr SymInt operator*(A a, B b) { return SymInt(a) *= b; }
template <class A, class B> requires internal::SymIntPair<A, B>
constexpr SymInt operator/(A a, B b) { return SymInt(a) /= b; }
template <class A, class B> requires internal::SymIntPair<A, B>
constexpr SymInt operator%(A a, B b) { return SymInt(a) %= b; }
template <class A, class B> requires internal::SymIntPair<A, B>
constexpr bool operator==(A a, B b) { return static_cast<int64_t>(a) == static_cast<int64_t>(b); }
template <class A, class B> requires internal::SymIntPair<A, B>
constexpr std::strong_ordering operator<=>(A a, B b) {
  return static_cast<int64_t>(a) <=> static_cast<int64_t>(b);
}
// clang-format on

// The remainder that has the sign of `b`.
constexpr SymInt mod(SymInt a, SymInt b) {
  const SymInt rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// The quotient, rounded down.
constexpr SymInt floordiv(SymInt a, SymInt b) {
  return a % b != 0 && (a < 0) != (b < 0) ? a / b - 1 : a / b;
}

constexpr SymInt sym_min(SymInt a, SymInt b) { return b < a ? b : a; }
constexpr SymInt sym_max(SymInt a, SymInt b) { return a < b ? b : a; }

std::ostream& operator<<(std::ostream& out, SymInt value);

}  // namespace lamina
