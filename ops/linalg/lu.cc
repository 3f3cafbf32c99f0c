#include "lamina/ops/linalg/lu.h"

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/linalg/complex_primitives.h"
#include "lamina/ops/linalg/decompositions.h"
#include "lamina/ops/linalg/matrices.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
namespace internal {
namespace {

TensorType infer_lu(const Call& call, int output) {
  const Tensor& a = call.x();
  check_matrices("lu_factor", a);
  if (output == 0) return a.type();
  return {joined(batch_shape(a), {sym_min(a.size(-2), a.size(-1))}), DType::kInt32, a.device()};
}

// With P a = L U and X = L⁻¹ P da U⁻¹, dL is L times the part of X below its diagonal, and dU is
// the rest of X times U. The factors of a matrix that is not square are completed by the identity.
TensorList lu_jvp(const JvpCall& call) {
  const Tensor& lu = call.y(0);
  const SymInt m = lu.size(-2);
  const SymInt n = lu.size(-1);
  const SymInt k = sym_min(m, n);
  const int64_t last = lu.dim() - 1;
  const Tensor l = pad(tril(sliced(lu, last, 0, k), -1), {0, m - k}) + eye(m, lu.options());
  const Tensor u = pad(triu(sliced(lu, last - 1, 0, k)), {0, 0, 0, n - k}) +
                   eye(n, lu.options()) * (arange(n, lu.device()) >= k);
  const Tensor moved = rows_in_order(call.t(), row_order("lu_factor", call.y(1), m));
  const Tensor x =
      solve_right(u, solve_left(l, moved, {SolveAttributes::kLower}), {SolveAttributes::kUpper});
  return results(matmul(l, tril(x, -1)) + matmul(triu(x), u), Tensor());
}

constexpr Primitive lu_record() {
  return {.name = "lu_factor",
          .family = Family::kMatrixFunction,
          .infer = infer_lu,
          .jvp = lu_jvp,
          .batch = batch_leading,
          .output_count = 2,
          .can_fail = false};
}

TensorType infer_permutation(const Call& call, int /*output*/) {
  const Tensor& pivots = call.x();
  const Shape& rows = call.get<ShapeAttributes>().shape;
  if (pivots.dtype() != DType::kInt64 || pivots.dim() == 0 || rows.size() != 1 ||
      sym_min(rows[0] - pivots.size(-1), 0) != 0)
    fail("permutation: ", pivots.type(), " cannot be the pivots of ", rows, " rows");
  return {with_size(pivots.shape(), pivots.dim() - 1, rows[0]), DType::kInt64, pivots.device()};
}

}  // namespace

constinit const Primitive kLu = lu_record();
constinit const Primitive kComplexLu = complex_form("complex_lu_factor", lu_record());

constinit const Primitive kPermutation = {.name = "permutation",
                                          .family = Family::kDiscrete,
                                          .attributes = &kSchema<ShapeAttributes>,
                                          .infer = infer_permutation,
                                          .jvp = zero_jvp,
                                          .batch = batch_leading,
                                          .can_fail = false};

Tensor row_order(const char* op, const Tensor& pivots, SymInt rows) {
  if (pivots.dtype() != DType::kInt32 && pivots.dtype() != DType::kInt64)
    fail(op, ": the pivots must be int32 or int64, and are ", pivots.type());
  return dispatch(kPermutation,
                  {checked_index(op, pivots - 1, pivots.dim() - 1, rows, Negative::kRefuse)},
                  ShapeAttributes{{rows}});
}

Tensor rows_in_order(const Tensor& x, const Tensor& order) {
  const Tensor index = with_rank(unsqueeze(order, -1), x.dim());
  return gather_along(with_rank(x, index.dim()), index.dim() - 2, index);
}

}  // namespace internal

std::tuple<Tensor, Tensor> lu_factor(const Tensor& a) {
  const internal::TensorList out = internal::dispatch_all(internal::kLu, {a});
  return {out[0], out[1]};
}

}  // namespace lamina
