// The arithmetic of the element-wise primitives, written once for all that computes it: the CPU's
// loops, on vectors and on single numbers, the compiler, on values of its IR, and CUDA's kernels.
//
// A formula's `of` takes the operands after an `m`, which supplies the basic operations on their
// type:
//
//   like(x, number), equal(a, b), unequal(a, b), either(p, q), select(p, a, b), abs(x)
//   For floating point: sqrt, floor, ceil, round, copysign, fma, and approximations of exp and
//   tanh. For integers: quotient and remainder, which report a divisor of zero.
//
// NVRTC compiles this file too, as C++17 with no standard library.
#pragma once

namespace lamina::internal::formulas {

// ---- Arithmetic that is defined for every input. Integers wrap, and on bool a sum is "or".

// clang-format off
template <class T> struct Wrapping { using Type = T; };
template <> struct Wrapping<bool> { using Type = unsigned; };
template <> struct Wrapping<unsigned char> { using Type = unsigned; };
template <> struct Wrapping<signed char> { using Type = unsigned; };
template <> struct Wrapping<short> { using Type = unsigned; };
template <> struct Wrapping<int> { using Type = unsigned; };
template <> struct Wrapping<long> { using Type = unsigned long; };
template <> struct Wrapping<long long> { using Type = unsigned long long; };
// clang-format on

template <class T, class W = typename Wrapping<T>::Type>
T wrapping_add(T a, T b) {
  return static_cast<T>(static_cast<W>(a) + static_cast<W>(b));
}

template <class T, class W = typename Wrapping<T>::Type>
T wrapping_sub(T a, T b) {
  return static_cast<T>(static_cast<W>(a) - static_cast<W>(b));
}

template <class T, class W = typename Wrapping<T>::Type>
T wrapping_mul(T a, T b) {
  const W product = static_cast<W>(a) * static_cast<W>(b);
  return static_cast<T>(product);
}

template <class T, class W = typename Wrapping<T>::Type>
T wrapping_neg(T a) {
  return static_cast<T>(-static_cast<W>(a));
}

// The basic operations that are spelt alike for single numbers and for the CPU's vectors.
struct PlainOperations {
  // clang-format off
  template <class V> static V like(V /*model*/, int number) { return static_cast<V>(number); }
  template <class V> static auto equal(V a, V b) { return a == b; }
  template <class V> static auto unequal(V a, V b) { return a != b; }
  template <class P> static auto either(P p, P q) { return p || q; }
  template <class P, class V> static V select(P p, V a, V b) { return p ? a : b; }
  template <class V> static V abs(V x) { return x > V{} ? x : (x == V{} ? V{} : wrapping_neg(x)); }
  template <class V> static V fma(V a, V b, V c) { return a * b + c; }
  // clang-format on

  // For a divisor that is not zero. The hardware would trap on the lowest value divided by -1.
  template <class V>
  static V truncated_quotient(V a, V b) {
    return static_cast<long long>(b) == -1 ? wrapping_neg(a) : static_cast<V>(a / b);
  }
  template <class V>
  static V truncated_remainder(V a, V b) {
    return static_cast<long long>(b) == -1 ? V{} : static_cast<V>(a % b);
  }
};

// ---- The formulas.

// Sets of the categories of dtype, with a bit for each in the order of Category.
enum Domain : int {
  kBools = 1,
  kIntegers = 2,
  kBits = 3,
  kFloats = 4,
  kNumbers = 6,
  kAnything = 7
};

// About how many instructions a formula takes. An elementary one uses an approximation, and one
// that is kNotGenerated works only on single numbers.
enum Cost : int { kNotGenerated = 0, kDivision = 4, kElementary = 24 };

// NVRTC cannot count. Device code names its formulas, so any distinct numbers serve there.
#ifdef __COUNTER__
#define LAMINA_COUNTER __COUNTER__
#else
#define LAMINA_COUNTER __LINE__
#endif

// The formula at a position. A primitive's record names its formula by that position.
template <int kPosition>
struct At;
constexpr int kFirstCount = LAMINA_COUNTER + 1;

// `a`, `b` and `c` are the operands, and `m` has the basic operations. Those beyond the count are
// unset.
#define LAMINA_FORMULA(Name, operands, domain, cost, ...)                                         \
  struct Name {                                                                                   \
    static constexpr const char* kName = #Name;                                                   \
    static constexpr int kPosition = LAMINA_COUNTER - kFirstCount;                                \
    static constexpr int kOperands = operands, kDomain = domain, kCost = cost;                    \
    template <class M, class A, class B = A>                                                      \
    static auto of([[maybe_unused]] const M& m, [[maybe_unused]] A a, [[maybe_unused]] B b = B(), \
                   [[maybe_unused]] B c = B()) {                                                  \
      __VA_ARGS__                                                                                 \
    }                                                                                             \
  };                                                                                              \
  template <>                                                                                     \
  struct At<Name::kPosition> {                                                                    \
    using Type = Name;                                                                            \
  }

// clang-format off
LAMINA_FORMULA(Identity, 1, kAnything, 1, return a;);
LAMINA_FORMULA(Zero, 1, kFloats, 1, return m.like(a, 0););
LAMINA_FORMULA(One, 1, kFloats, 1, return m.like(a, 1););
LAMINA_FORMULA(Neg, 1, kNumbers, 1, return wrapping_neg(a););
LAMINA_FORMULA(Abs, 1, kNumbers, 1, return m.abs(a););
LAMINA_FORMULA(Floor, 1, kFloats, 1, return m.floor(a););
LAMINA_FORMULA(Ceil, 1, kFloats, 1, return m.ceil(a););
LAMINA_FORMULA(Round, 1, kFloats, 1, return m.round(a););
LAMINA_FORMULA(Sign, 1, kNumbers, 4,
  const A zero = m.like(a, 0);
  return m.select(a > zero, m.like(a, 1), m.select(a < zero, m.like(a, -1), zero)););

LAMINA_FORMULA(Square, 1, kFloats, 1, return a * a;);
LAMINA_FORMULA(Cube, 1, kFloats, 2, return a * a * a;);
LAMINA_FORMULA(Sqrt, 1, kFloats, kDivision, return m.sqrt(a););
LAMINA_FORMULA(Inverse, 1, kFloats, kDivision, return 1 / a;);
LAMINA_FORMULA(InverseSquare, 1, kFloats, kDivision, return 1 / (a * a););
LAMINA_FORMULA(InverseSqrt, 1, kFloats, 2 * kDivision, return 1 / m.sqrt(a););

LAMINA_FORMULA(Exp, 1, kFloats, kElementary, return m.exp(a););
LAMINA_FORMULA(Tanh, 1, kFloats, kElementary, return m.tanh(a););
// These work from exp(-|a|), which cannot overflow, so both tails keep their relative accuracy.
LAMINA_FORMULA(Sigmoid, 1, kFloats, kElementary,
  const A small = m.exp(-m.abs(a));
  return m.select(a < 0, small, m.like(a, 1)) / (1 + small););
LAMINA_FORMULA(SigmoidSlope, 1, kFloats, kElementary,
  const A small = m.exp(-m.abs(a));
  return small / m.fma(small, small + 2, m.like(a, 1)););
LAMINA_FORMULA(TanhSlope, 1, kFloats, kElementary, return 4 * SigmoidSlope::of(m, a + a););

// For a value that a composite has computed, and that is to have the derivatives of a function of `a`.
LAMINA_FORMULA(Second, 2, kFloats, 1, return b;);
LAMINA_FORMULA(Add, 2, kAnything, 1, return wrapping_add(a, b););
LAMINA_FORMULA(Sub, 2, kNumbers, 1, return wrapping_sub(a, b););
LAMINA_FORMULA(Mul, 2, kAnything, 1, return wrapping_mul(a, b););
LAMINA_FORMULA(Div, 2, kFloats, kDivision, return a / b;);
LAMINA_FORMULA(Copysign, 2, kFloats, 2, return m.copysign(a, b););
// NaN wins these two.
LAMINA_FORMULA(Maximum, 2, kAnything, 2, return m.select(m.unequal(a, a), a, m.select(a > b, a, b)););
LAMINA_FORMULA(Minimum, 2, kAnything, 2, return m.select(m.unequal(a, a), a, m.select(a < b, a, b)););

// The arithmetic of tangents, in which an exact zero wins over infinity and NaN.
LAMINA_FORMULA(Scale, 2, kFloats, 1,
  const A zero = m.like(a, 0);
  return m.select(m.either(m.equal(a, zero), m.equal(b, zero)), zero, a * b););
LAMINA_FORMULA(Chain, 2, kFloats, 1, return m.select(m.equal(a, m.like(a, 0)), m.like(a, 0), a * b););
LAMINA_FORMULA(Unscale, 2, kFloats, kDivision, return m.select(m.equal(a, m.like(a, 0)), m.like(a, 0), a / b););

LAMINA_FORMULA(Quotient, 2, kIntegers, kDivision, return m.quotient(a, b););
LAMINA_FORMULA(Remainder, 2, kIntegers, kDivision, return m.remainder(a, b););
// A negative power is the truncated quotient, or 0 for a base of 0.
LAMINA_FORMULA(IntegerPower, 2, kIntegers, kNotGenerated,
  if (static_cast<long long>(b) < 0 && a != 1 && static_cast<long long>(a) != -1) return A{};
  A result = 1;
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number, and its sign is meant to extend.
  for (auto bits = static_cast<typename Wrapping<A>::Type>(b); bits != 0; bits >>= 1, a = wrapping_mul(a, a)) {
    if ((bits & 1) != 0) result = wrapping_mul(result, a);
  }
  return result;);
LAMINA_FORMULA(And, 2, kBits, 1, return static_cast<A>(a & b););
LAMINA_FORMULA(Or, 2, kBits, 1, return static_cast<A>(a | b););
LAMINA_FORMULA(Xor, 2, kBits, 1, return static_cast<A>(a ^ b););

LAMINA_FORMULA(Equal, 2, kAnything, 1, return m.equal(a, b););
LAMINA_FORMULA(Unequal, 2, kAnything, 1, return m.unequal(a, b););
LAMINA_FORMULA(Less, 2, kAnything, 1, return a < b;);
LAMINA_FORMULA(AtMost, 2, kAnything, 1, return a <= b;);
// `a` is a bool.
LAMINA_FORMULA(Where, 3, kAnything, 1, return m.select(a, b, c););
// clang-format on
#undef LAMINA_FORMULA

constexpr int kCount = LAMINA_COUNTER - kFirstCount;

// Calls `visit` with each formula.
template <int kPosition = 0, class Visit>
constexpr void for_each(Visit visit) {
  visit(typename At<kPosition>::Type());
  if constexpr (kPosition + 1 < kCount) for_each<kPosition + 1>(visit);
}

// The formula of one operand that takes the place of `pow` for a fixed exponent, or -1. Some of
// these differ from the C library's `pow` at -0 and -inf.
constexpr int fixed_power(double exponent) {
  if (exponent == 2) return Square::kPosition;
  if (exponent == 0) return One::kPosition;
  if (exponent == 1) return Identity::kPosition;
  if (exponent == 3) return Cube::kPosition;
  if (exponent == 0.5) return Sqrt::kPosition;
  if (exponent == -1) return Inverse::kPosition;
  if (exponent == -2) return InverseSquare::kPosition;
  return exponent == -0.5 ? InverseSqrt::kPosition : -1;
}

}  // namespace lamina::internal::formulas
