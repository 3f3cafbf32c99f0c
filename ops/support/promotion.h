// Promotion and broadcasting, decided once, above every level, on the shapes that the user sees.
#pragma once

#include <initializer_list>

#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// PyTorch's result type of any number of operands.
DType promoted_dtype(Operands operands);

// `dtype` if it is floating point or complex, and otherwise the default dtype.
inline DType floating_dtype(DType dtype) { return has_derivative(dtype) ? dtype : default_dtype(); }

// `x` in the dtype that a composite computes in, so that it rounds once, at its end.
inline Tensor widened(const Tensor& x) { return x.to(compute_dtype(x.dtype())); }

// Whether an op that computed in `from` may store in `to`: not into a lower category.
inline bool can_store(DType from, DType to) { return category(from) <= category(to); }

// Whether an integer `dtype` holds `value`, once truncated. Every other dtype holds every real
// number.
bool fits(const Scalar& value, DType dtype);

// Of a symbolic number, this guards only on the sign.
inline bool is_negative(const Scalar& value) {
  return value.is_symbolic() ? value.to<SymInt>() < 0 : value.to<double>() < 0;
}

inline bool is_one(const Scalar& value) { return !value.is_complex() && value.to<double>() == 1; }

// The shape that the operands broadcast to. Throws, naming `op`, if shapes or devices conflict.
Shape broadcast_shape(const char* op, Operands operands);

// The device of the first tensor, or the CPU.
Device device_of(Operands operands);

// `x` as a tensor of `dtype`: itself, a conversion, or for a number, a new 0-dim tensor.
Tensor as_tensor(const Operand& x, DType dtype, Device device);

// Two operands made ready for an op in `dtype`: checked for broadcasting, and their tensors
// converted. A number stays a number, unless both are, when the first becomes a 0-dim tensor. For a
// complex op a real tensor stays real, and only gets the op's precision.
class Promoted {
 public:
  Promoted(const char* op, const Operand& first, const Operand& second, DType dtype);
  Promoted(const Promoted&) = delete;
  Promoted& operator=(const Promoted&) = delete;

  Operand a;
  Operand b;
  const DType dtype;

 private:
  Tensor held_a_;
  Tensor held_b_;
};

// The operand's type, or its value if it is a number, for an error message.
std::string describe(const Operand& x);

// Each throws an error that names `op`.
void check_fits(const char* op, const Operand& x, DType dtype);  // Any tensor fits.
void check_floating(const char* op, const Tensor& x);
void check_inexact(const char* op, const Tensor& x);  // Floating point or complex.
void check_same_dtype(const char* op, const Tensor& a, const Tensor& b);
void check_same_device(const char* op, const Tensor& a, const Tensor& b);
void check_rank(const char* op, const Tensor& x, int64_t rank);
void check_rank_at_least(const char* op, const Tensor& x, int64_t rank);
void check_sizes(const char* op, const Shape& shape);  // None is negative, and their product fits.

}  // namespace lamina::internal
