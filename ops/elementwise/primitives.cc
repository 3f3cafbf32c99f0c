// The element-wise primitives of arithmetic, comparison and choice.
#include "lamina/ops/elementwise/family.h"
#include "lamina/ops/support/promotion.h"

namespace lamina::internal {
using namespace elementwise;
using namespace formulas;

namespace {

using Any = const Operand&;

Tensor sum_of(Tensor a, Tensor b) {
  if (!a.defined() || !b.defined()) return a.defined() ? std::move(a) : std::move(b);
  return dispatch_reusing(kAdd, {a, b});
}

// The derivative of an op that is linear between its corners. `ByA` and `ByB` give the slopes from
// a, b and y, and their zeros count as a selection's.
template <class ByA, class ByB>
constexpr auto piecewise(ByA /*by_a*/, ByB /*by_b*/) {
  return +[](Rule call) {
    const Operand& a = call.operands[0];
    const Operand& b = call.operands[1];
    Tensor from_a = call.t(0).defined() ? scale(call.t(0), ByA()(a, b, call.y())) : Tensor();
    Tensor from_b = call.t(1).defined() ? scale(call.t(1), ByB()(a, b, call.y())) : Tensor();
    return results(expanded(sum_of(std::move(from_a), std::move(from_b)), call.y().shape()));
  };
}

constexpr Primitive comparison(const char* name, ScalarDefinition scalar) {
  Primitive primitive = record(name, 2, scalar, kNowhere, zero_jvp);
  primitive.infer = [](const Call& call, int) {
    TensorType type = common_type(call, 0);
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

TensorList same_tangent(Rule call) { return results(call.t()); }

TensorList sum_jvp(Rule call) {
  const auto combine = &call.primitive == &kAdd ? add_tangents : subtract_tangents;
  return results(expanded(combine(call.t(0), call.t(1)), call.y().shape()));
}

TensorList transpose_sum(const TransposeCall& call) {
  const auto whole = [&]() -> X { return call.cotangent(); };
  Tensor first = if_linear(call, 0, whole);
  Tensor second = if_linear(call, 1, whole);
  return results(std::move(first),
                 &call.primitive == &kAdd ? std::move(second) : subtract_tangents({}, second));
}

constexpr Primitive sum_record(const char* name, ScalarDefinition scalar) {
  return record(name, 2, scalar, kWhereAllAre, sum_jvp, transpose_sum, Reads::kNothing);
}

constexpr Primitive product_record(const char* name, ScalarDefinition scalar) {
  return record(name, 2, scalar, kWhereAnyIs, product_jvp, transpose_product, Reads::kOtherFactor);
}

constexpr Primitive quotient_record(const char* name, ScalarDefinition scalar) {
  return record(name, 2, scalar, kWhereFirstIs,
                tangent_rule([](Rule call) { return quotient_tangent(call); }), transpose_quotient);
}

TensorList choice_jvp(Rule call) {
  const auto side = [&](size_t i) { return call.t(i).defined() ? Operand(call.t(i)) : Operand(0); };
  return results(
      expanded(dispatch(call.primitive, {call.x(), side(1), side(2)}), call.y().shape()));
}

TensorList transpose_choice(const TransposeCall& call) {
  return results(Tensor(), if_linear(call, 1, [&] { return where(call.x(), call.cotangent(), 0); }),
                 if_linear(call, 2, [&] { return where(call.x(), 0, call.cotangent()); }));
}

constexpr Primitive choice(const char* name) {
  Primitive primitive = record(name, 3, formula<Where>(), kNowhere, choice_jvp, transpose_choice);
  primitive.infer = [](const Call& call, int) {
    if (call.x().dtype() != DType::kBool) {
      fail("where: the condition must be a bool tensor, and is ", call.x().type());
    }
    return common_type(call, 1);
  };
  return primitive;
}

}  // namespace

LAMINA_PRIMITIVE(kNeg) = record("neg", 1, formula<Neg>(), kWhereAllAre, linear_jvp,
                                transpose_to_itself);
LAMINA_PRIMITIVE(kAbs) = record("abs", 1, formula<Abs>(), kWhereAllAre,
                                [](Rule call) { return results(scale(call.t(), sign(call.x()))); });
LAMINA_PRIMITIVE(kSign) = record("sign", 1, formula<Sign>(), kWhereAllAre, zero_jvp);
LAMINA_PRIMITIVE(kFloor) = record("floor", 1, formula<Floor>(), kWhereAllAre, zero_jvp);
LAMINA_PRIMITIVE(kCeil) = record("ceil", 1, formula<Ceil>(), kWhereAllAre, zero_jvp);
LAMINA_PRIMITIVE(kRound) = record("round", 1, formula<Round>(), kWhereAllAre, zero_jvp);
LAMINA_PRIMITIVE(kPerturbation) = record("perturbation", 1, formula<Zero>(), kWhereAllAre,
                                         same_tangent);

LAMINA_PRIMITIVE(kClone) = [] {
  Primitive primitive = record(
      "clone", 1, formula<Identity>(), kWhereAllAre, same_tangent,
      [](const TransposeCall& call) { return results(call.cotangent()); }, Reads::kNothing);
  primitive.can_fail = false;
  return primitive;
}();

LAMINA_PRIMITIVE(kConvert) = {
    .name = "convert",
    .family = Family::kElementwise,
    .attributes = &kSchema<ConvertAttributes>,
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
    .batch = batch,
    .derivative_reads = Reads::kNothing,
    .zeros = kWhereAllAre,
};

LAMINA_PRIMITIVE(kAdd) = sum_record("add", formula<Add>());
LAMINA_PRIMITIVE(kSub) = sum_record("sub", formula<Sub>());
LAMINA_PRIMITIVE(kMul) = product_record("mul", formula<Mul>());
LAMINA_PRIMITIVE(kScale) = product_record("scale", formula<Scale>());
LAMINA_PRIMITIVE(kChain) = product_record("chain", formula<Chain>());
LAMINA_PRIMITIVE(kDiv) = quotient_record("div", formula<Div>());
LAMINA_PRIMITIVE(kUnscale) = quotient_record("unscale", formula<Unscale>());

LAMINA_PRIMITIVE(kPow) = record("pow", 2, formula<IntegerPower>(LAMINA_LIBM(pow, a, b)), kNowhere,
                                tangent_rule([](Rule call) {
                                  return add_tangents(
                                      call.t(0).defined() ? power_by_base(call) : Tensor(),
                                      call.t(1).defined() ? power_by_exponent(call) : Tensor());
                                }));

LAMINA_PRIMITIVE(kFmod) = record("fmod", 2, formula<Remainder>(LAMINA_LIBM(fmod, a, b)), kNowhere,
                                 piecewise([](Any, Any, X) { return 1; },
                                           [](Any a, Any b, X y) {
                                             return round(sub(y, a) / like(b, y));
                                           }));

LAMINA_PRIMITIVE(kAtan2) = record("atan2", 2, library(LAMINA_LIBM(atan2, a, b)), kNowhere,
                                  tangent_rule([](Rule call) { return angle_tangent(call); }));
LAMINA_PRIMITIVE(kHypot) = record("hypot", 2, library(LAMINA_LIBM(hypot, a, b)), kWhereAllAre,
                                  tangent_rule([](Rule call) { return radius_tangent(call); }));

LAMINA_PRIMITIVE(kCopysign) = record("copysign", 2, formula<Copysign>(), kWhereFirstIs,
                                     [](Rule call) {
                                       if (!call.t(0).defined()) return zero_jvp(call);
                                       return results(
                                           scale(call.t(0), sign(call.x()) * sign(call.y())));
                                     });

LAMINA_PRIMITIVE(kMaximum) =
    record("maximum", 2, formula<Maximum>(), kWhereAllAre,
           piecewise([](Any a, Any b, X y) { return share_of_larger(a, b, y); },
                     [](Any a, Any b, X y) { return share_of_larger(b, a, y); }));

LAMINA_PRIMITIVE(kMinimum) =
    record("minimum", 2, formula<Minimum>(), kWhereAllAre,
           piecewise([](Any a, Any b, X y) { return share_of_larger(b, a, y); },
                     [](Any a, Any b, X y) { return share_of_larger(a, b, y); }));

LAMINA_PRIMITIVE(kQuotient) = record("quotient", 2, formula<Quotient>(), kNowhere, zero_jvp);
LAMINA_PRIMITIVE(kAnd) = record("bitwise_and", 2, formula<And>(), kWhereAnyIs, zero_jvp);
LAMINA_PRIMITIVE(kOr) = record("bitwise_or", 2, formula<Or>(), kWhereAllAre, zero_jvp);
LAMINA_PRIMITIVE(kXor) = record("bitwise_xor", 2, formula<Xor>(), kWhereAllAre, zero_jvp);

LAMINA_PRIMITIVE(kEq) = comparison("eq", formula<Equal>());
LAMINA_PRIMITIVE(kNe) = comparison("ne", formula<Unequal>());
LAMINA_PRIMITIVE(kLt) = comparison("lt", formula<Less>());
LAMINA_PRIMITIVE(kLe) = comparison("le", formula<AtMost>());

LAMINA_PRIMITIVE(kWhere) = choice("where");
LAMINA_PRIMITIVE(kSeldom) = choice("seldom");

}  // namespace lamina::internal
