// Diagonalises tridiagonal and bidiagonal matrices by the implicit QR method.
//
// The rotations are gathered, and applied to the vectors many sweeps at a time, in cache and on all
// threads. A matrix of vectors may have no columns. Each function returns whether it converged.
#pragma once

#include "lamina/backends/cpu/loops/factor_loops.h"

namespace lamina::internal::cpu {

// Leaves the eigenvalues in `diagonal`, in no order.
bool diagonalise_symmetric(int64_t n, double* diagonal, double* beside, const Columns& vectors);

// Leaves the singular values in `diagonal`, in no order and with either sign. `above` has `n`
// elements, of which the last is zero.
bool diagonalise_bidiagonal(int64_t n, double* diagonal, double* above, const Columns& u,
                            const Columns& v);

}  // namespace lamina::internal::cpu
