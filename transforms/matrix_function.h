// A scalar function of your own, applied to the eigenvalues of a symmetric matrix.
#pragma once

#include "absl/functional/function_ref.h"
#include "lamina/core/tensor.h"

namespace lamina {
namespace internal {
Tensor matrix_function(const Tensor& a, absl::FunctionRef<Tensor(const Tensor&)> f);
}  // namespace internal

// V f(values) Vᵀ for the symmetric matrix (a + aᵀ) / 2 = V diag(values) Vᵀ, with the derivatives
// that ops/linalg/spectral.h describes:
//
//   matrix_function(a, [](const Tensor& x) { return pow(x, -0.5); })
//
// `f` gets the eigenvalues in float64, and must act on each by itself. It may capture tensors, and
// derivatives reach those too.
template <class F = Tensor (*)(const Tensor&)>
Tensor matrix_function(const Tensor& a, F f) {
  return internal::matrix_function(a, [&](const Tensor& x) -> Tensor { return f(x); });
}

}  // namespace lamina
