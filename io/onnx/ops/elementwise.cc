// Element-wise ops, activations and casts. All of them fold.
#include "lamina/ops/elementwise.h"

#include <cmath>

#include "lamina/io/onnx/folding.h"
#include "lamina/io/onnx/ops/shared.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/nn/activations.h"

namespace lamina::internal::onnx {
namespace {

using C = const Call&;
using X = const Tensor&;
using Sizes = const Shape&;
using Binary = Tensor (*)(const Operand&, const Operand&);

// A known number stays a number. ONNX does not promote.
Tensor apply(Binary f, const Value& a, const Value& b) {
  if (a.type().dtype != b.type().dtype)
    fail("the dtypes of ", a.type(), " and ", b.type(), " differ");
  if (const Scalar* number = b.number()) return f(a.tensor(), *number);
  if (const Scalar* number = a.number()) return f(*number, b.tensor());
  return f(a.tensor(), b.tensor());
}

Tensor binary(C c, Binary f) { return apply(f, c.value(0), c.value(1)); }

Tensor variadic(C c, Binary f) {
  Value result = c.value(0);
  for (size_t i = 1; i < c.inputs.size(); ++i) result = apply(f, result, c.value(i));
  return result.tensor();
}

SymInt fold_sizes(Sizes sizes, SymInt (*f)(SymInt, SymInt)) {
  SymInt result = sizes[0];
  for (const SymInt size : sizes) result = f(result, size);
  return result;
}

Tensor divide(C c) {
  if (is_floating_point(c.value(0).type().dtype)) return binary(c, div);
  return binary(c, [](const Operand& a, const Operand& b) { return div(a, b, "trunc"); });
}

// The exponent may have another dtype, and the result has that of the base.
Tensor power(C c) {
  const Tensor x = c[0];
  const bool is_mixed = !x.is_floating_point() && is_floating_point(c.value(1).type().dtype);
  const Tensor base = is_mixed ? x.to(DType::kFloat64) : wide(x);
  // Only a tensor may be the negative exponent of an integer.
  const Scalar* number = base.is_floating_point() ? c.value(1).number() : nullptr;
  return (number != nullptr ? pow(base, *number) : pow(base, c[1].to(base.dtype()))).to(x.dtype());
}

Tensor choose(C c) {
  const Value& a = c.value(1);
  const Value& b = c.value(2);
  if (a.number() != nullptr) return where(c[0], *a.number(), c[2]);
  return b.number() != nullptr ? where(c[0], c[1], *b.number()) : where(c[0], c[1], c[2]);
}

Tensor clip(C c) {
  Tensor x = c[0];
  if (c.has(1))
    x = c.value(1).number() != nullptr ? clamp_min(x, *c.value(1).number()) : clamp_min(x, c[1]);
  if (c.has(2))
    x = c.value(2).number() != nullptr ? clamp_max(x, *c.value(2).number()) : clamp_max(x, c[2]);
  return x;
}

Tensor is_infinite(C c) {
  const Tensor x = wide(c[0]);
  return ((x == INFINITY) & c.flag("detect_positive", true)) |
         ((x == -INFINITY) & c.flag("detect_negative", true));
}

Values cast_to(C c, DType to) {
  const Value& x = c.value(0);
  if (x.type().dtype == to) return {x};
  if (const Known* sizes = x.known(); sizes != nullptr && sizes->is_symbolic()) {
    // The comparisons guard that a symbol fits.
    const auto fits = [&](SymInt size) { return size >= INT32_MIN && size <= INT32_MAX; };
    const Shape elements = x.read_sizes();
    if (to == DType::kInt64 ||
        (to == DType::kInt32 && std::all_of(elements.begin(), elements.end(), fits))) {
      return {Known{{sizes->type.shape, to}, sizes->elements}};
    }
  }
  return {converted(x.tensor(), to, c.flag("saturate", true))};
}

// Only the dtype of the second input matters, so a known first input stays known.
Values cast_like(C c) {
  const Call on_first = {c.frame, c.node, {c.value(0), Value::of(0, c.value(1).type().dtype)}};
  std::optional<Values> known = c.value(1).known() == nullptr ? folded(on_first) : std::nullopt;
  return known ? std::move(*known) : cast_to(c, c.value(1).type().dtype);
}

// Rounds a formula of several ops only once.
Tensor activation(C c, Tensor (*formula)(C, X)) {
  return formula(c, wide(c[0])).to(c.value(0).type().dtype);
}

Tensor swish(C c, X x) { return x * sigmoid(x * c.number("alpha", 1)); }
Tensor gelu_of(C c, X x) { return gelu(x, c.choice("approximate", {"none", "tanh"})); }

Tensor hard_sigmoid(C c, X x) {
  return clamp(x * c.number("alpha", 0.2F) + c.number("beta", 0.5), 0, 1);
}

Tensor celu(C c, X x) {
  const double alpha = c.number("alpha", 1);
  return where(x > 0, x, expm1(x / alpha) * alpha);
}

Tensor selu(C c, X x) {
  return elu(x, c.number("alpha", 1.67326319217681884765625)) *
         c.number("gamma", 1.05070102214813232421875);
}

Tensor shrink(C c, X x) {
  const double bound = c.number("lambd", 0.5);
  const double bias = c.number("bias", 0);
  return where(x < -bound, x + bias, where(x > bound, x - bias, 0));
}

}  // namespace

Tensor converted(const Tensor& x, DType to, bool saturate) {
  if (to == DType::kFloat8E5M2 && saturate) {
    return clamp(x.to(DType::kFloat64), -largest_finite(to), largest_finite(to)).to(to);
  }
  if (to == DType::kFloat8E4M3FN && !saturate) {
    // Halfway from the largest value to the one that the next exponent would hold.
    constexpr double kLastRoundedDown = 464;
    const Tensor exact = x.to(DType::kFloat64);
    return where(abs(exact) > kLastRoundedDown, NAN, exact).to(to);
  }
  return x.to(to);
}

std::vector<Op> elementwise_ops() {
  std::vector<Op> ops = {
      {"Acos", 7, acos},
      {"Acosh", 9, acosh},
      {"Asin", 7, asin},
      {"Asinh", 9, asinh},
      {"Atan", 7, atan},
      {"Atanh", 9, atanh},
      {"BitwiseNot", 18, bitwise_not},
      {"Ceil", 6, ceil},
      {"Cos", 7, cos},
      {"Cosh", 9, cosh},
      {"Erf", 9, [](X x) { return erf(x).to(x.dtype()); }},
      {"Exp", 6, exp},
      {"Expm1", 29, expm1},
      {"Floor", 6, floor},
      {"IsInf", 10, is_infinite},
      {"IsNaN", 9, isnan},
      {"Log", 6, log},
      {"Log1p", 29, log1p},
      {"Not", 1, logical_not},
      {"Reciprocal", 6, reciprocal},
      {"Round", 11, round},
      {"Sign", 9, sign},
      {"Sin", 7, sin},
      {"Sinh", 9, sinh},
      {"Sqrt", 6, sqrt},
      {"Tan", 7, tan},
      {"Tanh", 6, tanh},

      Op("Abs", 6, abs).folding([](C, Sizes s) -> Scalar { return sym_max(s[0], -s[0]); }),
      Op("Neg", 6, neg).folding([](C, Sizes s) -> Scalar { return -s[0]; }),
      Op("Add", 7, [](C c) { return binary(c, add); }).folding([](C, Sizes s) -> Scalar {
        return s[0] + s.back();
      }),
      Op("Sub", 7, [](C c) { return binary(c, sub); }).folding([](C, Sizes s) -> Scalar {
        return s[0] - s.back();
      }),
      Op("Mul", 7, [](C c) { return binary(c, mul); }).folding([](C, Sizes s) -> Scalar {
        return s[0] * s.back();
      }),
      Op("Div", 7, divide).folding([](C, Sizes s) -> Scalar { return s[0] / s.back(); }),
      Op("Mod", 10, [](C c) { return c.flag("fmod") ? binary(c, fmod) : binary(c, remainder); })
          .folding([](C c, Sizes s) -> Scalar {
            return c.flag("fmod") ? s[0] % s.back() : mod(s[0], s.back());
          }),
      Op("Max", 8, [](C c) { return variadic(c, maximum); }).folding([](C, Sizes s) -> Scalar {
        return fold_sizes(s, sym_max);
      }),
      Op("Min", 8, [](C c) { return variadic(c, minimum); }).folding([](C, Sizes s) -> Scalar {
        return fold_sizes(s, sym_min);
      }),
      Op("Equal", 7, [](C c) { return binary(c, eq); }).folding([](C, Sizes s) -> Scalar {
        return s[0] == s.back();
      }),
      Op("Less", 7, [](C c) { return binary(c, lt); }).folding([](C, Sizes s) -> Scalar {
        return s[0] < s.back();
      }),
      Op("LessOrEqual", 12, [](C c) { return binary(c, le); }).folding([](C, Sizes s) -> Scalar {
        return s[0] <= s.back();
      }),
      Op("Greater", 7, [](C c) { return binary(c, gt); }).folding([](C, Sizes s) -> Scalar {
        return s[0] > s.back();
      }),
      Op("GreaterOrEqual", 12, [](C c) { return binary(c, ge); }).folding([](C, Sizes s) -> Scalar {
        return s[0] >= s.back();
      }),
      Op("Where", 9, choose).folding([](C, Sizes s) -> Scalar {
        return s.size() == 3 && s[0] != 0 ? s[1] : s.back();
      }),
      {"Sum", 8, [](C c) { return variadic(c, add); }},
      {"Mean", 8, [](C c) { return variadic(c, add) / c.inputs.size(); }},
      {"Pow", 7, power},
      {"And", 7, [](C c) { return binary(c, bitwise_and); }},
      {"Or", 7, [](C c) { return binary(c, bitwise_or); }},
      {"Xor", 7, [](C c) { return binary(c, bitwise_xor); }},
      {"BitwiseAnd", 18, [](C c) { return binary(c, bitwise_and); }},
      {"BitwiseOr", 18, [](C c) { return binary(c, bitwise_or); }},
      {"BitwiseXor", 18, [](C c) { return binary(c, bitwise_xor); }},
      {"BitShift", 11,
       [](C c) {
         return binary(c, c.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? bitwise_left_shift
                                                                             : bitwise_right_shift);
       }},
      Op("Clip", 11, clip).with_settings(1, 2),
      {"Cast", 6, [](C c) { return cast_to(c, c.dtype("to")); }},
      {"CastLike", 15, cast_like},

      {"Relu", 6, relu},
      {"Sigmoid", 6, sigmoid},
      {"HardSwish", 14, hardswish},
      {"Mish", 18, mish},
      {"Softplus", 1, [](X x) { return logaddexp(x, 0); }},
      {"Softsign", 1, [](X x) { return x / (1 + abs(x)); }},
      {"Elu", 6, [](C c) { return elu(c[0], c.number("alpha", 1)); }},
      {"LeakyRelu", 6, [](C c) { return leaky_relu(c[0], c.number("alpha", 0.01F)); }},
      {"PRelu", 7, [](C c) { return where(c[0] > 0, c[0], c[0] * c[1]); }},
      {"ThresholdedRelu", 10, [](C c) { return where(c[0] > c.number("alpha", 1), c[0], 0); }},
      {"Celu", 12, [](C c) { return activation(c, celu); }},
      {"Selu", 6, [](C c) { return activation(c, selu); }},
      {"Shrink", 9, [](C c) { return activation(c, shrink); }},
      {"HardSigmoid", 6, [](C c) { return activation(c, hard_sigmoid); }},
      {"Gelu", 20, [](C c) { return activation(c, gelu_of); }},
      {"Swish", 24, [](C c) { return activation(c, swish); }},
      {"GeGLU", 29, [](C c) { return (gelu_of(c, wide(c[0])) * wide(c[1])).to(c[0].dtype()); }},
      {"SwiGLU", 28, [](C c) { return activation(c, swish) * c[1]; }},
  };
  for (Op& op : ops) op.folds = true;
  return ops;
}

}  // namespace lamina::internal::onnx
