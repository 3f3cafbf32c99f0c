#include "lamina/ops/linalg/matrices.h"

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina::internal {

void check_matrices(const char* op, const Tensor& a) {
  if (a.dim() < 2) fail(op, ": expected a matrix or a batch of matrices, but got ", a.type());
  if (a.dtype() != DType::kFloat32 && a.dtype() != DType::kFloat64 && !a.is_complex()) {
    fail(op, ": expected float32, float64 or a complex dtype, but got ", a.type(),
         ". Convert it with to().");
  }
}

void check_square(const char* op, const Tensor& a) {
  check_matrices(op, a);
  if (a.size(-2) != a.size(-1)) fail(op, ": expected square matrices, but got ", a.type());
}

TensorType batched_type(const Call& call, const Shape& trailing) {
  const char* op = call.primitive.name;
  const Tensor& a = call.x();
  check_matrices(op, a);
  Shape batch = batch_shape(a);
  for (size_t i = 1; i < call.operands.size(); ++i) {
    const Tensor& other = call.x(i);
    check_same_dtype(op, a, other);
    check_same_device(op, a, other);
    if (other.dim() != a.dim() || !broadcast_into(batch, batch_shape(other))) {
      fail(op, ": the batches of ", a.type(), " and ", other.type(), " do not broadcast");
    }
  }
  return {joined(batch, trailing), a.dtype(), a.device()};
}

Tensor with_rank(const Tensor& x, int64_t rank) {
  if (x.dim() >= rank) return x;
  return expand(x, joined(Shape(static_cast<size_t>(rank - x.dim()), 1), x.shape()));
}

Tensor mirror_lower(const Tensor& a) {
  const SymInt n = a.size(-1);
  const Tensor whole = where(tril(ones({n, n}, {DType::kBool, a.device()})), a, a.mH());
  return a.is_complex() ? where(eye(n, {DType::kBool, a.device()}), a.real(), whole) : whole;
}

Tensor first_flagged(const Tensor& flags) {
  const Tensor clear = sum(cumsum(flags, -1) == 0, -1);
  return where(clear < flags.size(-1), clear + 1, 0).to(DType::kInt32);
}

Tensor identity_like(const Tensor& a) { return expand(eye(a.size(-1), a.options()), a.shape()); }

}  // namespace lamina::internal
