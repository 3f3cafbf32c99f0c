// Linear algebra on complex matrices: through their real form where that keeps the structure, and
// otherwise through the complex factorisations.
#include "lamina/ops/complex.h"

#include "lamina/dispatch/kernel.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/complex/parts.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/linalg/complex_primitives.h"
#include "lamina/ops/linalg/matrices.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/views.h"

namespace lamina::internal {
namespace {

// Complex columns as real ones of twice the length, which a real form multiplies, and back.
Tensor real_columns(const Tensor& b) {
  return reshaped(as_pairs(b).mT(), with_size(b.shape(), b.dim() - 2, 2 * b.size(-2)));
}

Tensor complex_columns(const Tensor& x, SymInt rows) {
  const Tensor parts = reshaped(x, joined(batch_shape(x), {rows, 2, x.size(-1)}));
  return joined_parts(select(parts, -2, 0), select(parts, -2, 1));
}

// The inverse of real_matrix, for a result with this many rows.
Tensor complex_matrix(const Tensor& x, SymInt rows) {
  return complex_columns(slice(x, -1, 0, std::nullopt, 2), rows);
}

TensorList cholesky_factor(const Call& call) {
  const Tensor l = again(call, {real_matrix(mirror_lower(call.x()))})[0];
  // Rounding leaves the diagonal a small imaginary part.
  const auto [x, y] = parts_of(complex_matrix(l, call.x().size(-1)));
  return results(joined_parts(x, tril(y, -1)));
}

// The real form of a triangle is one only if the diagonal is real, so the rows are turned first.
TensorList solution(const Call& call) {
  infer_all(call);
  Tensor a = call.x(0);
  Tensor b = call.x(1);
  if (const auto part = call.get<SolveAttributes>().part; part != SolveAttributes::kWhole) {
    const Tensor pivots = unsqueeze(diagonal(a, 0, -2, -1), -1);
    const Tensor sizes = abs(pivots);
    const Tensor turn = where(sizes == 0, 1, conj(pivots) / sizes);
    const Tensor others = (part == SolveAttributes::kLower ? tril(a, -1) : triu(a, 1)) * turn;
    a = where(eye(a.size(-1), {DType::kBool, a.device()}), sizes, others);
    b = b * turn;
  }
  return results(complex_columns(again(call, {real_matrix(a), real_columns(b)})[0], b.size(-2)));
}

// The real form has each singular value twice.
TensorList pseudoinverse(const Call& call) {
  const TensorList both = again(call, {real_matrix(call.x()), call.x(1), call.x(2)});
  return results(complex_matrix(both[0], call.x().size(-1)), floor_divide(both[1] + 1, 2));
}

TensorList exponential(const Call& call) {
  return results(complex_matrix(again(call, {real_matrix(call.x())})[0], call.x().size(-1)));
}

// The diagonal of U, with a sign for each exchange of rows.
Tensor determinant_factors(const Tensor& a) {
  const TensorList lu = dispatch_all(kComplexLu, {a});
  const Tensor pivots = diagonal(lu[0], 0, -2, -1);
  return where(lu[1] == arange(1, a.size(-1) + 1, lu[1].options()), pivots, -pivots);
}

TensorList log_determinant(const Call& call) {
  const Tensor factors = determinant_factors(call.x());
  return results(prod(sgn(factors), -1), sum(log(abs(factors)), -1));
}

template <const Primitive* kComplexForm>
TensorList with_own_kernel(const Call& call) {
  return dispatch_all(Call{*kComplexForm, call.operands, call.attributes});
}

LAMINA_REGISTERS_KERNELS void register_linear_algebra() {
  add_complex_rules({
      {kCholesky, cholesky_factor},
      {kCholeskyEx, cholesky_factor},
      {kSolve, solution},
      {kPinv, pseudoinverse},
      {kMatrixExp, exponential},
      {kDet, [](const Call& call) { return results(prod(determinant_factors(call.x()), -1)); }},
      {kSlogdet, log_determinant},
      {kLu, with_own_kernel<&kComplexLu>},
      {kQr, with_own_kernel<&kComplexQr>},
      {kEigh, with_own_kernel<&kComplexEigh>},
      {kSvd, with_own_kernel<&kComplexSvd>},
  });
}

}  // namespace
}  // namespace lamina::internal
