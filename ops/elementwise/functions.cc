// The real functions of one operand: the record of each, and then the public ops.
#include <numbers>

#include "lamina/ops/elementwise/family.h"
#include "lamina/ops/support/promotion.h"

namespace lamina {
namespace internal {
using namespace elementwise;
using std::numbers::inv_sqrtpi, std::numbers::log10e, std::numbers::log2e;

namespace {

// 1 - x², whose value is accurate near 1, and whose derivative is near 0.
Tensor one_less_square(const Tensor& x) {
  return where(abs(x) < 0.5, 1 - x * x, (1 - x) * (1 + x));
}

// The square of the divisor could overflow.
Tensor over_twice(X tangent, X divisor) { return unscale(unscale(tangent, divisor), divisor); }

}  // namespace

// clang-format off
LAMINA_PRIMITIVE(kExp) = unary("exp", formula<formulas::Exp>(), kNowhere,
    [](X, X y) -> X { return y; });
LAMINA_PRIMITIVE(kExpm1) = unary("expm1", library(LAMINA_LIBM(expm1, a)), kWhereAllAre,
    [](X x, X) { return exp(x); });
LAMINA_PRIMITIVE(kLog) = unary_over("log", library(LAMINA_LIBM(log, a)), kNowhere,
    [](X x, X) -> X { return x; });
LAMINA_PRIMITIVE(kLog1p) = unary_over("log1p", library(LAMINA_LIBM(log1p, a)), kWhereAllAre,
    [](X x, X) { return 1 + x; });
LAMINA_PRIMITIVE(kLog2) = record("log2", 1, library(LAMINA_LIBM(log2, a)), kNowhere,
    tangent_rule([](Rule call) { return over(call, scale(call.t(), log2e), call.x()); }));
LAMINA_PRIMITIVE(kLog10) = record("log10", 1, library(LAMINA_LIBM(log10, a)), kNowhere,
    tangent_rule([](Rule call) { return over(call, scale(call.t(), log10e), call.x()); }));
LAMINA_PRIMITIVE(kSqrt) = unary_over("sqrt", formula<formulas::Sqrt>(), kWhereAllAre,
    [](X, X y) { return 2 * y; });
LAMINA_PRIMITIVE(kCbrt) = unary_over("cbrt", library(LAMINA_LIBM(cbrt, a)), kWhereAllAre,
    [](X, X y) { return 3 * y * y; });

LAMINA_PRIMITIVE(kSin) = unary("sin", library(LAMINA_LIBM(sin, a)), kWhereAllAre,
    [](X x, X) { return cos(x); });
LAMINA_PRIMITIVE(kCos) = unary("cos", library(LAMINA_LIBM(cos, a)), kNowhere,
    [](X x, X) { return -sin(x); });
LAMINA_PRIMITIVE(kTan) = unary("tan", library(LAMINA_LIBM(tan, a)), kWhereAllAre,
    [](X, X y) { return 1 + y * y; });
LAMINA_PRIMITIVE(kAsin) = unary_over("asin", library(LAMINA_LIBM(asin, a)), kWhereAllAre,
    [](X x, X) { return sqrt(one_less_square(x)); });
LAMINA_PRIMITIVE(kAcos) = unary_over("acos", library(LAMINA_LIBM(acos, a)), kNowhere,
    [](X x, X) { return -sqrt(one_less_square(x)); });
LAMINA_PRIMITIVE(kAtan) = record("atan", 1, library(LAMINA_LIBM(atan, a)), kWhereAllAre,
    tangent_rule([](Rule call) { return over_twice(call.t(), hypot(call.x(), 1)); }));

LAMINA_PRIMITIVE(kSinh) = unary("sinh", library(LAMINA_LIBM(sinh, a)), kWhereAllAre,
    [](X x, X) { return cosh(x); });
LAMINA_PRIMITIVE(kCosh) = unary("cosh", library(LAMINA_LIBM(cosh, a)), kNowhere,
    [](X x, X) { return sinh(x); });
LAMINA_PRIMITIVE(kTanh) = unary("tanh", formula<formulas::Tanh>(), kWhereAllAre,
    [](X x, X) { return dispatch(kTanhSlope, {x}); });
LAMINA_PRIMITIVE(kTanhSlope) = unary("tanh_slope", formula<formulas::TanhSlope>(), kNowhere,
    [](X x, X y) { return -2 * tanh(x) * y; });
LAMINA_PRIMITIVE(kAsinh) = record("asinh", 1, library(LAMINA_LIBM(asinh, a)), kWhereAllAre,
    tangent_rule([](Rule call) { return unscale(call.t(), hypot(call.x(), 1)); }));
LAMINA_PRIMITIVE(kAcosh) = unary_over("acosh", library(LAMINA_LIBM(acosh, a)), kNowhere,
    [](X x, X) { return sqrt(x - 1) * sqrt(x + 1); });
LAMINA_PRIMITIVE(kAtanh) = unary_over("atanh", library(LAMINA_LIBM(atanh, a)), kWhereAllAre,
    [](X x, X) { return one_less_square(x); });

LAMINA_PRIMITIVE(kSigmoid) = unary("sigmoid", formula<formulas::Sigmoid>(), kNowhere,
    [](X x, X) { return dispatch(kSigmoidSlope, {x}); });
LAMINA_PRIMITIVE(kSigmoidSlope) = unary("sigmoid_slope", formula<formulas::SigmoidSlope>(), kNowhere,
    [](X x, X y) { return tanh(-0.5 * x) * y; });
LAMINA_PRIMITIVE(kErf) = unary("erf", library(LAMINA_LIBM(erf, a)), kWhereAllAre,
    [](X x, X) { return 2 * inv_sqrtpi * exp(-square(x)); });
LAMINA_PRIMITIVE(kErfc) = unary("erfc", library(LAMINA_LIBM(erfc, a)), kNowhere,
    [](X x, X) { return -2 * inv_sqrtpi * exp(-square(x)); });
LAMINA_PRIMITIVE(kLgamma) = unary("lgamma", own_kernels(), kNowhere,
    [](X x, X) { return digamma(x); });
// clang-format on

LAMINA_PRIMITIVE(kPolygamma) = [] {
  Primitive primitive =
      record("polygamma", 1, own_kernels(), kNowhere, tangent_rule([](Rule call) {
               return times(call, polygamma(call.get<PolygammaAttributes>().order + 1, call.x()));
             }));
  primitive.attributes = &kSchema<PolygammaAttributes>;
  primitive.validate = [](const Call& call) {
    const int64_t order = call.get<PolygammaAttributes>().order;
    expect(order >= 0 && order < INT64_MAX, "the order is out of range");
  };
  return primitive;
}();

}  // namespace internal

using namespace internal;

Tensor exp(const Tensor& x) { return on_floats(kExp, x); }
Tensor expm1(const Tensor& x) { return on_floats(kExpm1, x); }
Tensor log(const Tensor& x) { return on_floats(kLog, x); }
Tensor log2(const Tensor& x) { return on_floats(kLog2, x); }
Tensor log10(const Tensor& x) { return on_floats(kLog10, x); }
Tensor log1p(const Tensor& x) { return on_floats(kLog1p, x); }
Tensor sqrt(const Tensor& x) { return on_floats(kSqrt, x); }
Tensor cbrt(const Tensor& x) { return on_floats(kCbrt, x); }
Tensor sin(const Tensor& x) { return on_floats(kSin, x); }
Tensor cos(const Tensor& x) { return on_floats(kCos, x); }
Tensor tan(const Tensor& x) { return on_floats(kTan, x); }
Tensor asin(const Tensor& x) { return on_floats(kAsin, x); }
Tensor acos(const Tensor& x) { return on_floats(kAcos, x); }
Tensor atan(const Tensor& x) { return on_floats(kAtan, x); }
Tensor sinh(const Tensor& x) { return on_floats(kSinh, x); }
Tensor cosh(const Tensor& x) { return on_floats(kCosh, x); }
Tensor tanh(const Tensor& x) { return on_floats(kTanh, x); }
Tensor asinh(const Tensor& x) { return on_floats(kAsinh, x); }
Tensor acosh(const Tensor& x) { return on_floats(kAcosh, x); }
Tensor atanh(const Tensor& x) { return on_floats(kAtanh, x); }
Tensor sigmoid(const Tensor& x) { return on_floats(kSigmoid, x); }
Tensor erf(const Tensor& x) { return on_floats(kErf, x); }
Tensor erfc(const Tensor& x) { return on_floats(kErfc, x); }
Tensor lgamma(const Tensor& x) { return on_floats(kLgamma, x); }
Tensor digamma(const Tensor& x) { return polygamma(0, x); }

Tensor polygamma(int64_t n, const Tensor& x) {
  if (n < 0) fail("polygamma: the order ", n, " is negative");
  return dispatch(kPolygamma, {x.to(floating_dtype(x.dtype()))}, PolygammaAttributes{n});
}

}  // namespace lamina
