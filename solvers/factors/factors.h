// Direct solves with sparse matrices, by cholesky.h and Eigen's LU. They compute in float64 on the
// CPU, and have no derivative.
//
// A matrix is given by the row, the column and the value of each entry, and entries at one place
// add up. The analysis of the latest few patterns is kept, with the factors of their latest values.
#pragma once

#include "lamina/core/tensor.h"

namespace lamina::internal::solvers {

// The x with A x = b, or NaN if A is singular.
Tensor sparse_solve(const Tensor& rows, const Tensor& columns, const Tensor& values,
                    const Tensor& b);

// The x with (AᵀA + diag(diagonal)) x = b, or NaN if that is not positive definite.
Tensor sparse_normal_solve(const Tensor& rows, const Tensor& columns, const Tensor& values,
                           const Tensor& diagonal, const Tensor& b);

}  // namespace lamina::internal::solvers
