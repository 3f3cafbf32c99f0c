#include "lamina/ops/linalg/decompositions.h"

#include <array>
#include <limits>

#include "lamina/core/types/symbols.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/complex/parts.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/linalg/complex_primitives.h"
#include "lamina/ops/linalg/matrices.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"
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

// The type of `count` real values for each matrix.
TensorType values_type(const Call& call, SymInt count) {
  TensorType type = batched_type(call, {count});
  type.dtype = real_dtype(type.dtype);
  return type;
}

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// Where `x`, a matrix of pairs of `values`, is so small that rounding would spoil a quotient by it.
Tensor is_negligible(const Tensor& x, const Tensor& values) {
  const Tensor sizes = abs(detach(values));
  // Either dtype is decomposed in float64, with an error in proportion to the largest value.
  const Tensor floor =
      unsqueeze(amax(sizes, -1, /*keepdim=*/true), -1) * (64 * epsilon(DType::kFloat64));
  const double rounding = (sizes.dtype() == DType::kFloat64 ? 0x1p16 : 32) * epsilon(x.dtype());
  const Tensor parts = sizes * rounding;
  return abs(detach(x)) <= floor + unsqueeze(parts, -1) + unsqueeze(parts, -2);
}

// The sums or differences of pairs of values: the denominators in the vectors' derivatives.
class Divisors {
 public:
  Divisors(const Tensor& pairs, const Tensor& values) {
    const Tensor diagonal = eye(values.size(-1), {DType::kBool, values.device()});
    const Tensor negligible = is_negligible(pairs, values) & ~diagonal;
    tied = any(negligible, -2, /*keepdim=*/true);
    inverses_ =
        where(diagonal, 0, where(negligible, kNaN, 1 / where(diagonal | negligible, 1, pairs)));
  }

  // `tangent` over the divisors, with zeros on the diagonal.
  Tensor quotient(const Tensor& tangent) const { return scale(tangent, inverses_); }

  // [..., 1, j]: whether the value has a tie.
  Tensor tied;

 private:
  Tensor inverses_;
};

// values[j] - values[i] at [i, j].
Tensor gaps_of(const Tensor& values) { return unsqueeze(values, -2) - unsqueeze(values, -1); }

// Tied vectors have no derivative. This division makes their cotangents NaN unless they are unused,
// even where arithmetic has made one zero.
Tensor without_tied_columns(const JvpCall& call, const Tensor& tangent, const Tensor& tied) {
  call.steepens = true;
  return unscale(tangent,
                 where(tied, kNaN, ones({}, {real_dtype(tangent.dtype()), tangent.device()})));
}

// The real diagonal of uᴴ image.
Tensor value_tangents(const Tensor& u, const Tensor& image) {
  return sum(scale(image, u.conj()).real(), -2);
}

// i Im z.
Tensor imaginary_only(const Tensor& z) { return joined_parts(zeros_of(z.real().type()), z.imag()); }

// For each column of the complex `v`: the rate at which the phase of its leading component would
// turn, times i. The kernels keep that component real.
Tensor phase_drift(const Tensor& v, const Tensor& dv) {
  const Tensor sizes = abs(detach(v));
  const Tensor is_large = sizes >= amax(sizes, -2, /*keepdim=*/true) * kLeadingShare;
  const Tensor leads = is_large & (cumsum(is_large, -2) == 1);
  const auto leading = [&](const Tensor& x) {
    return sum(where(leads, x, 0), -2, /*keepdim=*/true);
  };
  return unscale(imaginary_only(leading(dv)), leading(v.real()));
}

Tensor with_fixed_phases(const Tensor& v, const Tensor& dv) {
  return v.is_complex() ? dv - scale(phase_drift(v, dv), v) : dv;
}

// ---- Cholesky.

TensorType infer_cholesky(const Call& call, int) {
  check_square("cholesky", call.x());
  return call.x().type();
}

// The tangent of the factor `l`, from the lower triangle of `da`. Splitting it skips the products
// with zeros and the mirror image: it takes 5 n³ / 6 operations in place of 4 n³, in both modes.
Tensor factor_tangent(const Tensor& l, const Tensor& da) {
  constexpr int64_t kLargestWhole = 96;
  const SymInt n = l.size(-1);
  if (hinted(n) <= kLargestWhole) {
    // L⁻¹ da L⁻ᵀ = X + Xᵀ, where X = L⁻¹ dL is lower triangular.
    const Tensor half = solve_left(l, mirror_lower(da), {SolveAttributes::kLower});
    const Tensor both = solve_left(l, half.mT(), {SolveAttributes::kLower});
    return matmul(l, scale(tril(both), 1.0 - 0.5 * eye(n, l.options())));
  }
  const int64_t rows = l.dim() - 2;
  const int64_t columns = l.dim() - 1;
  const SymInt top = floordiv(n, 2);
  const SymInt rest = n - top;
  const auto quarters = [&](const Tensor& x) {
    const Tensor bottom = sliced(x, rows, top, rest);
    return std::array{sliced(sliced(x, rows, 0, top), columns, 0, top),
                      sliced(bottom, columns, 0, top), sliced(bottom, columns, top, rest)};
  };
  const auto [l11, l21, l22] = quarters(l);
  const auto [da11, da21, da22] = quarters(da);
  // A₁₁ = L₁₁ L₁₁ᵀ, A₂₁ = L₂₁ L₁₁ᵀ and A₂₂ = L₂₁ L₂₁ᵀ + L₂₂ L₂₂ᵀ.
  const Tensor dl11 = factor_tangent(l11, da11);
  const Tensor dl21 =
      solve_left(l11, (da21 - matmul(l21, dl11.mT())).mT(), {SolveAttributes::kLower}).mT();
  const Tensor shift = matmul(dl21, l21.mT());
  const Tensor dl22 = factor_tangent(l22, da22 - (shift + shift.mT()));
  return concatenated({constant_pad_nd(dl11, {0, rest}), concatenated({dl21, dl22}, columns)},
                      rows);
}

TensorList cholesky_jvp(const JvpCall& call) { return results(factor_tangent(call.y(), call.t())); }

// ---- Symmetric eigenproblems.

TensorType infer_eigh(const Call& call, int output) {
  check_square("eigh", call.x());
  const SymInt n = call.x().size(-1);
  return output == 0 ? values_type(call, n) : batched_type(call, factor_shape(call, n, n));
}

TensorList eigh_jvp(const JvpCall& call) {
  if (call.x().numel() == 0) return TensorList(2);
  const Tensor da = mirror_lower(call.t());
  if (factors_of(call) == Factors::kNone) {
    const Tensor v = factorise(kEigh, call.x(), Factors::kReduced)[1];
    return results(value_tangents(v, scale_matmul(da, v)), Tensor());
  }
  const Tensor& v = call.y(1);
  const Divisors gaps(gaps_of(call.y(0)), call.y(0));
  const Tensor p = scale_matmul(v.mH(), scale_matmul(da, v));
  const Tensor dv = with_fixed_phases(v, scale_matmul(v, gaps.quotient(p)));
  return results(clone(diagonal(p, 0, -2, -1).real()), without_tied_columns(call, dv, gaps.tied));
}

// ---- General eigenproblems.

TensorType infer_eig(const Call& call, int output) {
  check_square("eig", call.x());
  const SymInt n = call.x().size(-1);
  return batched_type(call, output == 0 ? Shape{n} : factor_shape(call, n, n));
}

// With dV = V C, V⁻¹ da V = dΛ + C Λ - Λ C. The diagonal of C keeps the lengths and the phases.
TensorList eig_jvp(const JvpCall& call) {
  if (call.x().numel() == 0) return TensorList(2);
  const bool has_vectors = factors_of(call) != Factors::kNone;
  const Tensor v = has_vectors ? call.y(1) : factorise(kEig, call.x(), Factors::kReduced)[1];
  const Tensor p = solve_left(v, scale_matmul(call.t(), v), {SolveAttributes::kWhole});
  Tensor values = clone(diagonal(p, 0, -2, -1));
  if (!has_vectors) return results(std::move(values), Tensor());
  const Divisors gaps(gaps_of(call.y(0)), call.y(0));
  const Tensor free = scale_matmul(v, gaps.quotient(p));
  const Tensor dv = with_fixed_phases(v, free - scale(unsqueeze(value_tangents(v, free), -2), v));
  return results(std::move(values), without_tied_columns(call, dv, gaps.tied));
}

// ---- Singular values.

TensorType infer_svd(const Call& call, int output) {
  const Tensor& a = call.x();
  check_matrices("svd", a);
  const SymInt k = sym_min(a.size(-2), a.size(-1));
  if (output == 0) return values_type(call, k);
  return batched_type(call, factor_shape(call, a.size(output - 3), k));
}

// The tangent of U, given `turn` = Uᵀ dU for its first k columns and `image` = da V. Applied to aᵀ,
// it gives the tangent of V.
Tensor singular_vector_tangent(const JvpCall& call, const Tensor& factor, const Tensor& turn,
                               const Tensor& image, const Tensor& tied) {
  const Tensor& s = call.y(0);
  const SymInt k = s.size(-1);
  if (factor.size(-2) == k) return without_tied_columns(call, scale_matmul(factor, turn), tied);
  // A singular value of 0 is tied with the directions outside the range.
  const Tensor row = unsqueeze(s, -2);
  const Tensor vanishes =
      detach(row) <= amax(detach(row), -1, /*keepdim=*/true) * (64 * epsilon(DType::kFloat64));
  const Tensor u = slice(factor, -1, 0, k);
  const Tensor pull = unscale(image, where(vanishes, kNaN, row));
  Tensor du = without_tied_columns(call, scale_matmul(u, turn - scale_matmul(u.mH(), pull)) + pull,
                                   tied | vanishes);
  if (factor.size(-1) == k) return du;
  const Tensor extra = slice(factor, -1, k);
  return cat({du, -scale_matmul(u, scale_matmul(pull.mH(), extra))}, -1);
}

// In Uᵀ da V = (Uᵀ dU) S + dS - S (Vᵀ dV), the symmetric part fixes the sum of the two skew
// matrices, and the skew part their difference.
TensorList svd_jvp(const JvpCall& call) {
  if (call.x().numel() == 0) return TensorList(3);
  const Tensor& da = call.t();
  if (factors_of(call) == Factors::kNone) {
    const TensorList svd = factorise(kSvd, call.x(), Factors::kReduced);
    return results(value_tangents(svd[1], scale_matmul(da, svd[2])), Tensor(), Tensor());
  }
  const Tensor& s = call.y(0);
  const Tensor u = slice(call.y(1), -1, 0, s.size(-1));
  const Tensor image = scale_matmul(da, slice(call.y(2), -1, 0, s.size(-1)));
  const Tensor p = scale_matmul(u.mH(), image);
  const Divisors gaps(gaps_of(s), s);
  const Divisors sums(unsqueeze(s, -2) + unsqueeze(s, -1), s);
  const Tensor together = gaps.quotient(scale(p + p.mH(), 0.5));
  const Tensor apart = sums.quotient(scale(p - p.mH(), 0.5));
  Tensor du = singular_vector_tangent(call, call.y(1), together + apart, image, gaps.tied);
  Tensor dv = singular_vector_tangent(call, call.y(2), together - apart, scale_matmul(da.mH(), u),
                                      gaps.tied);
  if (da.is_complex()) {
    // The phases of U and V differ as the diagonal of p says, and V's are fixed.
    const Tensor v = slice(call.y(2), -1, 0, s.size(-1));
    const Tensor drift = phase_drift(v, slice(dv, -1, 0, s.size(-1)));
    const Tensor lead = unsqueeze(unscale(imaginary_only(diagonal(p, 0, -2, -1)), s), -2);
    du = du + constant_pad_nd(scale(lead - drift, u), {0, du.size(-1) - s.size(-1)});
    dv = dv - constant_pad_nd(scale(drift, v), {0, dv.size(-1) - s.size(-1)});
  }
  return results(value_tangents(u, image), std::move(du), std::move(dv));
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
  // A complex column has a phase too, which keeps the diagonal of R real.
  const SymInt pivots = sym_min(da.size(-2) - (da.is_complex() ? 0 : 1), da.size(-1));
  const Tensor leading = slice(slice(r, -2, 0, pivots), -1, 0, pivots);
  const Tensor pull = solve_right(leading, slice(da, -1, 0, pivots), {SolveAttributes::kUpper});
  const Tensor inside = matmul(q.mH(), pull);
  const Tensor below = constant_pad_nd(tril(inside, -1), {0, q.size(-1) - pivots});
  Tensor turn = below - below.mH();
  if (da.is_complex())
    turn = turn + constant_pad_nd(imaginary_only(triu(tril(inside))), {0, q.size(-1) - pivots});
  const bool square = q.size(-2) == q.size(-1);
  return results(square ? matmul(q, turn) : matmul(q, turn - inside) + pull,
                 triu(matmul(q.mH(), da) - matmul(turn, r)));
}

// `a`, with the triangle that `uplo` names as its lower one.
Tensor lower_side(const char* op, const Tensor& a, std::string_view uplo) {
  check_square(op, a);
  if (uplo == "L" || uplo == "l") return a;
  if (uplo == "U" || uplo == "u") return a.mH();
  fail(op, ": uplo must be \"L\" or \"U\", but got \"", uplo, "\"");
}

constexpr Primitive factorisation(const char* name, TensorType (*infer)(const Call&, int),
                                  TensorList (*jvp)(const JvpCall&), int outputs) {
  return {.name = name,
          .family = Family::kMatrixFunction,
          .attributes = &kSchema<FactorAttributes>,
          .infer = infer,
          .jvp = jvp,
          .batch = batch_leading,
          .output_count = outputs};
}

constexpr Primitive eigh_record() { return factorisation("eigh", infer_eigh, eigh_jvp, 2); }
constexpr Primitive svd_record() { return factorisation("svd", infer_svd, svd_jvp, 3); }
constexpr Primitive qr_record() { return factorisation("qr", infer_qr, qr_jvp, 2); }

TensorList eigenpairs(const char* op, const Tensor& a, Factors factors) {
  check_square(op, a);
  return factorise(kEig, a.to(complex_dtype(a.dtype())), factors);
}

}  // namespace

constinit const Primitive kCholesky = {.name = "cholesky",
                                       .family = Family::kMatrixFunction,
                                       .infer = infer_cholesky,
                                       .jvp = cholesky_jvp,
                                       .batch = batch_leading};

constinit const Primitive kCholeskyEx = {.name = "cholesky_ex",
                                         .family = Family::kMatrixFunction,
                                         .infer = infer_cholesky,
                                         .jvp = cholesky_jvp,
                                         .batch = batch_leading,
                                         .can_fail = false};

constinit const Primitive kEigh = eigh_record();
constinit const Primitive kSvd = svd_record();
constinit const Primitive kQr = qr_record();
constinit const Primitive kComplexEigh = complex_form("complex_eigh", eigh_record());
constinit const Primitive kComplexSvd = complex_form("complex_svd", svd_record());
constinit const Primitive kComplexQr = complex_form("complex_qr", qr_record());
constinit const Primitive kEig = complex_form("eig", factorisation("", infer_eig, eig_jvp, 2));

}  // namespace internal

using internal::factorise;
using internal::Factors;
using internal::TensorList;

Tensor cholesky(const Tensor& a, bool upper) {
  internal::check_square("cholesky", a);
  if (upper) return clone(cholesky(a.mT()).mT());
  return internal::dispatch(internal::kCholesky, {a});
}

std::tuple<Tensor, Tensor> cholesky_ex(const Tensor& a, bool upper) {
  internal::check_square("cholesky_ex", a);
  const Tensor l = internal::dispatch(internal::kCholeskyEx, {upper ? a.mT() : a});
  return {upper ? clone(l.mT()) : l, internal::first_flagged(~(diagonal(l, 0, -2, -1).real() > 0))};
}

std::tuple<Tensor, Tensor> eigh(const Tensor& a, std::string_view uplo) {
  const TensorList out =
      factorise(internal::kEigh, internal::lower_side("eigh", a, uplo), Factors::kReduced);
  return {out[0], out[1]};
}

Tensor eigvalsh(const Tensor& a, std::string_view uplo) {
  return factorise(internal::kEigh, internal::lower_side("eigvalsh", a, uplo), Factors::kNone)[0];
}

std::tuple<Tensor, Tensor> eig(const Tensor& a) {
  const TensorList out = internal::eigenpairs("eig", a, Factors::kReduced);
  return {out[0], out[1]};
}

Tensor eigvals(const Tensor& a) { return internal::eigenpairs("eigvals", a, Factors::kNone)[0]; }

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
  return {out[1], out[0], clone(out[2].mH())};
}

Tensor svdvals(const Tensor& a) {
  internal::check_matrices("svdvals", a);
  return factorise(internal::kSvd, a, Factors::kNone)[0];
}

}  // namespace lamina
