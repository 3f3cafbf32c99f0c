// Functions of float32 or float64 matrices in the last two dims that are smooth where eigenvalues
// or singular values are equal, as at the identity. Their first and second derivatives are exact
// there and nearby. A third derivative is infinite or NaN.
#pragma once

#include "absl/functional/function_ref.h"
#include "lamina/core/tensor.h"

namespace lamina {

// The root and the logarithm of a symmetric matrix, which is taken to be (a + aᵀ) / 2. A negative
// eigenvalue gives NaN, unless rounding explains it, and a singular matrix has no derivative.
Tensor matrix_sqrt(const Tensor& a);
Tensor matrix_log(const Tensor& a);

// The matrix with orthonormal columns, or if `a` is wide, rows, that is nearest to `a`: U Vh of its
// singular value decomposition. It has a derivative where `a` has full rank.
Tensor polar_factor(const Tensor& a);

namespace internal {

// A scalar function and its first two derivatives, at each of some float64 numbers.
struct ScalarSeries {
  Tensor value;
  Tensor slope;
  Tensor curvature;
};

// V f(values) Vᵀ. `f` need give the derivatives only if it is asked to.
Tensor function_of_symmetric(
    const char* op, const Tensor& a,
    absl::FunctionRef<ScalarSeries(const Tensor& values, bool derivatives)> f);

}  // namespace internal
}  // namespace lamina
