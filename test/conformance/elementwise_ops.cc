#include "lamina/ops/elementwise.h"
#include "lamina/ops/special.h"
#include "lamina/test/conformance/op_table.h"

namespace lamina::conformance {
namespace {

Op unary(const std::string& name, Tensor (*function)(In)) { return op(name + "(input)", function); }

Op binary(const std::string& name, Tensor (*function)(Either, Either)) {
  return op(name + "(input, other)", function);
}

using Bound = const std::optional<Operand>&;

}  // namespace

std::vector<Op> elementwise_ops() {
  return {
      unary("abs", abs),
      unary("acos", acos),
      unary("acosh", acosh),
      unary("asin", asin),
      unary("asinh", asinh),
      unary("atan", atan),
      unary("atanh", atanh),
      unary("bitwise_not", bitwise_not),
      unary("ceil", ceil),
      unary("cos", cos),
      unary("cosh", cosh),
      unary("digamma", digamma),
      unary("erf", erf),
      unary("erfc", erfc),
      unary("exp", exp),
      unary("exp2", exp2),
      unary("expm1", expm1),
      unary("floor", floor),
      unary("isfinite", isfinite),
      unary("isinf", isinf),
      unary("isnan", isnan),
      unary("lgamma", lgamma),
      unary("log", log),
      unary("log10", log10),
      unary("log1p", log1p),
      unary("log2", log2),
      unary("logical_not", logical_not),
      unary("neg", neg),
      unary("reciprocal", reciprocal),
      unary("round", round),
      unary("rsqrt", rsqrt),
      unary("sigmoid", sigmoid),
      unary("sign", sign),
      unary("sin", sin),
      unary("sinh", sinh),
      unary("sqrt", sqrt),
      unary("square", square),
      unary("tan", tan),
      unary("tanh", tanh),
      unary("trunc", trunc),
      unary("bessel_j0", bessel_j0),
      unary("bessel_j1", bessel_j1),
      unary("erfcx", erfcx),
      unary("erfinv", erfinv),
      unary("i0", i0),
      unary("i0e", i0e),
      unary("i1", i1),
      unary("i1e", i1e),
      unary("log_ndtr", log_ndtr),
      unary("ndtr", ndtr),
      unary("ndtri", ndtri),
      unary("sinc", sinc),
      op("logit(input, eps=null)", with<In, std::optional<double>>(logit)),
      binary("bitwise_left_shift", bitwise_left_shift),
      binary("bitwise_right_shift", bitwise_right_shift),
      binary("igamma", igamma),
      binary("igammac", igammac),
      binary("xlog1py", xlog1py),
      op(
          "relu(input, inplace=false)",
          +[](In x, bool inplace) { return inplace ? x.copy_(relu(x)) : relu(x); }),
      op("round(input, *, decimals)", with<In, int64_t>(round)),
      op("polygamma(n, input)", polygamma),
      op(
          "nan_to_num(input, nan=null, posinf=null, neginf=null)",
          +[](In x, std::optional<double> nan, std::optional<double> posinf,
              std::optional<double> neginf) {
            return nan_to_num(x, nan.value_or(0.0), posinf, neginf);
          }),

      binary("add", add),
      binary("atan2", atan2),
      binary("bitwise_and", bitwise_and),
      binary("bitwise_or", bitwise_or),
      binary("bitwise_xor", bitwise_xor),
      binary("copysign", copysign),
      binary("div", div),
      binary("eq", eq),
      binary("floor_divide", floor_divide),
      binary("fmod", fmod),
      binary("ge", ge),
      binary("gt", gt),
      binary("hypot", hypot),
      binary("le", le),
      binary("logaddexp", logaddexp),
      binary("lt", lt),
      binary("maximum", maximum),
      binary("minimum", minimum),
      binary("mul", mul),
      binary("ne", ne),
      binary("remainder", remainder),
      binary("sub", sub),
      binary("xlogy", xlogy),
      op("add(input, other, *, alpha)", with<Either, Either, Number>(add)),
      op("sub(input, other, *, alpha)", with<Either, Either, Number>(sub)),
      op("div(input, other, *, rounding_mode)", with<Either, Either, std::optional<Text>>(div)),
      op("pow(input, exponent)", pow),
      op("logical_and(input, other)", logical_and),
      op("logical_or(input, other)", logical_or),
      op("logical_xor(input, other)", logical_xor),
      op("isclose(input, other, rtol=1e-5, atol=1e-8, equal_nan=false)", isclose),

      op("clamp(input, min=null, max=null)", clamp),
      op("clamp_min(input, min)", clamp_min),
      op("clamp_max(input, max)", clamp_max),
      op("lerp(input, end, weight)", lerp),
      op("where(condition, input, other)", with<In, Either, Either>(where)),
      op("masked_fill(input, mask, value)", masked_fill),

      op(
          "copy_(self, src)", +[](In x, In source) { return x.copy_(source); }),
      op(
          "fill_(self, value)", +[](In x, Either value) { return x.fill_(value); }),
      op(
          "zero_(self)", +[](In x) { return x.zero_(); }),
      op(
          "neg_(self)", +[](In x) { return x.neg_(); }),
      op(
          "add_(self, other, *, alpha=1)", +[](In x, Either y, Number a) { return x.add_(y, a); }),
      op(
          "sub_(self, other, *, alpha=1)", +[](In x, Either y, Number a) { return x.sub_(y, a); }),
      op(
          "mul_(self, other)", +[](In x, Either y) { return x.mul_(y); }),
      op(
          "div_(self, other)", +[](In x, Either y) { return x.div_(y); }),
      op(
          "pow_(self, exponent)", +[](In x, Either y) { return x.pow_(y); }),
      op(
          "clamp_(self, min=null, max=null)",
          +[](In x, Bound min, Bound max) { return x.clamp_(min, max); }),
      op(
          "masked_fill_(self, mask, value)",
          +[](In x, In mask, Either value) { return x.masked_fill_(mask, value); }),
  };
}

}  // namespace lamina::conformance
