// The element-wise primitives. A family shares its shape and batching rules, so each primitive
// states only its derivative.
#include <cmath>
#include <numbers>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/promotion.h"
#include "lamina/ops/rules.h"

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

// `Derivative` gives dy/dx from x and y.
template <Domain kDomain = kFloats, class Derivative>
constexpr Primitive unary(const char* name, Derivative /*derivative*/) {
  return elementwise<kDomain>(name, 1, [](const JvpCall& call) {
    return results(scale(call.t(), Derivative()(call.x(), call.y())));
  });
}

// `ByA` and `ByB` give the partial derivatives from a, b and y. Only those needed are computed.
template <Domain kDomain, class ByA, class ByB>
constexpr Primitive binary(const char* name, ByA /*by_a*/, ByB /*by_b*/, Transpose transpose = {}) {
  const auto jvp = [](const JvpCall& call) {
    const Operand& a = call.operands[0];
    const Operand& b = call.operands[1];
    Tensor from_a = call.t(0).defined() ? scale(call.t(0), ByA()(a, b, call.y())) : Tensor();
    Tensor from_b = call.t(1).defined() ? scale(call.t(1), ByB()(a, b, call.y())) : Tensor();
    if (!from_b.defined()) return results(expanded(std::move(from_a), call.y().shape()));
    if (!from_a.defined()) return results(expanded(std::move(from_b), call.y().shape()));
    return results(expanded(dispatch_reusing(kAdd, {from_a, from_b}), call.y().shape()));
  };
  return elementwise<kDomain>(name, 2, jvp, transpose);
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

TensorList transpose_product(const TransposeCall& call) {
  if (call.linear[0] && call.linear[1]) fail("a derivative rule multiplied two tangents");
  const auto times = [&](size_t i) {
    return dispatch_reusing(call.primitive, {call.cotangent(), call.operands[i]});
  };
  return results(if_linear(call, 0, [&] { return times(1); }),
                 if_linear(call, 1, [&] { return times(0); }));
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

Tensor over_squared_radius(const Operand& top, const Operand& a, const Operand& b,
                           const Tensor& y) {
  const Tensor inverse = 1 / hypot(like(a, y), b);
  return scale(scale(inverse, top), inverse);
}

Tensor power_by_base(const Operand& base, const Operand& exponent, const Tensor& /*y*/) {
  if (exponent.is_tensor()) return scale(pow(base, exponent.tensor() - 1), exponent);
  const auto power = exponent.number().to<double>();
  return scale(power == 2 ? base.tensor() : pow(base, power - 1), power);
}

Tensor power_by_exponent(const Operand& base, const Operand& exponent, const Tensor& y) {
  const Tensor x = like(base, y);
  return scale(log(where((x == 0) & ge(exponent, 0), 1, x)), y);
}

}  // namespace

using X = const Tensor&;
using Any = const Operand&;

// clang-format off
constinit const Primitive kExp = unary("exp", [](X, X y) -> X { return y; });
constinit const Primitive kExpm1 = unary("expm1", [](X x, X) { return exp(x); });
constinit const Primitive kLog = unary("log", [](X x, X) { return 1 / x; });
constinit const Primitive kLog1p = unary("log1p", [](X x, X) { return 1 / (1 + x); });
constinit const Primitive kLog2 = unary("log2", [](X x, X) { return std::numbers::log2e / x; });
constinit const Primitive kLog10 = unary("log10", [](X x, X) { return std::numbers::log10e / x; });
constinit const Primitive kSqrt = unary("sqrt", [](X, X y) { return 0.5 / y; });
constinit const Primitive kSigmoid = unary("sigmoid", [](X, X y) { return y * (1 - y); });
constinit const Primitive kSin = unary("sin", [](X x, X) { return cos(x); });
constinit const Primitive kCos = unary("cos", [](X x, X) { return -sin(x); });
constinit const Primitive kTan = unary("tan", [](X, X y) { return 1 + y * y; });
constinit const Primitive kAsin = unary("asin", [](X x, X) { return 1 / sqrt((1 - x) * (1 + x)); });
constinit const Primitive kAcos = unary("acos", [](X x, X) { return -1 / sqrt((1 - x) * (1 + x)); });
constinit const Primitive kAtan = unary("atan", [](X x, X) { return 1 / (1 + x * x); });
constinit const Primitive kSinh = unary("sinh", [](X x, X) { return cosh(x); });
constinit const Primitive kCosh = unary("cosh", [](X x, X) { return sinh(x); });
constinit const Primitive kTanh = unary("tanh", [](X, X y) { return 1 - y * y; });
constinit const Primitive kAsinh = unary("asinh", [](X x, X) { return 1 / hypot(x, 1); });
constinit const Primitive kAcosh = unary("acosh", [](X x, X) { return 1 / (sqrt(x - 1) * sqrt(x + 1)); });
constinit const Primitive kAtanh = unary("atanh", [](X x, X) { return 1 / ((1 - x) * (1 + x)); });
constinit const Primitive kErf = unary("erf", [](X x, X) { return 2 * std::numbers::inv_sqrtpi * exp(-x * x); });
constinit const Primitive kErfc = unary("erfc", [](X x, X) { return -2 * std::numbers::inv_sqrtpi * exp(-x * x); });
constinit const Primitive kLgamma = unary("lgamma", [](X x, X) { return digamma(x); });
constinit const Primitive kAbs = unary<kNumbers>("abs", [](X x, X) { return sign(x); });
// clang-format on

constinit const Primitive kPolygamma = [] {
  Primitive primitive = elementwise<kFloats>("polygamma", 1, [](const JvpCall& call) {
    return results(scale(call.t(), polygamma(call.get<PolygammaAttributes>().order + 1, call.x())));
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

constinit const Primitive kMul = binary<kAnything>(
    "mul", [](Any, Any b, X) { return b; }, [](Any a, Any, X) { return a; }, transpose_product);

constinit const Primitive kScale = binary<kFloats>(
    "scale", [](Any, Any b, X) { return b; }, [](Any a, Any, X) { return a; }, transpose_product);

// d(a / b) = (da - y db) / b.
constinit const Primitive kDiv = elementwise<kFloats>(
    "div", 2,
    [](const JvpCall& call) {
      const Tensor top = subtract_tangents(call.t(0), scale(call.t(1), call.y()));
      const Operand& b = call.operands[1];
      return results(b.is_tensor() || b.number().is_symbolic()
                         ? scale(top, 1 / like(b, call.y()))
                         : scale(top, 1 / b.number().to<double>()));
    },
    [](const TransposeCall& call) {
      if (call.linear[1]) fail("a derivative rule divided by a tangent");
      return results(sum_to(div(call.cotangent(), call.operands[1]), call.x().shape()), Tensor());
    });

constinit const Primitive kPow = binary<kNumbers>(
    "pow", [](Any a, Any b, X y) { return power_by_base(a, b, y); },
    [](Any a, Any b, X y) { return power_by_exponent(a, b, y); });

constinit const Primitive kFmod = binary<kNumbers>(
    "fmod", [](Any, Any, X) { return 1; },
    [](Any a, Any b, X y) { return round(sub(y, a) / like(b, y)); });

constinit const Primitive kAtan2 = binary<kFloats>(
    "atan2", [](Any a, Any b, X y) { return over_squared_radius(b, a, b, y); },
    [](Any a, Any b, X y) { return -over_squared_radius(a, a, b, y); });

constinit const Primitive kHypot = binary<kFloats>(
    "hypot", [](Any a, Any, X y) { return scale(1 / y, a); },
    [](Any, Any b, X y) { return scale(1 / y, b); });

constinit const Primitive kCopysign = elementwise<kFloats>("copysign", 2, [](const JvpCall& call) {
  if (!call.t(0).defined()) return zero_jvp(call);
  return results(scale(call.t(0), sign(call.x()) * sign(call.y())));
});

constinit const Primitive kMaximum = binary<kAnything>(
    "maximum", [](Any a, Any b, X y) { return share_of_larger(a, b, y); },
    [](Any a, Any b, X y) { return share_of_larger(b, a, y); });

constinit const Primitive kMinimum = binary<kAnything>(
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

constinit const Primitive kWhere = {
    .name = "where",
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
              expanded(dispatch(kWhere, {call.x(), side(1), side(2)}), call.y().shape()));
        },
    .transpose =
        [](const TransposeCall& call) {
          return results(Tensor(),
                         if_linear(call, 1, [&] { return where(call.x(), call.cotangent(), 0); }),
                         if_linear(call, 2, [&] { return where(call.x(), 0, call.cotangent()); }));
        },
    .batch = batch_elementwise,
    .operand_count = 3,
};

}  // namespace lamina::internal
