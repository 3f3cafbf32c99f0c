// Writing IR as ordinary arithmetic:
//
//   Ref soft_sign(Ref x) { return x / (1.0 + abs(x)); }
//
// The builder folds constants and exact identities, and gives an earlier instruction for one that
// is repeated. It never reorders or fuses arithmetic.
#pragma once

#include <memory>
#include <optional>

#include "lamina/compiler/ir/ir.h"

namespace lamina::internal::ir {

class Builder;

// A value of a builder, or none.
struct Ref {
  Builder* builder = nullptr;
  int id = kNone;

  explicit operator bool() const { return id != kNone; }
  const Instruction& instruction() const;
  Type type() const { return instruction().type; }
  Kind kind() const { return type().kind; }
  Ref operand(int i) const { return {builder, instruction().operands[i]}; }
  // Its value, if it is a constant.
  std::optional<double> number() const;
  std::optional<int64_t> bits() const;
  // A constant of its type.
  Ref like(double value) const;
  Ref like_bits(int64_t bits) const;
};

class Builder {
 public:
  explicit Builder(Target target);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  const Target& target() const { return target_; }
  const Function& function() const { return function_; }

  Ref add(Op op, Type type, Ref a = {}, Ref b = {}, Ref c = {}, int64_t immediate = 0);

  Ref constant(Type type, double value);
  Ref constant_bits(Type type, int64_t bits);
  Ref integer(int64_t value) { return constant_bits({}, value); }
  Ref parameter(Parameter which);

  Ref variable(Ref first) { return add(Op::kVariable, first.type(), first); }
  Ref get(Ref variable) { return add(Op::kGet, variable.type(), variable); }
  void set(Ref variable, Ref value) { add(Op::kSet, {}, variable, value); }
  // Each lasts until `end`.
  Ref loop(Ref begin, Ref end, int64_t step = 1) {
    return add(Op::kLoop, {}, begin, end, {}, step);
  }
  void branch(Ref condition) { add(Op::kIf, {}, condition); }
  void otherwise() { add(Op::kElse, {}); }
  void end() { add(Op::kEnd, {}); }

 private:
  struct Known;

  Target target_;
  Function function_;
  std::unique_ptr<Known> known_;
};

// An op whose type is that of `a`.
inline Ref apply(Op op, Ref a, Ref b = {}, Ref c = {}) {
  return a.builder->add(op, a.type(), a, b, c);
}
inline Ref compare(Op op, Ref a, Ref b) {
  return a.builder->add(op, {Kind::kBool, a.type().lanes}, a, b);
}

// A number stands for a constant of the other operand's type.
// clang-format off
#define LAMINA_IR_OPERATOR(symbol, result)                                  \
  inline Ref operator symbol(Ref a, Ref b) { return result; }               \
  inline Ref operator symbol(Ref a, double b) { return a symbol a.like(b); } \
  inline Ref operator symbol(double a, Ref b) { return b.like(a) symbol b; }
// clang-format on
LAMINA_IR_OPERATOR(+, apply(Op::kAdd, a, b))
LAMINA_IR_OPERATOR(-, apply(Op::kSub, a, b))
LAMINA_IR_OPERATOR(*, apply(Op::kMul, a, b))
LAMINA_IR_OPERATOR(/, apply(Op::kDiv, a, b))
LAMINA_IR_OPERATOR(&, apply(Op::kAnd, a, b))
LAMINA_IR_OPERATOR(|, apply(Op::kOr, a, b))
LAMINA_IR_OPERATOR(^, apply(Op::kXor, a, b))
LAMINA_IR_OPERATOR(<<, apply(Op::kShiftLeft, a, b))
LAMINA_IR_OPERATOR(>>, apply(Op::kShiftRight, a, b))
LAMINA_IR_OPERATOR(<, compare(Op::kLt, a, b))
LAMINA_IR_OPERATOR(<=, compare(Op::kLe, a, b))
LAMINA_IR_OPERATOR(>, compare(Op::kLt, b, a))
LAMINA_IR_OPERATOR(>=, compare(Op::kLe, b, a))
#undef LAMINA_IR_OPERATOR

inline Ref operator-(Ref a) { return apply(Op::kNeg, a); }
inline Ref operator!(Ref a) { return a ^ 1; }
inline Ref equal(Ref a, Ref b) { return compare(Op::kEq, a, b); }
inline Ref unequal(Ref a, Ref b) { return compare(Op::kNe, a, b); }
inline Ref is_nan(Ref a) { return unequal(a, a); }
inline Ref is_zero(Ref a) { return equal(a, a.like(0)); }
inline Ref select(Ref condition, Ref a, Ref b) {
  return a.builder->add(Op::kSelect, a.type(), condition, a, b);
}

Ref abs(Ref a);
Ref copysign(Ref magnitude, Ref sign);
// As the primitives of these names: NaN wins, and on bool they are "or" and "and".
Ref maximum(Ref a, Ref b);
Ref minimum(Ref a, Ref b);
// Rounded twice on a target that has no such instruction.
Ref fma(Ref a, Ref b, Ref c);

Ref convert(Ref a, Kind kind);
// A float's bits as an integer of its size, and the reverse.
Ref to_bits(Ref a);
Ref from_bits(Ref a);

Ref library(Library function, Ref a, Ref b = {});

// `usual`, but `otherwise` where `condition` holds. The fast form of a kernel does not compute
// `otherwise`: when it meets the condition, the whole kernel runs again in its exact form.
inline Ref rare(Ref condition, Ref otherwise, Ref usual) {
  return usual.builder->add(Op::kRare, usual.type(), condition, otherwise, usual);
}

}  // namespace lamina::internal::ir
