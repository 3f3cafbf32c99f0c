// The element-wise primitives. A family shares its shape and batching rules, so each primitive
// states only its derivative.
#include <cmath>
#include <numbers>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {
namespace {

enum Domain : uint8_t { kBools = 1, kIntegers = 2, kFloats = 4, kNumbers = 6, kAnything = 7 };

// The type of operand `first` and those after it, broadcast against all of the operands.
TensorType common_type(const Call& call, size_t first, Domain domain) {
  const char* name = call.primitive.name;
  const Tensor* model = nullptr;
  bool same_shapes = first == 0;
  for (const Operand& operand : call.operands.subspan(first)) {
    if (!operand.is_tensor()) continue;
    if (model == nullptr) {
      model = &operand.tensor();
    } else if (const TensorType& type = operand.tensor().type();
               !identical(type.shape, model->shape()) || type.dtype != model->dtype() ||
               type.device != model->device()) {
      check_same_dtype(name, *model, operand.tensor());
      same_shapes = false;
    }
  }
  if (model == nullptr) fail(name, ": at least one operand must be a tensor");
  if ((domain & (1 << category(model->dtype()))) == 0) {
    fail(name, ": is not defined for ", model->type(), ". Convert it with to().");
  }
  if (same_shapes) return model->type();
  return {broadcast_shape(name, call.operands), model->dtype(), model->device()};
}

template <Domain kDomain>
TensorType infer_elementwise(const Call& call, int /*output*/) {
  return common_type(call, 0, kDomain);
}

// Broadcasting lines dims up from the last, so only the batch dim has to be moved out of the way.
TensorList batch_elementwise(const BatchCall& call) {
  const size_t count = call.operands.size();
  int64_t full_rank = 0;
  for (size_t i = 0; i < count; ++i) {
    if (!call.operands[i].is_tensor()) continue;
    full_rank = std::max(full_rank, call.x(i).dim() + (call.batched[i] ? 0 : 1));
  }
  TensorList held(count);
  OperandList operands(call.operands.begin(), call.operands.end());
  for (size_t i = 0; i < count; ++i) {
    if (!call.batched[i] || call.x(i).dim() == full_rank) continue;
    Shape shape = call.x(i).shape();
    while (rank(shape) < full_rank) shape = with_dim(std::move(shape), 1, 1);
    held[i] = reshaped(call.x(i), shape);
    operands[i] = held[i];
  }
  return dispatch_all(Call{call.primitive, operands, call.attributes});
}

using Jvp = TensorList (*)(const JvpCall&);
using Transpose = TensorList (*)(const TransposeCall&);

template <Domain kDomain>
constexpr Primitive elementwise(const char* name, int operands, Jvp jvp, Transpose transpose = {}) {
  return {.name = name,
          .infer = infer_elementwise<kDomain>,
          .jvp = jvp,
          .transpose = transpose,
          .batch = batch_elementwise,
          .operand_count = operands};
}

// Runs a rule in float32 if its dtype is narrower, since a slope may lie outside that dtype's
// range.
template <class Rule>
TensorList in_wide_arithmetic(const JvpCall& call) {
  const DType dtype = call.y().dtype();
  if (!is_narrow(dtype)) return results(expanded(Rule()(call), call.y().shape()));
  TensorList held(call.operands.size());
  TensorList tangents(held.size());
  OperandList operands(call.operands.begin(), call.operands.end());
  for (size_t i = 0; i < held.size(); ++i) {
    if (operands[i].is_tensor()) operands[i] = held[i] = call.x(i).to(DType::kFloat32);
    if (call.t(i).defined()) tangents[i] = call.t(i).to(DType::kFloat32);
  }
  const Call widened{call.primitive, operands, call.attributes};
  const TensorList outputs = dispatch_all(widened);
  const JvpCall wide{widened, outputs, tangents, call.recorded, call.steep_operands};
  const Tensor tangent = Rule()(wide).to(dtype);
  call.steepens = wide.steepens;
  return results(expanded(tangent, call.y().shape()));
}

// `Rule` gives the output's tangent, in a shape that broadcasts to the output's.
template <Domain kDomain = kFloats, class Rule>
constexpr Primitive with_rule(const char* name, int operands, Rule /*rule*/,
                              Transpose transpose = {}) {
  return elementwise<kDomain>(name, operands, in_wide_arithmetic<Rule>, transpose);
}

// The tangent of operand `i`, times a slope.
Tensor times(const JvpCall& call, const Operand& slope, size_t i = 0) {
  return times_slope(call.t(i), slope, call.is_steep(i));
}

// A tangent, over a divisor that can be zero.
Tensor over(const JvpCall& call, const Tensor& tangent, const Tensor& divisor) {
  call.steepens = true;
  return unscale(tangent, divisor);
}

Tensor sum_of(Tensor a, Tensor b) {
  if (!a.defined() || !b.defined()) return a.defined() ? std::move(a) : std::move(b);
  return dispatch_reusing(kAdd, {a, b});
}

// `Slope` gives dy/dx from x and y.
template <class Slope>
constexpr Primitive unary(const char* name, Slope /*slope*/) {
  return with_rule(name, 1,
                   [](const JvpCall& call) { return times(call, Slope()(call.x(), call.y())); });
}

// `Divisor` gives dx/dy. Its reciprocal may be out of range where the tangent's quotient is not.
template <class Divisor>
constexpr Primitive unary_over(const char* name, Divisor /*divisor*/) {
  return with_rule(name, 1, [](const JvpCall& call) {
    return over(call, call.t(), Divisor()(call.x(), call.y()));
  });
}

// For an op that is linear between its corners. `ByA` and `ByB` give the slopes from a, b and y,
// and their zeros are a selection's.
template <Domain kDomain, class ByA, class ByB>
constexpr Primitive piecewise(const char* name, ByA /*by_a*/, ByB /*by_b*/) {
  return elementwise<kDomain>(name, 2, [](const JvpCall& call) {
    const Operand& a = call.operands[0];
    const Operand& b = call.operands[1];
    Tensor from_a = call.t(0).defined() ? scale(call.t(0), ByA()(a, b, call.y())) : Tensor();
    Tensor from_b = call.t(1).defined() ? scale(call.t(1), ByB()(a, b, call.y())) : Tensor();
    return results(expanded(sum_of(std::move(from_a), std::move(from_b)), call.y().shape()));
  });
}

constexpr Primitive comparison(const char* name) {
  Primitive primitive = elementwise<kAnything>(name, 2, zero_jvp);
  primitive.infer = [](const Call& call, int) {
    TensorType type = common_type(call, 0, kAnything);
    type.dtype = DType::kBool;
    return type;
  };
  return primitive;
}

// The cotangent of operand `i`, given one in the output's shape, if the op is linear in it.
template <class Compute>
Tensor if_linear(const TransposeCall& call, size_t i, Compute compute) {
  return call.linear[i] ? sum_to(compute(), call.x(i).shape()) : Tensor();
}

TensorList transpose_to_itself(const TransposeCall& call) {
  return results(dispatch_reusing(call.primitive, {call.cotangent()}));
}

// A zero of the slope wins here over an infinite cotangent, as a zero tangent does over a later
// slope.
TensorList transpose_product(const TransposeCall& call) {
  if (call.linear[0] && call.linear[1]) fail("a derivative rule multiplied two tangents");
  const Primitive& product = &call.primitive == &kChain ? kScale : call.primitive;
  const auto by = [&](size_t i) {
    return dispatch_reusing(product, {call.cotangent(), call.operands[i]});
  };
  return results(if_linear(call, 0, [&] { return by(1); }),
                 if_linear(call, 1, [&] { return by(0); }));
}

TensorList transpose_quotient(const TransposeCall& call) {
  if (call.linear[1]) fail("a derivative rule divided by a tangent");
  return results(sum_to(dispatch_reusing(call.primitive, {call.cotangent(), call.operands[1]}),
                        call.x().shape()),
                 Tensor());
}

// A factor that is zero, and whose own slope is finite, makes the other's slope irrelevant.
TensorList product_jvp(const JvpCall& call) {
  const bool steep = call.is_steep(0) && call.is_steep(1);
  Tensor change = call.t(0);
  // Either factor of a kScale may be a selection's zero. Only where both are zero can two infinite
  // slopes add up to a finite one.
  if (steep && &call.primitive == &kScale)
    change = where((call.x(1) == 0) & (call.x(0) != 0), 0, change);
  Tensor from_a = times_slope(change, call.operands[1], steep);
  // The first operand of a derivative's product is a tangent, whose zeros may be a selection's.
  Tensor from_b = times_slope(call.t(1), call.operands[0], steep && &call.primitive == &kMul);
  return results(expanded(sum_of(std::move(from_a), std::move(from_b)), call.y().shape()));
}

Tensor subtract_tangents(const Tensor& a, const Tensor& b) {
  if (!b.defined()) return a;
  return a.defined() ? a - b : -b;
}

// The share of a maximum's derivative that goes to `a`.
Tensor share_of_larger(const Operand& a, const Operand& b, const Tensor& y) {
  return where(eq(a, b), 0.5, logical_not(lt(a, b)).to(y.dtype()));
}

// A tensor of the output's dtype, for a formula that no host number can go through.
Tensor like(const Operand& x, const Tensor& y) { return as_tensor(x, y.dtype(), y.device()); }

// d(a / b) = (da - y db) / b.
Tensor quotient_tangent(const JvpCall& call) {
  const Operand& b = call.operands[1];
  if (call.t(1).defined()) {
    const bool steep = call.is_steep(1) && &call.primitive == &kDiv;
    return over(call, subtract_tangents(call.t(0), times_slope(call.t(1), call.y(), steep)),
                b.tensor());
  }
  if (b.is_tensor() || b.number().is_symbolic()) return unscale(call.t(), b);
  const auto divisor = b.number().to<double>();
  const bool is_invertible = std::abs(divisor) > 0x1p-126 && std::abs(divisor) < 0x1p126;
  return is_invertible ? scale(call.t(), 1 / divisor) : unscale(call.t(), b);
}

// Below an exponent of 1, the slope p x^(p - 1) overflows for small x, so the tangent is divided.
Tensor power_by_base(const JvpCall& call) {
  const Tensor& x = call.x();
  if (call.operands[1].is_tensor()) {
    const Tensor& p = call.x(1);
    const Tensor is_low = (p < 0.5) | ((p < 1) & (x == 0));
    const Tensor power = where(is_low & (x == 0), 1, pow(x, where(is_low, p, p - 1)));
    return scale(times_slope(over(call, call.t(), where(is_low, x, 1)), power, /*steep=*/true), p);
  }
  const auto p = call.operands[1].number().to<double>();
  if (p == 0) return scale(call.t(), 0);
  if (p < 0) return times_slope(over(call, call.t(), x), call.y() * p, /*steep=*/true);
  if (p < 1) return over(call, call.t(), pow(x, 1 - p) / p);
  return p == 1 ? call.t() : times(call, (p == 2 ? x : pow(x, p - 1)) * p);
}

Tensor power_by_exponent(const JvpCall& call) {
  const Tensor x = like(call.operands[0], call.y());
  return times(call, scale(log(where((x == 0) & (call.x(1) >= 0), 1, x)), call.y()), 1);
}

// d atan2(a, b) = (b da - a db) / r², and 0 at the origin.
Tensor angle_tangent(const JvpCall& call) {
  const Tensor length = hypot(like(call.operands[0], call.y()), call.operands[1]);
  const Tensor radius = where(length == 0, 1, length);
  const auto part = [&](size_t i) {
    if (!call.t(i).defined()) return Tensor();
    return times(call, div(call.operands[1 - i], radius), i);
  };
  return unscale(subtract_tangents(part(0), part(1)), radius);
}

Tensor radius_tangent(const JvpCall& call) {
  const Tensor at_origin = call.y() == 0;
  const Tensor radius = where(at_origin, 1, call.y());
  const auto part = [&](size_t i) {
    return call.t(i).defined() ? times(call, call.x(i) / radius, i) : Tensor();
  };
  return with_cone(call, sum_of(part(0), part(1)), at_origin);
}

// 1 - x², whose value is accurate near 1, and whose derivative is near 0.
Tensor one_less_square(const Tensor& x) {
  return where(abs(x) < 0.5, 1 - x * x, (1 - x) * (1 + x));
}

}  // namespace

using X = const Tensor&;
using Any = const Operand&;
using Rule = const JvpCall&;

// clang-format off
constinit const Primitive kExp = unary("exp", [](X, X y) -> X { return y; });
constinit const Primitive kExpm1 = unary("expm1", [](X x, X) { return exp(x); });
constinit const Primitive kLog = unary_over("log", [](X x, X) -> X { return x; });
constinit const Primitive kLog1p = unary_over("log1p", [](X x, X) { return 1 + x; });
constinit const Primitive kLog2 = with_rule("log2", 1, [](Rule call) { return over(call, scale(call.t(), std::numbers::log2e), call.x()); });
constinit const Primitive kLog10 = with_rule("log10", 1, [](Rule call) { return over(call, scale(call.t(), std::numbers::log10e), call.x()); });
constinit const Primitive kSqrt = unary_over("sqrt", [](X, X y) { return 2 * y; });
constinit const Primitive kSigmoid = unary("sigmoid", [](X x, X) { return dispatch(kSigmoidSlope, {x}); });
constinit const Primitive kSigmoidSlope = unary("sigmoid_slope", [](X x, X y) { return tanh(-0.5 * x) * y; });
constinit const Primitive kSin = unary("sin", [](X x, X) { return cos(x); });
constinit const Primitive kCos = unary("cos", [](X x, X) { return -sin(x); });
constinit const Primitive kTan = unary("tan", [](X, X y) { return 1 + y * y; });
constinit const Primitive kAsin = unary_over("asin", [](X x, X) { return sqrt(one_less_square(x)); });
constinit const Primitive kAcos = unary_over("acos", [](X x, X) { return -sqrt(one_less_square(x)); });
constinit const Primitive kSinh = unary("sinh", [](X x, X) { return cosh(x); });
constinit const Primitive kCosh = unary("cosh", [](X x, X) { return sinh(x); });
constinit const Primitive kTanh = unary("tanh", [](X x, X) { return dispatch(kTanhSlope, {x}); });
constinit const Primitive kTanhSlope = unary("tanh_slope", [](X x, X y) { return -2 * tanh(x) * y; });
constinit const Primitive kAsinh = with_rule("asinh", 1, [](Rule call) { return unscale(call.t(), hypot(call.x(), 1)); });
constinit const Primitive kAcosh = unary_over("acosh", [](X x, X) { return sqrt(x - 1) * sqrt(x + 1); });
constinit const Primitive kAtanh = unary_over("atanh", [](X x, X) { return one_less_square(x); });
constinit const Primitive kErf = unary("erf", [](X x, X) { return 2 * std::numbers::inv_sqrtpi * exp(-square(x)); });
constinit const Primitive kErfc = unary("erfc", [](X x, X) { return -2 * std::numbers::inv_sqrtpi * exp(-square(x)); });
constinit const Primitive kLgamma = unary("lgamma", [](X x, X) { return digamma(x); });
// clang-format on

constinit const Primitive kAtan = with_rule("atan", 1, [](Rule call) {
  const Tensor radius = hypot(call.x(), 1);
  return unscale(unscale(call.t(), radius), radius);
});

constinit const Primitive kAbs = elementwise<kNumbers>(
    "abs", 1, [](Rule call) { return results(scale(call.t(), sign(call.x()))); });

constinit const Primitive kPerturbation =
    elementwise<kFloats>("perturbation", 1, [](Rule call) { return results(call.t()); });

constinit const Primitive kPolygamma = [] {
  Primitive primitive = with_rule("polygamma", 1, [](Rule call) {
    return times(call, polygamma(call.get<PolygammaAttributes>().order + 1, call.x()));
  });
  primitive.validate = [](const Call& call) {
    const int64_t order = call.get<PolygammaAttributes>().order;
    expect(order >= 0 && order < INT64_MAX, "the order is out of range");
  };
  return primitive;
}();

constinit const Primitive kFloor = elementwise<kFloats>("floor", 1, zero_jvp);
constinit const Primitive kCeil = elementwise<kFloats>("ceil", 1, zero_jvp);
constinit const Primitive kRound = elementwise<kFloats>("round", 1, zero_jvp);
constinit const Primitive kSign = elementwise<kNumbers>("sign", 1, zero_jvp);
constinit const Primitive kNeg = elementwise<kNumbers>("neg", 1, linear_jvp, transpose_to_itself);

constinit const Primitive kClone = elementwise<kAnything>(
    "clone", 1, [](const JvpCall& call) { return results(call.t()); },
    [](const TransposeCall& call) { return results(call.cotangent()); });

constinit const Primitive kConvert = {
    .name = "convert",
    .infer = [](const Call& call, int) -> TensorType {
      const auto& to = call.get<ConvertAttributes>();
      return {call.x().shape(), to.dtype, to.device};
    },
    .jvp =
        [](const JvpCall& call) {
          return call.y().is_floating_point() ? linear_jvp(call) : zero_jvp(call);
        },
    .transpose =
        [](const TransposeCall& call) { return results(call.cotangent().to(call.x().options())); },
    .batch = batch_elementwise,
};

constinit const Primitive kAdd = elementwise<kAnything>(
    "add", 2,
    [](const JvpCall& call) {
      return results(expanded(add_tangents(call.t(0), call.t(1)), call.y().shape()));
    },
    [](const TransposeCall& call) {
      const auto whole = [&]() -> X { return call.cotangent(); };
      return results(if_linear(call, 0, whole), if_linear(call, 1, whole));
    });

constinit const Primitive kSub = elementwise<kNumbers>(
    "sub", 2,
    [](const JvpCall& call) {
      return results(expanded(subtract_tangents(call.t(0), call.t(1)), call.y().shape()));
    },
    [](const TransposeCall& call) {
      const auto whole = [&]() -> X { return call.cotangent(); };
      return results(if_linear(call, 0, whole), subtract_tangents({}, if_linear(call, 1, whole)));
    });

constinit const Primitive kMul = elementwise<kAnything>("mul", 2, product_jvp, transpose_product);
constinit const Primitive kScale = elementwise<kFloats>("scale", 2, product_jvp, transpose_product);
constinit const Primitive kChain = elementwise<kFloats>("chain", 2, product_jvp, transpose_product);

constinit const Primitive kDiv = with_rule(
    "div", 2, [](Rule call) { return quotient_tangent(call); }, transpose_quotient);
constinit const Primitive kUnscale = with_rule(
    "unscale", 2, [](Rule call) { return quotient_tangent(call); }, transpose_quotient);

constinit const Primitive kPow = with_rule<kNumbers>("pow", 2, [](Rule call) {
  return add_tangents(call.t(0).defined() ? power_by_base(call) : Tensor(),
                      call.t(1).defined() ? power_by_exponent(call) : Tensor());
});

constinit const Primitive kFmod = piecewise<kNumbers>(
    "fmod", [](Any, Any, X) { return 1; },
    [](Any a, Any b, X y) { return round(sub(y, a) / like(b, y)); });

constinit const Primitive kAtan2 =
    with_rule("atan2", 2, [](Rule call) { return angle_tangent(call); });
constinit const Primitive kHypot =
    with_rule("hypot", 2, [](Rule call) { return radius_tangent(call); });

constinit const Primitive kCopysign = elementwise<kFloats>("copysign", 2, [](const JvpCall& call) {
  if (!call.t(0).defined()) return zero_jvp(call);
  return results(scale(call.t(0), sign(call.x()) * sign(call.y())));
});

constinit const Primitive kMaximum = piecewise<kAnything>(
    "maximum", [](Any a, Any b, X y) { return share_of_larger(a, b, y); },
    [](Any a, Any b, X y) { return share_of_larger(b, a, y); });

constinit const Primitive kMinimum = piecewise<kAnything>(
    "minimum", [](Any a, Any b, X y) { return share_of_larger(b, a, y); },
    [](Any a, Any b, X y) { return share_of_larger(a, b, y); });

constinit const Primitive kQuotient = elementwise<kIntegers>("quotient", 2, zero_jvp);
constinit const Primitive kAnd =
    elementwise<Domain(kBools | kIntegers)>("bitwise_and", 2, zero_jvp);
constinit const Primitive kOr = elementwise<Domain(kBools | kIntegers)>("bitwise_or", 2, zero_jvp);
constinit const Primitive kXor =
    elementwise<Domain(kBools | kIntegers)>("bitwise_xor", 2, zero_jvp);

constinit const Primitive kEq = comparison("eq");
constinit const Primitive kNe = comparison("ne");
constinit const Primitive kLt = comparison("lt");
constinit const Primitive kLe = comparison("le");

namespace {

constexpr Primitive choice(const char* name) {
  return {
      .name = name,
      .infer =
          [](const Call& call, int) {
            if (call.x().dtype() != DType::kBool) {
              fail("where: the condition must be a bool tensor, and is ", call.x().type());
            }
            return common_type(call, 1, kAnything);
          },
      .jvp =
          [](const JvpCall& call) {
            const auto side = [&](size_t i) {
              return call.t(i).defined() ? Operand(call.t(i)) : Operand(0);
            };
            return results(
                expanded(dispatch(call.primitive, {call.x(), side(1), side(2)}), call.y().shape()));
          },
      .transpose =
          [](const TransposeCall& call) {
            return results(
                Tensor(), if_linear(call, 1, [&] { return where(call.x(), call.cotangent(), 0); }),
                if_linear(call, 2, [&] { return where(call.x(), 0, call.cotangent()); }));
          },
      .batch = batch_elementwise,
      .operand_count = 3,
  };
}

}  // namespace

constinit const Primitive kWhere = choice("where");
constinit const Primitive kSeldom = choice("seldom");

}  // namespace lamina::internal
