// Special functions, element by element. Bool and integer tensors become the default dtype. Outside
// its domain a function gives NaN.
#pragma once

#include <optional>

#include "lamina/core/tensor.h"

namespace lamina {

// sin(πx) / (πx), and 1 at 0.
Tensor sinc(const Tensor& x);
// log(x / (1 - x)), the inverse of sigmoid. With `eps`, `x` is first clamped to [eps, 1 - eps].
Tensor logit(const Tensor& x);
Tensor logit(const Tensor& x, std::optional<double> eps);
// x * log1p(y), and 0 where x is 0.
Tensor xlog1py(const Operand& x, const Operand& y);

// The inverse of erf.
Tensor erfinv(const Tensor& x);
// exp(x²) erfc(x), which does not underflow for large x.
Tensor erfcx(const Tensor& x);
// The standard normal distribution function, its logarithm, and its inverse.
Tensor ndtr(const Tensor& x);
Tensor log_ndtr(const Tensor& x);
Tensor ndtri(const Tensor& p);

// The Bessel functions of the first kind, of orders 0 and 1.
Tensor bessel_j0(const Tensor& x);
Tensor bessel_j1(const Tensor& x);
// The modified Bessel functions of the first kind, and those times exp(-|x|).
Tensor i0(const Tensor& x);
Tensor i1(const Tensor& x);
Tensor i0e(const Tensor& x);
Tensor i1e(const Tensor& x);

// The regularised lower and upper incomplete gamma functions, whose sum is 1. Each has derivatives
// by both arguments.
Tensor igamma(const Operand& a, const Operand& x);
Tensor igammac(const Operand& a, const Operand& x);
// The regularised incomplete beta function, for positive `a` and `b`, and `x` in [0, 1]. It has
// derivatives by all three.
Tensor betainc(const Operand& a, const Operand& b, const Operand& x);

}  // namespace lamina
