// Keeping squares and powers inside the range of a dtype.
//
// A composite has a plain form, and a scaled form that first divides its input by a "unit" near
// that input's magnitude. Eager code tries the plain form and checks the result. A trace cannot
// read values, and records the scaled form, which equals the plain one wherever the unit is 1.
#pragma once

#include "lamina/core/tensor.h"

namespace lamina::internal {

// Whether the values of `x` can be read cheaply: not inside a trace, and only on the CPU.
bool can_look_at(const Tensor& x);

// Whether each element's magnitude is known to lie in [least, most].
bool is_surely_within(const Tensor& x, double least, double most);
bool is_surely_finite(const Tensor& x);
bool is_surely_not_negative(const Tensor& x);

// A number in [1 / this, this] is "moderate": its first few powers lie well within the dtype.
double largest_moderate(DType dtype);
// Whether each element is known to be the square of a moderate number.
bool is_surely_moderate_square(const Tensor& x);

// where(condition, a, b) for a condition that seldom holds, so that compiled code can leave `a`
// out.
Tensor seldom(const Tensor& condition, const Operand& a, const Operand& b);

// What to divide by, for values of magnitude `size`: that size, made safe to invert, and 1 where it
// is moderate, zero or not finite. `size` has no derivative.
Tensor unit_for(const Tensor& size);

}  // namespace lamina::internal
