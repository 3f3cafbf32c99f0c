// The element-wise ops that are made of others.
#include <cmath>
#include <limits>

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Operands for a division that rounds, whose steps must not round on their own.
struct Division : Promoted {
  Division(const char* op, const Operand& dividend, const Operand& divisor)
      : Promoted(op, dividend, divisor, compute_dtype(result_type(dividend, divisor))),
        result(result_type(dividend, divisor)) {
    if (dtype == DType::kBool) fail(op, ": is not defined for bool. Convert with to().");
    if (is_complex(dtype))
      fail(op, ": complex numbers have no order to round in. Take real() or abs().");
    check_fits(op, a, dtype);
    check_fits(op, b, dtype);
  }

  // Where the truncated quotient, whose remainder is `rest`, lies above the exact one.
  Tensor rounded_up(const Tensor& rest) const {
    if (b.is_tensor()) return (rest != 0) & ((rest < 0) != (b.tensor() < 0));
    return is_negative(b.number()) ? rest > 0 : rest < 0;
  }

  const DType result;
};

Tensor floor_quotient(const char* op, const Operand& a, const Operand& b) {
  const Division division(op, a, b);
  const Tensor rest = fmod(division.a, division.b);
  const Tensor excess = division.rounded_up(rest).to(division.dtype);
  if (!rest.is_floating_point()) return dispatch(kQuotient, {division.a, division.b}) - excess;
  // a / b may round up to a whole number that the true quotient falls short of; (a - rest) / b
  // cannot.
  const Tensor plain = div(division.a, division.b);
  const Tensor whole = round(div(sub(division.a, rest), division.b)) - excess;
  const Tensor by_zero = eq(division.b, zeros({}, plain.options()));
  return floor(where(by_zero, plain, copysign(whole, plain))).to(division.result);
}

// The operands of a shift, in int64.
struct Shift {
  Shift(const char* op, const Operand& a, const Operand& count) : dtype(result_type(a, count)) {
    if (!is_integral(dtype))
      fail(op, ": needs integers, and got ", describe(a), " and ", describe(count));
    broadcast_shape(op, {a, count});
    value = as_tensor(a, DType::kInt64, device_of({a, count}));
    const Tensor bits = as_tensor(count, DType::kInt64, value.device());
    is_in_range = (bits >= 0) & (bits < 8 * element_size(dtype));
    factor = pow(2, where(is_in_range, bits, 0));
  }

  const DType dtype;
  Tensor value;
  Tensor is_in_range;
  // 2 to the power of the count. For 63 it wraps to a negative number.
  Tensor factor;
};

// `x`, with `bound` where `beyond` holds or the bound is NaN.
Tensor limited(const Tensor& x, const Operand& bound, const Tensor& beyond) {
  if (bound.is_tensor()) {
    return where(x.is_floating_point() ? beyond | isnan(bound.tensor()) : beyond, bound, x);
  }
  return where(bound.number().is_floating_point() && std::isnan(bound.number().to<double>())
                   ? ones_like(beyond)
                   : beyond,
               bound, x);
}

}  // namespace

Tensor exp2(const Tensor& x) { return pow(2.0, x); }
Tensor reciprocal(const Tensor& x) { return 1.0 / x; }
Tensor rsqrt(const Tensor& x) { return pow(x, -0.5); }
Tensor square(const Tensor& x) { return pow(x, 2); }

Tensor trunc(const Tensor& x) {
  if (x.dtype() == DType::kBool) fail("trunc: is not defined for ", x.type());
  if (x.is_complex()) check_floating("trunc", x);
  return x.is_floating_point() ? where(x < 0, ceil(x), floor(x)) : clone(x);
}

Tensor round(const Tensor& x, int64_t decimals) {
  if (decimals == 0) return round(x);
  check_floating("round", x);
  const Tensor wide = widened(x);
  const double unit = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return (decimals > 0 ? round(wide * unit) / unit : round(wide / unit) * unit).to(x.dtype());
}

Tensor relu(const Tensor& x) {
  if (x.dtype() == DType::kBool) fail("relu: is not defined for ", x.type());
  return where(x <= 0, 0, x);
}

Tensor nan_to_num(const Tensor& x, double nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  if (x.is_complex()) return from_pairs(nan_to_num(as_pairs(x), nan, posinf, neginf));
  if (!x.is_floating_point()) return clone(x);
  const double largest = largest_finite(x.dtype());
  return where(x == kInfinity, posinf.value_or(largest),
               where(x == -kInfinity, neginf.value_or(-largest), where(isnan(x), nan, x)));
}

Tensor div(const Operand& a, const Operand& b, std::optional<std::string_view> rounding_mode) {
  if (!rounding_mode) return div(a, b);
  if (*rounding_mode == "floor") return floor_quotient("div", a, b);
  if (*rounding_mode != "trunc") {
    fail("div: the rounding mode must be \"trunc\" or \"floor\", and is \"", *rounding_mode, "\"");
  }
  const Division division("div", a, b);
  if (!is_floating_point(division.dtype)) return dispatch(kQuotient, {division.a, division.b});
  return trunc(div(division.a, division.b).to(division.result));
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  return floor_quotient("floor_divide", a, b);
}

Tensor remainder(const Operand& a, const Operand& b) {
  const Division division("remainder", a, b);
  const Tensor rest = fmod(division.a, division.b);
  return where(division.rounded_up(rest), add(rest, division.b), rest).to(division.result);
}

Tensor logaddexp(const Operand& a, const Operand& b) {
  const DType dtype = floating_dtype(result_type(a, b));
  const Promoted pair("logaddexp", a, b, compute_dtype(dtype));
  // Either choice of `high` gives the same smooth function, so a tie needs no care.
  const Tensor a_is_high = ge(pair.a, pair.b);
  const Tensor high = where(a_is_high, pair.a, pair.b);
  const Tensor low = where(a_is_high, pair.b, pair.a);
  const Tensor same_infinity = (low == high) & isinf(high);
  return where(same_infinity, high.detach(), high + log1p(exp(low - high))).to(dtype);
}

Tensor xlogy(const Operand& x, const Operand& y) {
  const DType dtype = floating_dtype(result_type(x, y));
  const Promoted pair("xlogy", x, y, compute_dtype(dtype));
  const Tensor inner = as_tensor(pair.b, pair.dtype, device_of({x, y}));
  return product_with_logarithm(pair.a, log(inner), inner).to(dtype);
}

Tensor internal::product_with_logarithm(const Operand& x, const Tensor& logarithm,
                                        const Tensor& y) {
  const Tensor vanishes = eq(x, zeros({}, y.options())) & ~isnan(y);
  return where(vanishes, scale(logarithm, x), mul(logarithm, x));
}

Tensor bitwise_left_shift(const Operand& a, const Operand& count) {
  const Shift shift("bitwise_left_shift", a, count);
  return where(shift.is_in_range, shift.value * shift.factor, 0).to(shift.dtype);
}

Tensor bitwise_right_shift(const Operand& a, const Operand& count) {
  const Shift shift("bitwise_right_shift", a, count);
  return where(shift.is_in_range & (shift.factor > 0), floor_divide(shift.value, shift.factor),
               where(shift.value < 0, -1, 0))
      .to(shift.dtype);
}

Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight) {
  check_inexact("lerp", start);
  check_same_dtype("lerp", start, end);
  broadcast_shape("lerp", {start, end, weight});
  const DType wide = compute_dtype(start.dtype());
  const Tensor from = start.to(wide);
  const Tensor to = end.to(wide);
  const Tensor way = to - from;
  // Measuring from the nearer end makes both ends exact.
  if (!weight.is_tensor()) {
    const auto share = weight.number().to<double>();
    return (std::abs(share) < 0.5 ? from + share * way : to - (1 - share) * way).to(start.dtype());
  }
  const Tensor share = weight.tensor().to(wide);
  return where(abs(share) < 0.5, from + share * way, to - (1 - share) * way).to(start.dtype());
}

Tensor clamp(const Tensor& x, const std::optional<Operand>& min,
             const std::optional<Operand>& max) {
  if (!min && !max) fail("clamp: needs at least one of min and max");
  OperandList operands = {x};
  if (min) operands.push_back(*min);
  if (max) operands.push_back(*max);
  broadcast_shape("clamp", operands);
  const DType dtype = promoted_dtype(operands);
  const auto apply = [&](const Tensor& value, const Operand& bound, auto beyond) {
    check_fits("clamp", bound, dtype);
    const Promoted pair("clamp", value, bound, dtype);
    return limited(pair.a.tensor(), pair.b, beyond(pair.a, pair.b));
  };
  const Tensor raised = min ? apply(x, *min, lt) : x;
  return max ? apply(raised, *max, gt) : raised;
}

Tensor clamp_min(const Tensor& x, const Operand& min) { return clamp(x, min, std::nullopt); }
Tensor clamp_max(const Tensor& x, const Operand& max) { return clamp(x, std::nullopt, max); }

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  if (mask.dtype() != DType::kBool)
    fail("masked_fill: the mask must be bool, and is ", mask.type());
  broadcast_shape("masked_fill", {x, mask});
  check_fits("masked_fill", value, x.dtype());
  if (!value.is_tensor()) return dispatch(kWhere, {mask, value, x});
  check_rank("masked_fill", value.tensor(), 0);
  return dispatch(kWhere, {mask, value.tensor().to(x.options()), x});
}

Tensor isnan(const Tensor& x) { return x != x; }  // NOLINT(misc-redundant-expression)

Tensor isinf(const Tensor& x) {
  if (x.is_complex()) return isinf(x.real()) | isinf(x.imag());
  return x.is_floating_point() ? abs(x) == kInfinity : zeros_like(x, DType::kBool);
}

Tensor isfinite(const Tensor& x) {
  if (x.is_complex()) return isfinite(x.real()) & isfinite(x.imag());
  return x.is_floating_point() ? abs(x) < kInfinity : ones_like(x, DType::kBool);
}

Tensor isclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  check_same_dtype("isclose", a, b);
  broadcast_shape("isclose", {a, b});
  if (!(rtol >= 0 && atol >= 0)) {
    fail("isclose: rtol and atol must not be negative, and are ", rtol, " and ", atol);
  }
  const DType dtype = floating_dtype(a.dtype());
  const Tensor error = abs(a.to(dtype) - b.to(dtype));
  const Tensor close = (a == b) | (isfinite(error) & (error <= atol + abs(rtol * b.to(dtype))));
  return equal_nan ? close | (isnan(a) & isnan(b)) : close;
}

}  // namespace lamina
