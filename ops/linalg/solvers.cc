#include "lamina/ops/linalg/solvers.h"

#include <string>

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/linalg/decompositions.h"
#include "lamina/ops/linalg/lu.h"
#include "lamina/ops/linalg/matrices.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/sorting.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/range.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
namespace internal {
namespace {

// ---- Square systems.

SolveAttributes transposed(SolveAttributes how) {
  if (how.part != SolveAttributes::kWhole) {
    const bool lower = how.part == SolveAttributes::kLower;
    how.part = lower ? SolveAttributes::kUpper : SolveAttributes::kLower;
  }
  return how;
}

TensorType infer_solve(const Call& call, int) {
  const Tensor& a = call.x(0);
  const Tensor& b = call.x(1);
  check_square("solve", a);
  check_matrices("solve", b);
  if (b.size(-2) != a.size(-1)) fail("solve: ", b.type(), " does not fit ", a.type());
  return batched_type(call, {b.size(-2), b.size(-1)});
}

// a dx = db - da x.
TensorList solve_jvp(const JvpCall& call) {
  const auto& how = call.get<SolveAttributes>();
  if (!call.t(0).defined()) return again(call, {call.x(0), call.t(1)});
  const Tensor da = how.part == SolveAttributes::kWhole   ? call.t(0)
                    : how.part == SolveAttributes::kLower ? tril(call.t(0))
                                                          : triu(call.t(0));
  const Tensor shift = matmul(da, call.y());
  return again(call, {call.x(0), call.t(1).defined() ? call.t(1) - shift : -shift});
}

TensorList solve_transpose(const TransposeCall& call) {
  const SolveAttributes how = transposed(call.get<SolveAttributes>());
  const Tensor whole = solve_left(call.x(0).mT(), call.cotangent(), how);
  return results(Tensor(),
                 sum_to(zero_where_unread(whole, call.cotangent(), -2), call.x(1).shape()));
}

// ---- The pseudoinverse.

TensorType infer_pinv(const Call& call, int output) {
  const Tensor& a = call.x();
  for (size_t i = 0; i < 3; ++i) check_matrices("pinv", call.x(i));
  for (size_t i = 1; i < 3; ++i) {
    if (call.x(i).size(-2) != 1 || call.x(i).size(-1) != 1) {
      fail("pinv: expected one tolerance per matrix, but got ", call.x(i).type());
    }
  }
  if (output == 0) return batched_type(call, {a.size(-1), a.size(-2)});
  return {batched_type(call, {}).shape, DType::kInt64, a.device()};
}

// dP = -P da P + P Pᵀ daᵀ (I - a P) + (I - P a) daᵀ Pᵀ P. Unlike a derivative through the singular
// vectors, this does not mind repeated singular values. For a tall `a` no product is m by m.
Tensor tall_pinv_tangent(const Tensor& a, const Tensor& da, const Tensor& p, const Tensor& rank) {
  const Tensor p_da = matmul(p, da);
  // P Pᵀ itself may be out of range.
  const Tensor unit =
      p.numel() == 0 ? ones({}, p.options()) : unit_for(amax(abs(detach(p)), {-2, -1}, true));
  const Tensor outside_range = matmul(matmul(p / unit, p.mT()), scale(da.mT(), unit));
  const Tensor null_space = matmul(p_da.mT(), p);
  // At full rank a projector is zero, and computing it would only magnify rounding errors.
  const Tensor ranks = unsqueeze(unsqueeze(rank, -1), -1);
  return where(ranks < a.size(-2), outside_range - matmul(matmul(outside_range, a), p), 0.0) +
         where(ranks < a.size(-1), null_space - matmul(matmul(p, a), null_space), 0.0) -
         matmul(p_da, p);
}

TensorList pinv_jvp(const JvpCall& call) {
  const Tensor& a = call.x();
  const Tensor& da = call.t();
  if (!da.defined()) return TensorList(2);
  if (a.size(-2) >= a.size(-1)) {
    return results(tall_pinv_tangent(a, da, call.y(0), call.y(1)), Tensor());
  }
  return results(tall_pinv_tangent(a.mT(), da.mT(), call.y(0).mT(), call.y(1)).mT(), Tensor());
}

// A tolerance for the matrices of `a`, as the primitive takes it.
Tensor tolerance_for(const char* op, const Tensor& a, const Operand& value) {
  const Tensor tolerance = as_tensor(value, real_dtype(a.dtype()), a.device());
  if (!broadcasts_to(tolerance.shape(), batch_shape(a))) {
    fail(op, ": the tolerance ", describe(value), " does not broadcast to the batch of ", a.type());
  }
  return with_rank(unsqueeze(unsqueeze(tolerance, -1), -1), a.dim());
}

TensorList pinv_and_rank(const char* op, const Tensor& a, const std::optional<Operand>& atol,
                         const std::optional<Operand>& rtol) {
  const Tensor absolute = tolerance_for(op, a, atol.value_or(0.0));
  if (rtol) return dispatch_all(kPinv, {a, absolute, tolerance_for(op, a, *rtol)});
  const Tensor rounding =
      tolerance_for(op, a, epsilon(a.dtype())) * sym_max(a.size(-2), a.size(-1));
  return dispatch_all(kPinv, {a, absolute, where(absolute > 0, 0.0, rounding)});
}

// ---- Checking right-hand sides.

// Whether `b` is one vector, or one for each matrix of `a`.
bool holds_vectors(const Tensor& a, const Tensor& b) {
  return b.dim() == 1 || b.shape() == subshape(a.shape(), 0, a.dim() - 1);
}

// Throws unless a x = b, or without `left` x a = b, makes sense for matrices or for `vectors`.
void check_system(const char* op, const Tensor& a, const Tensor& b, bool left, bool vectors) {
  check_same_dtype(op, a, b);
  check_same_device(op, a, b);
  if (!vectors) check_matrices(op, b);
  const auto refuse = [&](const std::string& cause) {
    fail(op, ": cannot solve ", left ? "a x = b" : "x a = b", " for a = ", a.type(),
         " and b = ", b.type(), ": ", cause);
  };
  const SymInt size = b.size(vectors || !left ? -1 : -2);
  if (size != a.size(-2)) refuse(text("the sizes ", a.size(-2), " and ", size, " differ"));
  Shape batch = batch_shape(a);
  if (!vectors && !broadcast_into(batch, batch_shape(b))) refuse("the batches do not broadcast");
}

}  // namespace

constinit const Primitive kSolve = {.name = "solve",
                                    .family = Family::kMatrixFunction,
                                    .attributes = &kSchema<SolveAttributes>,
                                    .infer = infer_solve,
                                    .jvp = solve_jvp,
                                    .transpose = solve_transpose,
                                    .batch = batch_broadcasting,
                                    .operand_count = 2};

constinit const Primitive kPinv = {.name = "pinv",
                                   .family = Family::kMatrixFunction,
                                   .infer = infer_pinv,
                                   .jvp = pinv_jvp,
                                   .batch = batch_broadcasting,
                                   .operand_count = 3,
                                   .output_count = 2};

Tensor solve_left(const Tensor& a, const Tensor& b, const SolveAttributes& how) {
  return dispatch(kSolve, {with_rank(a, b.dim()), with_rank(b, a.dim())}, how);
}

Tensor solve_right(const Tensor& a, const Tensor& b, const SolveAttributes& how) {
  return clone(solve_left(a.mT(), b.mT(), transposed(how)).mT());
}

}  // namespace internal

using internal::solve_left;
using internal::solve_right;
using internal::SolveAttributes;

namespace {

Tensor solved(const char* op, const Tensor& a, const Tensor& b, bool left, bool checks) {
  internal::check_square(op, a);
  const bool vectors = internal::holds_vectors(a, b);
  internal::check_system(op, a, b, left, vectors);
  const SolveAttributes how = {SolveAttributes::kWhole, checks ? op : nullptr};
  if (vectors) return squeeze(solve_left(left ? a : a.mT(), unsqueeze(b, -1), how), -1);
  return left ? solve_left(a, b, how) : solve_right(a, b, how);
}

Tensor first_zero_pivot(const Tensor& a) {
  return internal::first_flagged(diagonal(std::get<0>(lu_factor(detach(a))), 0, -2, -1) == 0);
}

}  // namespace

Tensor solve(const Tensor& a, const Tensor& b, bool left) {
  return solved("solve", a, b, left, /*checks=*/true);
}

Tensor inv(const Tensor& a) {
  internal::check_square("inv", a);
  return solve_left(a, internal::identity_like(a), {SolveAttributes::kWhole, "inv"});
}

std::tuple<Tensor, Tensor> solve_ex(const Tensor& a, const Tensor& b, bool left) {
  Tensor x = solved("solve_ex", a, b, left, /*checks=*/false);
  return {std::move(x), first_zero_pivot(left ? a : a.mT())};
}

std::tuple<Tensor, Tensor> inv_ex(const Tensor& a) {
  internal::check_square("inv_ex", a);
  return {solve_left(a, internal::identity_like(a), {SolveAttributes::kWhole}),
          first_zero_pivot(a)};
}

Tensor lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left, bool adjoint) {
  internal::check_square("lu_solve", lu);
  internal::check_system("lu_solve", lu, b, left, /*vectors=*/false);
  internal::check_same_device("lu_solve", lu, pivots);
  if (pivots.shape() != internal::subshape(lu.shape(), 0, lu.dim() - 1)) {
    internal::fail("lu_solve: the pivots ", pivots.type(), " do not go with the factors ",
                   lu.type());
  }
  if (!left) return clone(lu_solve(lu, pivots, b.mH(), true, !adjoint).mH());
  const Tensor order = internal::row_order("lu_solve", pivots, lu.size(-1));
  if (adjoint) {
    const Tensor x =
        solve_triangular(lu.mH(), solve_triangular(lu.mH(), b, false), true, true, true);
    return internal::rows_in_order(x, argsort(order, -1));
  }
  return solve_triangular(
      lu, solve_triangular(lu, internal::rows_in_order(b, order), false, true, true), true);
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left,
                        bool unitriangular) {
  internal::check_square("solve_triangular", a);
  internal::check_system("solve_triangular", a, b, left, /*vectors=*/false);
  const Tensor triangle =
      unitriangular ? where(eye(a.size(-1), {DType::kBool, a.device()}), 1.0, a) : a;
  const SolveAttributes how = {upper ? SolveAttributes::kUpper : SolveAttributes::kLower};
  return left ? solve_left(triangle, b, how) : solve_right(triangle, b, how);
}

Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper) {
  internal::check_square("cholesky_solve", factor);
  internal::check_system("cholesky_solve", factor, b, /*left=*/true, /*vectors=*/false);
  const Tensor l = upper ? factor.mH() : factor;
  return solve_left(l.mH(), solve_left(l, b, {SolveAttributes::kLower}), {SolveAttributes::kUpper});
}

Tensor pinv(const Tensor& a, const std::optional<Operand>& atol, const std::optional<Operand>& rtol,
            bool hermitian) {
  (hermitian ? internal::check_square : internal::check_matrices)("pinv", a);
  return internal::pinv_and_rank("pinv", hermitian ? internal::mirror_lower(a) : a, atol, rtol)[0];
}

std::tuple<Tensor, Tensor, Tensor, Tensor> lstsq(const Tensor& a, const Tensor& b,
                                                 std::optional<double> rcond,
                                                 std::string_view driver) {
  internal::check_matrices("lstsq", a);
  const bool vectors = internal::holds_vectors(a, b);
  internal::check_system("lstsq", a, b, /*left=*/true, vectors);
  const bool gives_all = driver == "gelsd" || driver == "gelss";
  if (!gives_all && driver != "gels" && driver != "gelsy") {
    internal::fail("lstsq: driver must be \"gels\", \"gelsy\", \"gelsd\" or \"gelss\", but got \"",
                   driver, "\"");
  }
  // As in LAPACK, a negative `rcond` asks for the machine's precision.
  if (rcond && *rcond < 0) rcond = internal::epsilon(a.dtype());

  const Tensor columns = vectors ? unsqueeze(b, -1) : b;
  const internal::TensorList inverse = internal::pinv_and_rank("lstsq", a, {}, rcond);
  // Multiplying by an inverse leaves a residual that grows with the condition number. The
  // correction removes it, and is zero in exact arithmetic.
  const Tensor rough = matmul(inverse[0], columns);
  const Tensor x = rough + matmul(inverse[0], columns - matmul(a, rough));

  const Shape batch = internal::batch_shape(x);
  const bool gives_residuals = driver != "gelsy" && a.size(-2) > a.size(-1);
  const SymInt k = sym_min(a.size(-2), a.size(-1));
  const Tensor none = zeros({0}, {internal::real_dtype(a.dtype()), a.device()});
  const auto squares = [](const Tensor& z) {
    return z.is_complex() ? (z * z.conj()).real() : square(z);
  };
  return {vectors ? squeeze(x, -1) : x,
          gives_residuals ? sum(squares(matmul(a, x) - columns), -2) : none,
          driver != "gels" ? clone(expand(inverse[1], batch)) : zeros({0}, inverse[1].options()),
          gives_all ? clone(expand(svdvals(a), internal::joined(batch, {k}))) : clone(none)};
}

}  // namespace lamina
