// Tridiagonal linear systems, in time and memory that are linear in their size.
#pragma once

#include "lamina/core/tensor.h"

namespace lamina {

// The x with a x = b, for b [..., n, k] or, with the rank of `diagonal`, [..., n]. The matrix has
// `diagonal` [..., n], and `lower` and `upper` [..., n - 1] beside it. The leading dims broadcast.
// It pivots as LAPACK's gtsv does, and a singular matrix is an error. It is two scans, so `compile`
// makes it much faster.
Tensor tridiagonal_solve(const Tensor& lower, const Tensor& diagonal, const Tensor& upper,
                         const Tensor& b);

}  // namespace lamina
