#include "lamina/compiler/ir/fold.h"

#include <cmath>

namespace lamina::internal::ir {
namespace {

bool is_op(Ref value, Op op) { return value.instruction().op == op; }

template <class T>
std::optional<bool> compared(Op op, T a, T b) {
  if (op == Op::kEq) return a == b;
  if (op == Op::kNe) return a != b;
  if (op == Op::kLt) return a < b;
  if (op == Op::kLe) return a <= b;
  return std::nullopt;
}

template <class T>
std::optional<double> float_result(Op op, T a, T b, T c) {
  // clang-format off
  switch (op) {
    case Op::kNeg: return -a;
    case Op::kAbs: return std::abs(a);
    case Op::kSqrt: return std::sqrt(a);
    case Op::kAdd: return a + b;
    case Op::kSub: return a - b;
    case Op::kMul: return a * b;
    case Op::kDiv: return a / b;
    case Op::kFma: return std::fma(a, b, c);
    default: return compared(op, a, b);
  }
  // clang-format on
}

std::optional<int64_t> integer_result(Op op, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  // clang-format off
  switch (op) {
    case Op::kNeg: return -x;
    case Op::kAdd: return x + y;
    case Op::kSub: return x - y;
    case Op::kMul: return x * y;
    case Op::kAnd: return x & y;
    case Op::kOr: return x | y;
    case Op::kXor: return x ^ y;
    default: return compared(op, a, b);
  }
  // clang-format on
}

// All the operands are constants.
Ref fold_constants(Op op, Type type, Ref a, Ref b, Ref c) {
  Builder& builder = *a.builder;
  const int64_t bits = a.bits().value_or(0);
  if (op == Op::kSplat || op == Op::kExtract || op == Op::kHalf || op == Op::kBitcast ||
      (op == Op::kConvert && !is_float(a.kind()) && !is_float(type.kind))) {
    return builder.constant_bits(type, bits);
  }
  const double x = a.number().value_or(0);
  if (op == Op::kConvert && is_float(type.kind)) {
    const bool narrows = a.kind() == Kind::kInt64 && type.kind == Kind::kFloat32;
    return builder.constant(type, narrows ? static_cast<float>(bits) : x);
  }
  if (!is_float(a.kind())) {
    const std::optional<int64_t> result = integer_result(op, bits, b.bits().value_or(0));
    return result ? builder.constant_bits(type, *result) : Ref();
  }
  const double y = b.number().value_or(0);
  const double z = c.number().value_or(0);
  const std::optional<double> result =
      a.kind() == Kind::kFloat64
          ? float_result(op, x, y, z)
          : float_result(op, static_cast<float>(x), static_cast<float>(y), static_cast<float>(z));
  return result ? builder.constant(type, *result) : Ref();
}

bool is_power_of_two(double x) {
  int exponent = 0;
  return std::frexp(std::abs(x), &exponent) == 0.5 && std::abs(exponent) < 100;
}

// `b` is the constant `y`.
Ref fold_identity(Op op, Ref a, Ref b, Ref c, double y) {
  const bool whole = !is_float(b.kind());
  const bool plain = std::isfinite(y) && y != 0;
  const double all_ones = b.kind() == Kind::kBool ? 1 : -1;
  switch (op) {
    case Op::kAdd:
      if (y == 0 && (whole || std::signbit(y))) return a;
      return whole && is_op(a, op) && a.operand(1).bits() ? a.operand(0) + (a.operand(1) + b)
                                                          : Ref();
    case Op::kSub:
      return y == 0 && !std::signbit(y) ? a : Ref();
    case Op::kMul:
      if (y == 0 && whole) return b;
      return y == 1 ? a : (y == -1 ? -a : Ref());
    case Op::kDiv:
      return !whole && is_power_of_two(y) ? a * (1 / y) : Ref();
    case Op::kFma:
      return y == 1 ? a + c : (y == -1 ? c - a : Ref());
    case Op::kScale:
      return y == 0 ? b.like(0) : (plain ? a * b : Ref());
    case Op::kScaleAdd:
      if (y == 0 || a.number() == 0) return c;
      return plain ? fma(a, b, c) : Ref();
    case Op::kChain:
      return std::isfinite(y) ? a * b : Ref();
    case Op::kChainAdd:
      return std::isfinite(y) ? fma(a, b, c) : Ref();
    case Op::kAnd:
      return y == 0 ? b : (y == all_ones ? a : Ref());
    case Op::kOr:
      return y == 0 ? a : (y == all_ones ? b : Ref());
    default:
      return {};
  }
}

}  // namespace

Ref fold(Op op, Type type, Ref a, Ref b, Ref c, int64_t immediate) {
  if (a.id == kNone || has_effect(op) || op == Op::kRead || (op >= Op::kLoad && op <= Op::kGet))
    return {};
  if (op == Op::kSelect || op == Op::kRare) {
    if (b.id == c.id) return b;
    return a.bits() ? (a.bits() != 0 ? b : c) : Ref();
  }
  if (a.bits() && (b.id == kNone || b.bits()) && (c.id == kNone || c.bits())) {
    if (const Ref value = fold_constants(op, type, a, b, c)) return value;
  }
  if ((op == Op::kScale || op == Op::kChain) && a.number() == 0) return a.like(0);
  if (op == Op::kChain && a.number()) return a * b;
  if (op == Op::kChainAdd && a.number() == 0) return c;
  if (op == Op::kChainAdd && c.number() == 0) return apply(Op::kChain, a, b);
  if (op == Op::kChainAdd && a.number()) return fma(a, b, c);
  if (op == Op::kScaleAdd && c.number() == 0) return apply(Op::kScale, a, b);
  if (const std::optional<double> y = b.number()) return fold_identity(op, a, b, c, *y);
  if ((op == Op::kNeg || op == Op::kBitcast) && is_op(a, op)) return a.operand(0);
  if (op == Op::kToFloat16 && is_op(a, Op::kFromFloat16)) return a.operand(0);
  if (op == Op::kExtract && is_op(a, Op::kSplat)) return a.operand(0);
  if (op == Op::kExtract && is_op(a, Op::kLanes)) return a.builder->constant_bits(type, immediate);
  if (op == Op::kNe && a.id == b.id && !is_float(a.kind())) return a.builder->constant(type, 0);
  return {};
}

}  // namespace lamina::internal::ir
