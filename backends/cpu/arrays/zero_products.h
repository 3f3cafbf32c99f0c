// Sums of products in which an exact zero wins over infinity and NaN, from kernels that follow
// IEEE.
#pragma once

#include "absl/functional/function_ref.h"
#include "lamina/core/dense.h"

namespace lamina::internal::cpu {

// Fills the contiguous `out` with sums of products of an element of `a` and one of `b`.
using Bilinear = absl::FunctionRef<void(const Dense& out, const Dense& a, const Dense& b)>;

// Calls `product`, and takes out each NaN that came only from products with a zero. The tensors are
// all float32 or all float64. A result with NaN takes four times as long.
void multiply_with_zeros_winning(Bilinear product, const Dense& out, const Dense& a,
                                 const Dense& b);

}  // namespace lamina::internal::cpu
