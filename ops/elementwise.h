// Element-wise ops. Operands broadcast as in NumPy and promote as in PyTorch: a tensor with dims
// decides the dtype over a 0-dim one, and that over a number, unless the lesser is of a higher kind
// (bool < integer < floating point). So float32 * 2.0 is float32, and int64 * 2.5 has the default
// dtype.
#pragma once

#include <optional>
#include <string_view>

#include "lamina/core/tensor.h"

namespace lamina {

// The dtype that an op on these two computes in.
DType result_type(const Operand& a, const Operand& b);

// Real functions. Bool and integer tensors become the default dtype.

// eˣ, 2ˣ, and eˣ - 1 with full precision near 0.
Tensor exp(const Tensor& x);
Tensor exp2(const Tensor& x);
Tensor expm1(const Tensor& x);
// Logarithms to the bases e, 2 and 10, and log(1 + x) with full precision near 0.
Tensor log(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor log1p(const Tensor& x);
// The square root, 1 over that, and 1 / x.
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor reciprocal(const Tensor& x);
// The cube root, which is negative for a negative number.
Tensor cbrt(const Tensor& x);
// The trigonometric functions and their inverses, in radians.
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
// The hyperbolic functions and their inverses.
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
// 1 / (1 + exp(-x)).
Tensor sigmoid(const Tensor& x);
// The error function, and 1 - erf(x) with full precision for large x.
Tensor erf(const Tensor& x);
Tensor erfc(const Tensor& x);
// The logarithm of the gamma function's magnitude, and its derivative.
Tensor lgamma(const Tensor& x);
Tensor digamma(const Tensor& x);
// The n-th derivative of digamma.
Tensor polygamma(int64_t n, const Tensor& x);

// These keep the dtype.

// -x, its magnitude, its sign as -1, 0 or 1, and x * x.
Tensor neg(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor square(const Tensor& x);
// Rounding down, up, and towards zero.
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor trunc(const Tensor& x);
// Halves go to the even neighbour.
Tensor round(const Tensor& x);
Tensor round(const Tensor& x, int64_t decimals);
// max(x, 0), with derivative 0 at 0.
Tensor relu(const Tensor& x);
// Replaces NaN and the infinities; the latter by default with the dtype's largest finite values.
Tensor nan_to_num(const Tensor& x, double nan = 0.0, std::optional<double> posinf = {},
                  std::optional<double> neginf = {});

// a + alpha * b and a - alpha * b.
Tensor add(const Operand& a, const Operand& b);
Tensor add(const Operand& a, const Operand& b, const Scalar& alpha);
Tensor sub(const Operand& a, const Operand& b);
Tensor sub(const Operand& a, const Operand& b, const Scalar& alpha);
// a * b.
Tensor mul(const Operand& a, const Operand& b);
// True division, or with a `rounding_mode` of "trunc" or "floor", the rounded quotient. Dividing
// integers by zero with a rounding mode is an error.
Tensor div(const Operand& a, const Operand& b);
Tensor div(const Operand& a, const Operand& b, std::optional<std::string_view> rounding_mode);
// div(a, b, "floor").
Tensor floor_divide(const Operand& a, const Operand& b);
// The remainder with the sign of `a`, and with the sign of `b`.
Tensor fmod(const Operand& a, const Operand& b);
Tensor remainder(const Operand& a, const Operand& b);
// `base` to the power `exponent`.
Tensor pow(const Operand& base, const Operand& exponent);
// The angle of the point (x, y), in [-π, π].
Tensor atan2(const Operand& y, const Operand& x);
// sqrt(a * a + b * b), without overflow.
Tensor hypot(const Operand& a, const Operand& b);
// The magnitude of the first with the sign of the second.
Tensor copysign(const Operand& magnitude, const Operand& sign);
// log(exp(a) + exp(b)), without overflow.
Tensor logaddexp(const Operand& a, const Operand& b);
// x * log(y), and 0 where x is 0.
Tensor xlogy(const Operand& x, const Operand& y);
// start + weight * (end - start).
Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight);

// NaN wins. At a tie each side gets half of the derivative.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
// Either bound may be std::nullopt. On a bound, the derivative goes to `x`.
Tensor clamp(const Tensor& x, const std::optional<Operand>& min,
             const std::optional<Operand>& max = {});
Tensor clamp_min(const Tensor& x, const Operand& min);
Tensor clamp_max(const Tensor& x, const Operand& max);

// `a` where the bool `condition` holds, and `b` elsewhere. The other side adds nothing to a
// derivative, even where it is NaN or infinite.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);
// `x` with `value`, a number or a 0-dim tensor, where the bool `mask` holds.
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);

// Predicates, which give bool.

// The comparisons ==, !=, <, <=, > and >=.
Tensor eq(const Operand& a, const Operand& b);
Tensor ne(const Operand& a, const Operand& b);
Tensor lt(const Operand& a, const Operand& b);
Tensor le(const Operand& a, const Operand& b);
Tensor gt(const Operand& a, const Operand& b);
Tensor ge(const Operand& a, const Operand& b);
// Whether each element is NaN, is infinite, or is neither.
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);
// |a - b| <= atol + rtol * |b|.
Tensor isclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);
// Logic, in which any element other than 0 is true.
Tensor logical_not(const Tensor& x);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_xor(const Tensor& a, const Tensor& b);

// For bool and integers.
Tensor bitwise_not(const Tensor& x);
Tensor bitwise_and(const Operand& a, const Operand& b);
Tensor bitwise_or(const Operand& a, const Operand& b);
Tensor bitwise_xor(const Operand& a, const Operand& b);
// For integers. A right shift keeps the sign. A count that is negative, or not less than the
// dtype's width, shifts every bit out.
Tensor bitwise_left_shift(const Operand& a, const Operand& count);
Tensor bitwise_right_shift(const Operand& a, const Operand& count);

// `neg` and `bitwise_not`.
inline Tensor operator-(const Tensor& x) { return neg(x); }
inline Tensor operator~(const Tensor& x) { return bitwise_not(x); }

// Each operator is the op beside it, on two tensors or on a tensor and a number.
#define LAMINA_OPERATOR(symbol, op)                                                    \
  inline Tensor operator symbol(const Tensor& a, const Tensor& b) { return op(a, b); } \
  inline Tensor operator symbol(const Tensor& a, const Scalar& b) { return op(a, b); } \
  inline Tensor operator symbol(const Scalar& a, const Tensor& b) { return op(a, b); }
LAMINA_OPERATOR(+, add)
LAMINA_OPERATOR(-, sub)
LAMINA_OPERATOR(*, mul)
LAMINA_OPERATOR(/, div)
LAMINA_OPERATOR(%, remainder)
LAMINA_OPERATOR(==, eq)
LAMINA_OPERATOR(!=, ne)
LAMINA_OPERATOR(<, lt)
LAMINA_OPERATOR(<=, le)
LAMINA_OPERATOR(>, gt)
LAMINA_OPERATOR(>=, ge)
LAMINA_OPERATOR(&, bitwise_and)
LAMINA_OPERATOR(|, bitwise_or)
LAMINA_OPERATOR(^, bitwise_xor)
#undef LAMINA_OPERATOR

}  // namespace lamina
