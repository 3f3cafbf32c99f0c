#include "lamina/ops/linalg/decompositions.h"

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/linalg/matrices.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
namespace internal {
namespace {

Factors factors_of(const Call& call) { return call.get<FactorAttributes>().factors; }

TensorList factorise(const Primitive& primitive, const Tensor& a, Factors factors) {
  return dispatch_all(primitive, {a}, FactorAttributes{factors});
}

// The shape of an orthogonal factor of a matrix with `k` singular values.
Shape factor_shape(const Call& call, SymInt rows, SymInt k) {
  if (factors_of(call) == Factors::kNone) return {0, 0};
  return {rows, factors_of(call) == Factors::kComplete ? rows : k};
}

// 1 / x for an [..., i, j] made of `values`, and 0 where x is no more than their rounding error.
Tensor reciprocal_unless_tied(const Tensor& x, const Tensor& values) {
  // Decomposing adds to the error in float64 only: float32 is decomposed in float64 too.
  const double rounding = (x.dtype() == DType::kFloat64 ? 64 : 8) * epsilon(x.dtype());
  const Tensor largest = unsqueeze(amax(abs(detach(values)), -1, /*keepdim=*/true), -1);
  return where(abs(detach(x)) <= rounding * largest, 0.0, reciprocal(x));
}

// 1 / (values[j] - values[i]) at [i, j].
Tensor inverse_gaps(const Tensor& values) {
  return reciprocal_unless_tied(unsqueeze(values, -2) - unsqueeze(values, -1), values);
}

// The diagonal of uᵀ da v.
Tensor value_tangents(const Tensor& u, const Tensor& da, const Tensor& v) {
  return sum(scale(matmul(da, v), u), -2);
}

// Tied vectors are held still, so as `a` moves, its factors come to miss it by a `residual` that
// couples them. That is zero here, but its derivative is not. The rules correct for it to first
// order, which makes their own derivatives exact. This drops the residual's rounding error.
Tensor drift(const Tensor& residual) { return residual - detach(residual); }

// ---- Cholesky.

TensorType infer_cholesky(const Call& call, int) {
  check_square("cholesky", call.x());
  return call.x().type();
}

// L⁻¹ da L⁻ᵀ = X + Xᵀ, where X = L⁻¹ dL is lower triangular.
TensorList cholesky_jvp(const JvpCall& call) {
  const Tensor& l = call.y();
  const Tensor half = solve_left(l, mirror_lower(call.t()), {SolveAttributes::kLower});
  const Tensor both = solve_left(l, half.mT(), {SolveAttributes::kLower});
  const Tensor x = scale(tril(both), 1.0 - 0.5 * eye(l.size(-1), l.options()));
  return results(matmul(l, x));
}

// ---- Symmetric eigenproblems.

TensorType infer_eigh(const Call& call, int output) {
  check_square("eigh", call.x());
  const SymInt n = call.x().size(-1);
  return batched_type(call, output == 0 ? Shape{n} : factor_shape(call, n, n));
}

TensorList eigh_jvp(const JvpCall& call) {
  if (call.x().numel() == 0) return TensorList(2);
  const Tensor da = mirror_lower(call.t());
  if (factors_of(call) == Factors::kNone) {
    const Tensor v = factorise(kEigh, call.x(), Factors::kReduced)[1];
    return results(value_tangents(v, da, v), Tensor());
  }
  const Tensor& v = call.y(1);
  const Tensor gaps = inverse_gaps(call.y(0));
  const Tensor p = matmul(v.mT(), matmul(da, v));
  const Tensor coupling =
      drift(matmul(v.mT(), matmul(mirror_lower(call.x()), v)) - diag_embed(call.y(0)));
  const Tensor correction = matmul(coupling, scale(p, gaps));
  return results(clone(diagonal(p, 0, -2, -1)),
                 matmul(v, scale(p + correction + correction.mT(), gaps)));
}

// ---- Singular values.

TensorType infer_svd(const Call& call, int output) {
  const Tensor& a = call.x();
  check_matrices("svd", a);
  const SymInt k = sym_min(a.size(-2), a.size(-1));
  return batched_type(call, output == 0 ? Shape{k} : factor_shape(call, a.size(output - 3), k));
}

// The tangent of U, given `turn` = Uᵀ dU for its first k columns and `image` = da V. That of V is
// the same for aᵀ.
Tensor singular_vector_tangent(const Tensor& factor, const Tensor& s, const Tensor& turn,
                               const Tensor& image) {
  const SymInt k = s.size(-1);
  if (factor.size(-2) == k) return matmul(factor, turn);
  const Tensor u = slice(factor, -1, 0, k);
  const Tensor pull = scale(image, reciprocal_unless_tied(unsqueeze(s, -2), s));
  Tensor du = matmul(u, turn - matmul(u.mT(), pull)) + pull;
  if (factor.size(-1) == k) return du;
  const Tensor extra = slice(factor, -1, k);
  return cat({du, -matmul(u, matmul(pull.mT(), extra))}, -1);
}

// {dU, dV}. In Uᵀ da V = (Uᵀ dU) S + dS - S (Vᵀ dV), the symmetric part fixes the sum of the two
// skew matrices, and the skew part their difference.
std::pair<Tensor, Tensor> singular_vector_tangents(const Tensor& all_u, const Tensor& s,
                                                   const Tensor& all_v, const Tensor& da) {
  const Tensor u = slice(all_u, -1, 0, s.size(-1));
  const Tensor image = matmul(da, slice(all_v, -1, 0, s.size(-1)));
  const Tensor p = matmul(u.mT(), image);
  const Tensor inverse_sums = reciprocal_unless_tied(unsqueeze(s, -2) + unsqueeze(s, -1), s);
  const Tensor together = scale(p + p.mT(), 0.5 * inverse_gaps(s));
  const Tensor apart = scale(p - p.mT(), 0.5 * inverse_sums);
  return {singular_vector_tangent(all_u, s, together + apart, image),
          singular_vector_tangent(all_v, s, together - apart, matmul(da.mT(), u))};
}

// How the columns of `x` move in the least rotation that moves the orthonormal `u` by `du`.
Tensor carried(const Tensor& x, const Tensor& u, const Tensor& du) {
  const Tensor inside = matmul(u.mT(), x);
  if (u.size(-2) == u.size(-1)) return matmul(du, inside);
  return matmul(du, inside) - matmul(u, matmul(du.mT(), x - matmul(u, inside)));
}

TensorList svd_jvp(const JvpCall& call) {
  if (call.x().numel() == 0) return TensorList(3);
  const Tensor& da = call.t();
  if (factors_of(call) == Factors::kNone) {
    const TensorList svd = factorise(kSvd, call.x(), Factors::kReduced);
    return results(value_tangents(svd[1], da, svd[2]), Tensor(), Tensor());
  }
  const Tensor& s = call.y(0);
  const Tensor u = slice(call.y(1), -1, 0, s.size(-1));
  const Tensor v = slice(call.y(2), -1, 0, s.size(-1));
  const Tensor residual = drift(call.x() - matmul(u * unsqueeze(s, -2), v.mT()));
  const auto [rough_du, rough_dv] = singular_vector_tangents(u, s, v, da);
  const Tensor rest =
      da - carried(residual, u, rough_du) - carried(residual.mT(), v, rough_dv).mT();
  const auto [du, dv] = singular_vector_tangents(call.y(1), s, call.y(2), rest);
  return results(value_tangents(u, da, v), du, dv);
}

// ---- QR.

TensorType infer_qr(const Call& call, int output) {
  const Tensor& a = call.x();
  check_matrices("qr", a);
  if (factors_of(call) == Factors::kNone) fail("qr: the primitive always computes Q");
  const Shape q = factor_shape(call, a.size(-2), sym_min(a.size(-2), a.size(-1)));
  return batched_type(call, output == 0 ? q : Shape{q[1], a.size(-1)});
}

// Qᵀ da R⁻¹ = Qᵀ dQ + dR R⁻¹, a skew matrix plus an upper triangular one.
TensorList qr_jvp(const JvpCall& call) {
  if (call.x().numel() == 0) return TensorList(2);
  const Tensor& da = call.t();
  const Tensor& q = call.y(0);
  const Tensor& r = call.y(1);
  // The other columns fix the last one of a square Q, so its pivot, which may be 0, is left out.
  const SymInt pivots = sym_min(da.size(-2) - 1, da.size(-1));
  const Tensor leading = slice(slice(r, -2, 0, pivots), -1, 0, pivots);
  const Tensor pull = solve_right(leading, slice(da, -1, 0, pivots), {SolveAttributes::kUpper});
  const Tensor inside = matmul(q.mT(), pull);
  const Tensor below = constant_pad_nd(tril(inside, -1), {0, q.size(-1) - pivots});
  const Tensor turn = below - below.mT();
  const bool square = q.size(-2) == q.size(-1);
  return results(square ? matmul(q, turn) : matmul(q, turn - inside) + pull,
                 triu(matmul(q.mT(), da) - matmul(turn, r)));
}

// `a`, with the triangle that `uplo` names as its lower one.
Tensor lower_side(const char* op, const Tensor& a, std::string_view uplo) {
  check_square(op, a);
  if (uplo == "L" || uplo == "l") return a;
  if (uplo == "U" || uplo == "u") return a.mT();
  fail(op, ": uplo must be \"L\" or \"U\", but got \"", uplo, "\"");
}

}  // namespace

constinit const Primitive kCholesky = {
    .name = "cholesky", .infer = infer_cholesky, .jvp = cholesky_jvp, .batch = batch_leading};

constinit const Primitive kEigh = {.name = "eigh",
                                   .infer = infer_eigh,
                                   .jvp = eigh_jvp,
                                   .batch = batch_leading,
                                   .output_count = 2};

constinit const Primitive kSvd = {
    .name = "svd", .infer = infer_svd, .jvp = svd_jvp, .batch = batch_leading, .output_count = 3};

constinit const Primitive kQr = {
    .name = "qr", .infer = infer_qr, .jvp = qr_jvp, .batch = batch_leading, .output_count = 2};

}  // namespace internal

using internal::factorise;
using internal::Factors;
using internal::TensorList;

Tensor cholesky(const Tensor& a, bool upper) {
  internal::check_square("cholesky", a);
  if (upper) return clone(cholesky(a.mT()).mT());
  return internal::dispatch(internal::kCholesky, {a});
}

std::tuple<Tensor, Tensor> eigh(const Tensor& a, std::string_view uplo) {
  const TensorList out =
      factorise(internal::kEigh, internal::lower_side("eigh", a, uplo), Factors::kReduced);
  return {out[0], out[1]};
}

Tensor eigvalsh(const Tensor& a, std::string_view uplo) {
  return factorise(internal::kEigh, internal::lower_side("eigvalsh", a, uplo), Factors::kNone)[0];
}

std::tuple<Tensor, Tensor> qr(const Tensor& a, std::string_view mode) {
  internal::check_matrices("qr", a);
  if (mode != "reduced" && mode != "complete" && mode != "r") {
    internal::fail("qr: mode must be \"reduced\", \"complete\" or \"r\", but got \"", mode, "\"");
  }
  const TensorList out =
      factorise(internal::kQr, a, mode == "complete" ? Factors::kComplete : Factors::kReduced);
  return {mode == "r" ? zeros({0}, a.options()) : out[0], out[1]};
}

std::tuple<Tensor, Tensor, Tensor> svd(const Tensor& a, bool full_matrices) {
  internal::check_matrices("svd", a);
  const TensorList out =
      factorise(internal::kSvd, a, full_matrices ? Factors::kComplete : Factors::kReduced);
  return {out[1], out[0], clone(out[2].mT())};
}

Tensor svdvals(const Tensor& a) {
  internal::check_matrices("svdvals", a);
  return factorise(internal::kSvd, a, Factors::kNone)[0];
}

}  // namespace lamina
