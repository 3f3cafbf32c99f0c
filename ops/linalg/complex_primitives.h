// The factorisations that have kernels for complex matrices. The other ops of linear algebra work
// on the real form of such a matrix: see ops/linalg/complex.cc.
#pragma once

#include "lamina/ops/linalg/primitives.h"

namespace lamina::internal {

// As kLu, kQr, kEigh and kSvd. Eigenvalues, singular values and the diagonal of R are real.
extern const Primitive kComplexLu, kComplexQr, kComplexEigh, kComplexSvd;

// {values, vectors} of a complex matrix, with FactorAttributes. The values ascend by their real
// parts, and then by their imaginary ones. The vectors have length 1.
extern const Primitive kEig;

// In an eigenvector, or a column of V, the first component whose modulus is this share of the
// largest is real and positive. With the largest itself, rounding would choose among equal ones.
inline constexpr double kLeadingShare = 0.999;

}  // namespace lamina::internal
