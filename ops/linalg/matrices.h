// What the linear algebra ops and their rules share.
#pragma once

#include "lamina/ops/linalg/primitives.h"

namespace lamina::internal {

// Each throws an error that names `op` unless `a` is a batch of float32, float64 or complex
// matrices.
void check_matrices(const char* op, const Tensor& a);
void check_square(const char* op, const Tensor& a);

// For shape rules: the operands' leading dims, broadcast, and then `trailing`.
TensorType batched_type(const Call& call, const Shape& trailing);

// The record of a factorisation for complex matrices, which has the rules of the real one.
constexpr Primitive complex_form(const char* name, Primitive real) {
  real.name = name;
  real.takes_complex = true;
  real.validate = [](const Call& call) {
    expect(call.x().is_complex(), "the matrix is not complex");
  };
  return real;
}

// `x` with dims of size 1 in front, until it has `rank` dims.
Tensor with_rank(const Tensor& x, int64_t rank);

// The symmetric or Hermitian matrix that has the lower triangle of `a`.
Tensor mirror_lower(const Tensor& a);

// The x with a x = b, and with x a = b. The operands' ranks may differ.
Tensor solve_left(const Tensor& a, const Tensor& b, const SolveAttributes& how);
Tensor solve_right(const Tensor& a, const Tensor& b, const SolveAttributes& how);

// The position of the first flag that is set along the last dim, as int32 counted from 1, or else
// 0.
Tensor first_flagged(const Tensor& flags);

// An identity matrix for each of the square matrices in `a`. They share their elements.
Tensor identity_like(const Tensor& a);

}  // namespace lamina::internal
