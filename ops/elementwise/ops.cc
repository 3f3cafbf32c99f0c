// The element-wise ops that are one primitive, after promotion.
#include <cmath>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

namespace {

Tensor rounding(const Primitive& primitive, const Tensor& x) {
  if (x.dtype() == DType::kBool) fail(primitive.name, ": is not defined for ", x.type());
  return dispatch(has_derivative(x.dtype()) ? primitive : kClone, {x});
}

// Whether the operands can go to a primitive as they are: the usual case, decided quickly.
bool need_no_promotion(const Operand& a, const Operand& b, bool needs_floats = false) {
  if (!a.is_tensor() && !b.is_tensor()) return false;
  const DType dtype = (a.is_tensor() ? a : b).tensor().dtype();
  if (a.is_tensor() && b.is_tensor() && b.tensor().dtype() != dtype) return false;
  return is_floating_point(dtype) || (!needs_floats && a.is_tensor() && b.is_tensor());
}

Tensor apply_in(DType dtype, const Primitive& primitive, const Operand& a, const Operand& b) {
  const Promoted pair(primitive.name, a, b, dtype);
  return dispatch(primitive, {pair.a, pair.b});
}

Tensor arithmetic(const Primitive& primitive, const Operand& a, const Operand& b) {
  if (need_no_promotion(a, b)) return dispatch(primitive, {a, b});
  return apply_in(result_type(a, b), primitive, a, b);
}

Tensor real_function(const Primitive& primitive, const Operand& a, const Operand& b) {
  if (need_no_promotion(a, b, /*needs_floats=*/true)) return dispatch(primitive, {a, b});
  return apply_in(floating_dtype(result_type(a, b)), primitive, a, b);
}

// For ops that would give a wrong answer, not a wrapped one, if a number were cut to the dtype.
Tensor exact_arithmetic(const Primitive& primitive, const Operand& a, const Operand& b) {
  const DType dtype = result_type(a, b);
  check_fits(primitive.name, a, dtype);
  check_fits(primitive.name, b, dtype);
  return arithmetic(primitive, a, b);
}

// A number is compared as the dtype would hold it, unless that is an integer too narrow for it.
Tensor compare(const Primitive& primitive, const Operand& a, const Operand& b) {
  DType dtype = result_type(a, b);
  if (a.is_tensor() == b.is_tensor()) {
    return apply_in(a.is_tensor() || !is_floating_point(dtype) ? dtype : DType::kFloat64, primitive,
                    a, b);
  }
  Scalar number = (a.is_tensor() ? b : a).number();
  if (!fits(number, dtype)) dtype = DType::kInt64;
  // float8_e4m3fn would turn an infinity into 448.
  if (is_narrow(dtype) && std::isfinite(number.to<double>())) {
    number = visit_dtype(dtype, [&]<class T>(T) { return convert_element<float>(number.to<T>()); });
  }
  return a.is_tensor() ? apply_in(dtype, primitive, a, number)
                       : apply_in(dtype, primitive, number, b);
}

Tensor compare_swapped(const char* op, const Primitive& primitive, const Operand& a,
                       const Operand& b) {
  broadcast_shape(op, {a, b});
  return compare(primitive, b, a);
}

Tensor logical(const char* op, const Primitive& primitive, const Tensor& a, const Tensor& b) {
  const Promoted pair(op, a, b, DType::kBool);
  return dispatch(primitive, {pair.a, pair.b});
}

Tensor with_alpha(const Primitive& primitive, const Operand& a, const Operand& b,
                  const Scalar& alpha) {
  const DType dtype = result_type(a, b);
  if (alpha.is_floating_point() && !has_derivative(dtype)) {
    fail(primitive.name, ": alpha is ", alpha, ", and must be an integer for ", dtype, " operands");
  }
  if (alpha.is_complex()) check_fits(primitive.name, alpha, dtype);
  if (is_one(alpha)) return arithmetic(primitive, a, b);
  const Promoted pair(primitive.name, a, b, compute_dtype(dtype));
  const Tensor scaled = dispatch(kMul, {as_tensor(pair.b, pair.dtype, device_of({a, b})), alpha});
  return dispatch(primitive, {pair.a, scaled}).to(dtype);
}

void check_not_bool(const char* op, const Operand& a, const Operand& b) {
  for (const Operand* x : {&a, &b}) {
    if (x->is_tensor() ? x->tensor().dtype() == DType::kBool : x->number().is_bool()) {
      fail(op, ": is not defined for bool, and got ", describe(a), " and ", describe(b),
           ". Use logical_not() or logical_xor(), or convert with to().");
    }
  }
}

}  // namespace

DType result_type(const Operand& a, const Operand& b) { return promoted_dtype({a, b}); }

Tensor neg(const Tensor& x) { return dispatch(kNeg, {x}); }
Tensor abs(const Tensor& x) { return dispatch(kAbs, {x}); }
Tensor sign(const Tensor& x) { return dispatch(x.dtype() == DType::kBool ? kClone : kSign, {x}); }
Tensor floor(const Tensor& x) { return rounding(kFloor, x); }
Tensor ceil(const Tensor& x) { return rounding(kCeil, x); }
Tensor round(const Tensor& x) { return rounding(kRound, x); }

Tensor add(const Operand& a, const Operand& b) { return arithmetic(kAdd, a, b); }
Tensor mul(const Operand& a, const Operand& b) { return arithmetic(kMul, a, b); }
Tensor div(const Operand& a, const Operand& b) { return real_function(kDiv, a, b); }

Tensor sub(const Operand& a, const Operand& b) {
  check_not_bool("sub", a, b);
  return arithmetic(kSub, a, b);
}

Tensor add(const Operand& a, const Operand& b, const Scalar& alpha) {
  return with_alpha(kAdd, a, b, alpha);
}

Tensor sub(const Operand& a, const Operand& b, const Scalar& alpha) {
  check_not_bool("sub", a, b);
  return with_alpha(kSub, a, b, alpha);
}

Tensor pow(const Operand& base, const Operand& exponent) {
  if (!exponent.is_tensor() && !has_derivative(result_type(base, exponent)) &&
      is_negative(exponent.number())) {
    fail("pow: cannot raise the integers ", describe(base), " to the negative power ",
         exponent.number(), ". Convert them with to().");
  }
  return exact_arithmetic(kPow, base, exponent);
}

Tensor fmod(const Operand& a, const Operand& b) { return exact_arithmetic(kFmod, a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return exact_arithmetic(kMaximum, a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return exact_arithmetic(kMinimum, a, b); }
Tensor atan2(const Operand& y, const Operand& x) { return real_function(kAtan2, y, x); }
Tensor hypot(const Operand& a, const Operand& b) { return real_function(kHypot, a, b); }

Tensor copysign(const Operand& magnitude, const Operand& sign) {
  return real_function(kCopysign, magnitude, sign);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  if (need_no_promotion(a, b)) return dispatch(kWhere, {condition, a, b});
  broadcast_shape("where", {condition, a, b});
  const DType dtype = result_type(a, b);
  check_fits("where", a, dtype);
  check_fits("where", b, dtype);
  if (!a.is_tensor() && !b.is_tensor()) {
    return dispatch(kWhere, {condition, as_tensor(a, dtype, condition.device()), b});
  }
  const Promoted pair("where", a, b, dtype);
  return dispatch(kWhere, {condition, pair.a, pair.b});
}

Tensor eq(const Operand& a, const Operand& b) { return compare(kEq, a, b); }
Tensor ne(const Operand& a, const Operand& b) { return compare(kNe, a, b); }
Tensor lt(const Operand& a, const Operand& b) { return compare(kLt, a, b); }
Tensor le(const Operand& a, const Operand& b) { return compare(kLe, a, b); }
Tensor gt(const Operand& a, const Operand& b) { return compare_swapped("gt", kLt, a, b); }
Tensor ge(const Operand& a, const Operand& b) { return compare_swapped("ge", kLe, a, b); }

Tensor logical_not(const Tensor& x) { return dispatch(kEq, {x, 0}); }
Tensor logical_and(const Tensor& a, const Tensor& b) { return logical("logical_and", kAnd, a, b); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return logical("logical_or", kOr, a, b); }
Tensor logical_xor(const Tensor& a, const Tensor& b) { return logical("logical_xor", kXor, a, b); }

Tensor bitwise_not(const Tensor& x) {
  if (x.is_floating_point()) fail("bitwise_not: is not defined for ", x.type());
  return dispatch(kXor, {x, -1});
}
Tensor bitwise_and(const Operand& a, const Operand& b) { return arithmetic(kAnd, a, b); }
Tensor bitwise_or(const Operand& a, const Operand& b) { return arithmetic(kOr, a, b); }
Tensor bitwise_xor(const Operand& a, const Operand& b) { return arithmetic(kXor, a, b); }

}  // namespace lamina
