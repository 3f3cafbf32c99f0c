// Products of vectors and matrices. Apart from `outer` and `kron`, the operands must have one
// dtype.
#pragma once

#include "lamina/core/tensor.h"

namespace lamina {

// NumPy's `@`: a vector on either side counts as a matrix of one row or column, and the dims before
// the last two broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);

// `matmul` for fixed ranks: vector by vector, matrix by vector, matrix by matrix, batch by batch.
Tensor dot(const Tensor& a, const Tensor& b);
Tensor mv(const Tensor& a, const Tensor& b);
Tensor mm(const Tensor& a, const Tensor& b);
Tensor bmm(const Tensor& a, const Tensor& b);

// dot(conj(a), b).
Tensor vdot(const Tensor& a, const Tensor& b);

// beta * input + alpha * mm(a, b). With a beta of 0, `input` is ignored, NaN included.
Tensor addmm(const Tensor& input, const Tensor& a, const Tensor& b, const Scalar& beta = 1,
             const Scalar& alpha = 1);

// The matrix of a[i] * b[j], for two vectors.
Tensor outer(const Tensor& a, const Tensor& b);

// The Kronecker product. The operand with fewer dims gets more in front.
Tensor kron(const Tensor& a, const Tensor& b);

// The cross product along `dim`, which has size 3. The other dims broadcast.
Tensor cross(const Tensor& a, const Tensor& b, int64_t dim = -1);

}  // namespace lamina
