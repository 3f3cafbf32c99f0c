#include "lamina/ops/matmul.h"

#include <algorithm>

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
namespace internal {
namespace {

// The leading dims of the product. Vectors are allowed.
Shape check_product(const char* op, const Tensor& a, const Tensor& b) {
  const auto refuse = [&](const auto&... why) {
    fail(op, ": cannot multiply ", a.type(), " by ", b.type(), ": ", why...);
  };
  if (a.dim() == 0 || b.dim() == 0) refuse("neither may be 0-dim. Use * instead.");
  if (a.dtype() != b.dtype()) refuse("the dtypes differ. Convert one with to().");
  if (a.dtype() == DType::kBool) refuse("it is not defined for bool");
  check_same_device(op, a, b);
  const SymInt a_inner = a.shape().back();
  const SymInt b_inner = b.shape()[std::max<int64_t>(b.dim() - 2, 0)];
  if (a_inner != b_inner) refuse("the inner sizes ", a_inner, " and ", b_inner, " differ");
  Shape batch = batch_shape(a);
  if (!broadcast_into(batch, batch_shape(b))) refuse("the leading dims do not broadcast");
  return batch;
}

// The product of stacks of matrices. Where one side is a single matrix, the other's stack is folded
// into one product, whose transpose then needs no sum over the stack.
Tensor multiply(const Primitive& kind, const Tensor& a, const Tensor& b) {
  if (a.dim() == 2 && b.dim() == 2) return dispatch(kind, {a, b});
  Shape batch = batch_shape(a);
  broadcast_into(batch, batch_shape(b));
  const SymInt rows = a.size(-2);
  const SymInt inner = a.size(-1);
  const SymInt columns = b.size(-1);
  const Shape shape = joined(batch, {rows, columns});
  if (identical(product(batch_shape(b)), 1)) {
    return reshaped(
        multiply(kind, reshaped(a, {product(batch) * rows, inner}), reshaped(b, {inner, columns})),
        shape);
  }
  if (identical(product(batch_shape(a)), 1) && identical(columns, 1)) {
    return reshaped(
        multiply(kind, reshaped(b, {product(batch), inner}), reshaped(a, {rows, inner}).mT()),
        shape);
  }
  const auto at_full_rank = [&](const Tensor& x) {
    return reshaped(x, joined(Shape(shape.size() - x.shape().size(), 1), x.shape()));
  };
  return dispatch(kind, {at_full_rank(a), at_full_rank(b)});
}

Tensor checked_product(const char* op, const Tensor& a, const Tensor& b,
                       const Primitive& kind = kMatmul) {
  Shape shape = check_product(op, a, b);
  if (a.dim() > 1) shape.push_back(a.size(-2));
  if (b.dim() > 1) shape.push_back(b.size(-1));
  return reshaped(multiply(kind, a.dim() == 1 ? reshaped(a, {1, a.size(0)}) : a,
                           b.dim() == 1 ? reshaped(b, {b.size(0), 1}) : b),
                  shape);
}

Tensor product_of_ranks(const char* op, const Tensor& a, int64_t a_rank, const Tensor& b,
                        int64_t b_rank) {
  if (a.dim() != a_rank || b.dim() != b_rank) {
    fail(op, ": needs a ", a_rank, "-dim and a ", b_rank, "-dim tensor, and got ", a.type(),
         " and ", b.type(), ". matmul() takes other ranks.");
  }
  return checked_product(op, a, b);
}

bool is_half(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }

TensorType infer_product(const Call& call, int /*output*/) {
  const Tensor& a = call.x(0);
  const Tensor& b = call.x(1);
  check_rank_at_least("matmul", a, 2);
  check_rank("matmul", b, a.dim());
  if (&call.primitive == &kScaleMatmul) check_inexact("scale_matmul", a);
  const bool widens = &call.primitive == &kWideMatmul;
  if (widens && !is_half(a.dtype()))
    fail("wide_matmul: needs float16 or bfloat16, and got ", a.type());
  return {joined(check_product("matmul", a, b), {a.size(-2), b.size(-1)}),
          widens ? DType::kFloat32 : a.dtype(), a.device()};
}

// As for an element-wise product, a factor's zeros win unless both tangents are steep.
TensorList product_jvp(const JvpCall& call) {
  const bool is_plain = call.is_steep(0) && call.is_steep(1) && &call.primitive != &kScaleMatmul;
  const Primitive& kind = is_plain ? kMatmul : kScaleMatmul;
  return results(
      add_tangents(call.t(0).defined() ? dispatch(kind, {call.t(0), call.x(1)}) : Tensor(),
                   call.t(1).defined() ? dispatch(kind, {call.x(0), call.t(1)}) : Tensor())
          .to(call.y().dtype()));
}

TensorList transpose_product(const TransposeCall& call) {
  if (call.linear[0] && call.linear[1]) fail("a derivative rule multiplied two tangents");
  if (call.linear[0]) {
    return results(sum_to(scale_matmul(call.cotangent(), call.x(1).mT()), call.x(0).shape()),
                   Tensor());
  }
  return results(Tensor(),
                 sum_to(scale_matmul(call.x(0).mT(), call.cotangent()), call.x(1).shape()));
}

constexpr Primitive matrix_product(const char* name,
                                   decltype(Primitive::transpose) transpose = transpose_product) {
  return {.name = name,
          .family = Family::kMatrixProduct,
          .infer = infer_product,
          .jvp = product_jvp,
          .transpose = transpose,
          .batch =
              [](const BatchCall& call) {
                return results(multiply(call.primitive, call.x(0), call.x(1)));
              },
          .operand_count = 2,
          .derivative_reads = Reads::kOtherFactor,
          .can_fail = false};
}

}  // namespace

constinit const Primitive kMatmul = matrix_product("matmul");
constinit const Primitive kScaleMatmul = matrix_product("scale_matmul");
constinit const Primitive kWideMatmul = matrix_product("wide_matmul", /*transpose=*/nullptr);

Tensor scale_matmul(const Tensor& a, const Tensor& b) { return multiply(kScaleMatmul, a, b); }

Tensor wide_matmul(const Tensor& a, const Tensor& b) {
  return is_half(a.dtype()) ? checked_product("matmul", a, b, kWideMatmul)
                            : checked_product("matmul", widened(a), widened(b));
}

}  // namespace internal

using namespace internal;

Tensor matmul(const Tensor& a, const Tensor& b) { return checked_product("matmul", a, b); }
Tensor dot(const Tensor& a, const Tensor& b) { return product_of_ranks("dot", a, 1, b, 1); }
Tensor vdot(const Tensor& a, const Tensor& b) {
  return product_of_ranks("vdot", a.conj(), 1, b, 1);
}
Tensor mv(const Tensor& a, const Tensor& b) { return product_of_ranks("mv", a, 2, b, 1); }
Tensor mm(const Tensor& a, const Tensor& b) { return product_of_ranks("mm", a, 2, b, 2); }

Tensor bmm(const Tensor& a, const Tensor& b) {
  if (a.dim() == 3 && b.dim() == 3 && a.size(0) != b.size(0)) {
    fail("bmm: the batches of ", a.type(), " and ", b.type(), " differ. matmul() broadcasts them.");
  }
  return product_of_ranks("bmm", a, 3, b, 3);
}

Tensor addmm(const Tensor& input, const Tensor& a, const Tensor& b, const Scalar& beta,
             const Scalar& alpha) {
  check_same_dtype("addmm", input, a);
  const Tensor product = product_of_ranks("addmm", a, 2, b, 2);
  if (!broadcasts_to(input.shape(), product.shape())) {
    fail("addmm: cannot broadcast ", input.type(), " to the product's shape ", product.shape());
  }
  const auto times = [](const Tensor& x, const Scalar& factor) {
    const Tensor wide = widened(x);
    return is_one(factor) ? wide : dispatch(kMul, {wide, factor});
  };
  const Tensor scaled = times(product, alpha);
  return (!beta.is_complex() && beta.to<double>() == 0 ? scaled : scaled + times(input, beta))
      .to(a.dtype());
}

Tensor outer(const Tensor& a, const Tensor& b) {
  check_rank("outer", a, 1);
  check_rank("outer", b, 1);
  return reshaped(a, {a.size(0), 1}) * b;
}

Tensor kron(const Tensor& a, const Tensor& b) {
  check_same_device("kron", a, b);
  Shape coarse;
  Shape fine;
  Shape shape;
  for (int64_t back = std::max(a.dim(), b.dim()); back > 0; --back) {
    const SymInt blocks = back <= a.dim() ? a.size(-back) : SymInt(1);
    const SymInt block = back <= b.dim() ? b.size(-back) : SymInt(1);
    coarse = joined(coarse, {blocks, 1});
    fine = joined(fine, {1, block});
    shape.push_back(blocks * block);
  }
  return reshaped(reshaped(a, coarse) * reshaped(b, fine), shape);
}

Tensor cross(const Tensor& a, const Tensor& b, int64_t dim) {
  check_same_dtype("cross", a, b);
  dim = normalize_dim("cross", dim, a);
  if (a.dim() == 0 || a.dim() != b.dim() || a.size(dim) != 3 || b.size(dim) != 3 ||
      a.dtype() == DType::kBool) {
    fail("cross: needs numbers of one rank with size 3 in dim ", dim, ", and got ", a.type(),
         " and ", b.type());
  }
  broadcast_shape("cross", {a, b});
  const auto components = [&](const Tensor& x) {
    const Tensor wide = widened(x);
    return results(sliced(wide, dim, 0, 1), sliced(wide, dim, 1, 1), sliced(wide, dim, 2, 1));
  };
  const TensorList u = components(a);
  const TensorList v = components(b);
  return concatenated(
             {u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]}, dim)
      .to(a.dtype());
}

}  // namespace lamina
