// Complex ops are real ops on the parts. So their derivatives, batching, fusion, export and CUDA
// kernels are those of real tensors, and a gradient is dL/dx + i dL/dy, as in PyTorch.
#pragma once

#include <initializer_list>
#include <utility>

#include "lamina/ops/support/rules.h"

namespace lamina::internal {

// The parts of a complex tensor, as pure views, or of a result.
struct Parts {
  Tensor re;
  Tensor im;
};

// A real tensor has zeros for its imaginary part.
Parts parts_of(const Tensor& z);

// A new, contiguous tensor. The parts broadcast.
Tensor joined_parts(const Tensor& re, const Tensor& im);
inline Tensor joined_parts(const Parts& z) { return joined_parts(z.re, z.im); }

// a b, where `product` multiplies two real tensors, and a / b.
Parts product_of(const Parts& a, const Parts& b, const Primitive& product = kMul);
Parts quotient_of(const Parts& a, const Parts& b, bool of_tangent = false);

// The same view of the pairs.
StridedAttributes in_pairs(StridedAttributes view);

// Complex matrices [..., m, n] as real ones [..., m, 2 n] whose rows hold pairs, and back.
Tensor interleaved(const Tensor& a);
Tensor from_interleaved(const Tensor& rows, SymInt columns);

// The real matrices [..., 2 m, 2 n] with the block [x, -y; y, x] for each x + i y, or for its
// conjugate. Sums, products, inverses and Cholesky factors of such matrices have that form too.
Tensor real_matrix(const Tensor& a, bool conjugate = false);

// Sets Primitive::on_complex. Call it from a function marked LAMINA_REGISTERS_KERNELS.
using ComplexRule = TensorList (*)(const Call&);
inline void add_complex_rules(
    std::initializer_list<std::pair<const Primitive&, ComplexRule>> rules) {
  for (const auto& [primitive, rule] : rules) primitive.on_complex = rule;
}

}  // namespace lamina::internal
