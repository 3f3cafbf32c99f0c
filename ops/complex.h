// Making complex tensors, and taking them apart. docs/complex.md lists the other ops that take
// them.
#pragma once

#include "lamina/core/tensor.h"

namespace lamina {

// real + i imag, and abs e^(i angle). The operands are both float32 or both float64, and broadcast.
Tensor complex(const Tensor& real, const Tensor& imag);
Tensor polar(const Tensor& abs, const Tensor& angle);

// Views of the parts. A real tensor is its own real part, and `imag` refuses it.
Tensor real(const Tensor& z);
Tensor imag(const Tensor& z);

// The view that has each number's two parts in a last dim of size 2.
Tensor view_as_real(const Tensor& z);
// The reverse. The last stride must be 1, and the other strides and the offset even.
Tensor view_as_complex(const Tensor& pairs);

// The conjugate, as a copy. A real tensor is returned as it is.
Tensor conj(const Tensor& z);
// The argument, in [-π, π]. That of a real number is 0 or π.
Tensor angle(const Tensor& z);
// z / |z|, and 0 at 0. For a real tensor it is `sign`.
Tensor sgn(const Tensor& z);

namespace internal {
// For code that treats a complex number as two real ones.
inline Tensor real_view(const Tensor& x) { return x.is_complex() ? view_as_real(x) : x; }
}  // namespace internal

}  // namespace lamina
