// SymInt: the type of every size, stride and offset.
//
// It is 64 bits and trivially copyable, and behaves like an int64_t whose arithmetic is checked:
// overflow and division by zero throw. `/` and `%` truncate; `floordiv` and `mod` floor.
//
// In a symbolic trace it may stand for an expression of the sizes. Arithmetic then builds
// expressions. A comparison gives the answer for the traced sizes, and guards the graph on it.
// Converting to an int64_t guards on the exact value. Using it after its trace is an error.
#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <type_traits>

namespace lamina {
class SymInt;

namespace internal {
enum class SymOp : uint8_t { kAdd, kSub, kMul, kQuotient, kRemainder, kFloorDiv, kMod, kMin, kMax };

[[noreturn]] void fail_integer_range();
// The slow paths: for symbolic operands, and for results that are errors.
SymInt apply_slowly(SymOp op, SymInt a, SymInt b);
bool guard_equal(SymInt a, SymInt b);
bool guard_less(SymInt a, SymInt b);
int64_t guard_value(SymInt a);

// The raw encoding: equal bits mean equal values, with no guard. A constant's bits are its value.
constexpr int64_t bits_of(SymInt value);
constexpr SymInt sym_int_from_bits(int64_t bits);
}  // namespace internal

// An integer that may stand for an expression, as described above.
class SymInt {
 public:
  // Values below this cannot be stored: their bits name expressions.
  static constexpr int64_t kMin = -(int64_t{1} << 62);

  // 0, or any integer from kMin up to the largest int64_t. Any other value throws.
  constexpr SymInt() = default;
  template <std::integral T>
  constexpr SymInt(T value) : bits_(static_cast<int64_t>(value)) {
    if constexpr (sizeof(T) >= sizeof(int64_t)) {
      if (bits_ < (std::is_signed_v<T> ? kMin : 0)) internal::fail_integer_range();
    }
  }

  // Whether it stands for an expression.
  constexpr bool is_symbolic() const { return __builtin_expect(bits_ < kMin, 0); }
  // Its value. For a symbolic one, this guards the graph on the traced value.
  constexpr operator int64_t() const {
    return is_symbolic() ? internal::guard_value(*this) : bits_;
  }

  // As on an int64_t, but overflow and division by zero throw.
  constexpr SymInt& operator+=(SymInt other) {
    int64_t result = 0;
    const bool overflows = __builtin_add_overflow(bits_, other.bits_, &result);
    return finish(internal::SymOp::kAdd, other, overflows, result);
  }
  constexpr SymInt& operator-=(SymInt other) {
    int64_t result = 0;
    const bool overflows = __builtin_sub_overflow(bits_, other.bits_, &result);
    return finish(internal::SymOp::kSub, other, overflows, result);
  }
  constexpr SymInt& operator*=(SymInt other) {
    int64_t result = 0;
    const bool overflows = __builtin_mul_overflow(bits_, other.bits_, &result);
    return finish(internal::SymOp::kMul, other, overflows, result);
  }
  constexpr SymInt& operator/=(SymInt other) {
    const bool slow = other.bits_ == 0 || is_symbolic();
    return finish(internal::SymOp::kQuotient, other, slow, slow ? 0 : bits_ / other.bits_);
  }
  constexpr SymInt& operator%=(SymInt other) {
    const bool slow = other.bits_ == 0 || is_symbolic();
    return finish(internal::SymOp::kRemainder, other, slow, slow ? 0 : bits_ % other.bits_);
  }
  constexpr SymInt operator-() const { return SymInt(0) -= *this; }
  constexpr SymInt& operator++() { return *this += 1; }
  constexpr SymInt& operator--() { return *this -= 1; }
  constexpr SymInt operator++(int) { return SymInt(++*this) -= 1; }
  constexpr SymInt operator--(int) { return SymInt(--*this) += 1; }

 private:
  friend constexpr int64_t internal::bits_of(SymInt value);
  friend constexpr SymInt internal::sym_int_from_bits(int64_t bits);

  constexpr SymInt& finish(internal::SymOp op, SymInt other, bool slow, int64_t result) {
    if (__builtin_expect(slow || is_symbolic() || other.is_symbolic() || result < kMin, 0)) {
      return *this = internal::apply_slowly(op, *this, other);
    }
    bits_ = result;
    return *this;
  }

  int64_t bits_ = 0;
};

namespace internal {
// The operators are constrained templates because a SymInt converts both to and from integers:
// plain overloads would tie with the built-in ones.
template <class A, class B>
concept SymIntPair = (std::same_as<A, SymInt> && (std::same_as<B, SymInt> || std::integral<B>)) ||
                     (std::integral<A> && std::same_as<B, SymInt>);

template <class T>
constexpr bool is_symbolic(T value) {
  if constexpr (std::same_as<T, SymInt>) return value.is_symbolic();
  return false;
}

constexpr int64_t bits_of(SymInt value) { return value.bits_; }
constexpr int64_t bits_of(std::integral auto value) { return static_cast<int64_t>(value); }

constexpr SymInt sym_int_from_bits(int64_t bits) {
  SymInt value;
  value.bits_ = bits;
  return value;
}

// True only if the two are equal for every value of the symbols, so it never guards. Use it for
// optional fast paths.
constexpr bool identical(SymInt a, SymInt b) { return bits_of(a) == bits_of(b); }

constexpr SymInt floored(SymOp op, SymInt a, SymInt b) {
  if (a.is_symbolic() || b.is_symbolic() || bits_of(b) == 0) return apply_slowly(op, a, b);
  const int64_t rest = bits_of(a) % bits_of(b);
  const bool above = rest != 0 && (rest < 0) != (bits_of(b) < 0);
  if (op == SymOp::kMod) return above ? rest + bits_of(b) : rest;
  return bits_of(a) / bits_of(b) - (above ? 1 : 0);
}
}  // namespace internal

// clang-format off
// Arithmetic and comparisons, of two SymInts or of one and any integer.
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
constexpr bool operator==(A a, B b) {
  if (internal::bits_of(a) == internal::bits_of(b)) return true;
  return (internal::is_symbolic(a) || internal::is_symbolic(b)) && internal::guard_equal(a, b);
}
template <class A, class B> requires internal::SymIntPair<A, B>
constexpr bool operator<(A a, B b) {
  if (internal::is_symbolic(a) || internal::is_symbolic(b)) return internal::guard_less(a, b);
  return internal::bits_of(a) < internal::bits_of(b);
}
template <class A, class B> requires internal::SymIntPair<A, B>
constexpr bool operator>(A a, B b) { return b < a; }
template <class A, class B> requires internal::SymIntPair<A, B>
constexpr bool operator<=(A a, B b) { return !(b < a); }
template <class A, class B> requires internal::SymIntPair<A, B>
constexpr bool operator>=(A a, B b) { return !(a < b); }
template <class A, class B> requires internal::SymIntPair<A, B>
constexpr std::strong_ordering operator<=>(A a, B b) {
  return a < b ? std::strong_ordering::less : (b < a) <=> false;
}
// clang-format on

// The remainder that has the sign of `b`.
constexpr SymInt mod(SymInt a, SymInt b) { return internal::floored(internal::SymOp::kMod, a, b); }

// The quotient, rounded down.
constexpr SymInt floordiv(SymInt a, SymInt b) {
  return internal::floored(internal::SymOp::kFloorDiv, a, b);
}

// Unlike std::min and std::max, these add no guard.
constexpr SymInt sym_min(SymInt a, SymInt b) {
  if (a.is_symbolic() || b.is_symbolic()) return apply_slowly(internal::SymOp::kMin, a, b);
  return b < a ? b : a;
}
constexpr SymInt sym_max(SymInt a, SymInt b) {
  if (a.is_symbolic() || b.is_symbolic()) return apply_slowly(internal::SymOp::kMax, a, b);
  return a < b ? b : a;
}

// A symbolic one prints as its traced value during its trace, and as an expression after it.
std::ostream& operator<<(std::ostream& out, SymInt value);

}  // namespace lamina
