#include "lamina/ops/linalg/matrix_functions.h"

#include "lamina/ops/assemble.h"
#include "lamina/ops/linalg/matrices.h"
#include "lamina/ops/linalg/solvers.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
namespace internal {
namespace {

// ---- Determinants.

TensorType infer_scalar(const Call& call, int) {
  check_square(call.primitive.name, call.x());
  return batched_type(call, {});
}

// trace(factor da).
Tensor trace_of_product(const Tensor& factor, const JvpCall& call) {
  return sum(times_slope(call.t(), factor.mT(), call.is_steep(0)), {-2, -1});
}

// The adjugate is det(a) a⁻¹ where that exists, and is a polynomial, so it is smooth everywhere.
TensorList det_jvp(const JvpCall& call) {
  return results(trace_of_product(dispatch(kAdjugate, {call.x()}), call));
}

TensorList slogdet_jvp(const JvpCall& call) {
  const Tensor inverse = solve_left(call.x(), identity_like(call.x()), {SolveAttributes::kWhole});
  return results(Tensor(), trace_of_product(inverse, call));
}

// ---- A function together with all its derivatives.
//
// The adjugate and the exponential are each the F in dg = trace(F da), for g = det and for
// g = trace(exp). So trace(DᵏF[e1, ..., ek] e) is a derivative of g, and is symmetric in all k + 1
// directions. That closes the family: differentiating by `a` adds a direction, and transposing
// swaps one for the cotangent.

TensorType infer_derivative(const Call& call, int) {
  const char* op = call.primitive.name;
  const Tensor& a = call.x();
  for (size_t i = 0; i < call.operands.size(); ++i) {
    check_square(op, call.x(i));
    if (call.x(i).size(-1) != a.size(-1))
      fail(op, ": ", call.x(i).type(), " does not fit ", a.type());
  }
  return batched_type(call, {a.size(-1), a.size(-1)});
}

// The call with `direction` in place of operand `i`, or for i = 0, the matrix, with it appended.
Tensor along(const Call& call, size_t i, const Tensor& direction) {
  OperandList operands(call.operands.begin(), call.operands.end());
  if (i == 0) {
    operands.push_back(direction);
  } else {
    operands[i] = direction;
  }
  return dispatch(Call{call.primitive, operands, call.attributes});
}

TensorList derivative_jvp(const JvpCall& call) {
  Tensor total;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    if (call.t(i).defined()) total = add_tangents(total, along(call, i, call.t(i)));
  }
  return results(std::move(total));
}

TensorList derivative_transpose(const TransposeCall& call) {
  TensorList cotangents(call.operands.size());
  for (size_t i = 1; i < call.operands.size(); ++i) {
    if (!call.linear[i]) continue;
    const Tensor whole = along(call, i, call.cotangent().mT()).mT();
    const Dims matrices = {whole.dim() - 2, whole.dim() - 1};
    cotangents[i] = sum_to(zero_where_unread(whole, call.cotangent(), matrices), call.x(i).shape());
  }
  return cotangents;
}

// The work doubles with each direction.
void validate_directions(const Call& call) {
  expect(call.operands.size() <= 17, "the derivative's order is above 16");
}

constexpr Primitive with_derivatives(const char* name) {
  return {.name = name,
          .family = Family::kMatrixFunction,
          .infer = infer_derivative,
          .validate = validate_directions,
          .jvp = derivative_jvp,
          .transpose = derivative_transpose,
          .batch = batch_broadcasting,
          .operand_count = -1};
}

}  // namespace

constinit const Primitive kDet = {.name = "det",
                                  .family = Family::kMatrixFunction,
                                  .infer = infer_scalar,
                                  .jvp = det_jvp,
                                  .batch = batch_leading};

constinit const Primitive kSlogdet = {.name = "slogdet",
                                      .family = Family::kMatrixFunction,
                                      .infer = infer_scalar,
                                      .jvp = slogdet_jvp,
                                      .batch = batch_leading,
                                      .output_count = 2};

constinit const Primitive kAdjugate = with_derivatives("adjugate");
constinit const Primitive kMatrixExp = with_derivatives("matrix_exp");

}  // namespace internal

Tensor det(const Tensor& a) {
  internal::check_square("det", a);
  return internal::dispatch(internal::kDet, {a});
}

std::tuple<Tensor, Tensor> slogdet(const Tensor& a) {
  internal::check_square("slogdet", a);
  const internal::TensorList out = internal::dispatch_all(internal::kSlogdet, {a});
  return {out[0], out[1]};
}

Tensor matrix_exp(const Tensor& a) {
  internal::check_inexact("matrix_exp", a);
  if (a.dim() < 2 || a.size(-2) != a.size(-1)) {
    internal::fail("matrix_exp: expected square matrices, but got ", a.type());
  }
  const Tensor wide = a.to(internal::compute_dtype(a.dtype()));
  return internal::dispatch(internal::kMatrixExp, {wide}).to(a.dtype());
}

Tensor matrix_power(const Tensor& a, int64_t n) {
  internal::check_square("matrix_power", a);
  if (n == 0 || n == 1) return clone(n == 0 ? internal::identity_like(a) : a);
  Tensor square = n < 0 ? inv(a) : a;
  Tensor result;
  for (uint64_t bits = n < 0 ? -static_cast<uint64_t>(n) : n; bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result = result.defined() ? matmul(result, square) : square;
    if (bits > 1) square = matmul(square, square);
  }
  return result;
}

}  // namespace lamina
