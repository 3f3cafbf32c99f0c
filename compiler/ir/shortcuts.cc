#include "lamina/compiler/ir/shortcuts.h"

#include <algorithm>
#include <utility>

#include "lamina/compiler/ir/nest.h"

namespace lamina::internal::ir {
namespace {

// Below this many, looking for NaN costs as much as it saves.
constexpr int kFewestPlainProducts = 2;
// A longer chain of additions would hold the processor up.
constexpr int kLongestSum = 8;
constexpr size_t kLongBody = 4000;

bool is_scale(Op op) { return op >= Op::kScale && op <= Op::kChainAdd; }
bool is_sink(Op op) { return op == Op::kWrite || op == Op::kAccumulate || op == Op::kSet; }

// Whether a NaN in a floating-point operand gives NaN, unless the operand does not matter.
bool passes_nan(const Instruction& instruction) {
  const Op op = instruction.op;
  return is_float(instruction.type.kind) &&
         (op == Op::kNeg || op == Op::kAbs || op == Op::kSqrt || op == Op::kConvert ||
          (op >= Op::kAdd && op <= Op::kDiv) || op == Op::kSelect || op == Op::kFma ||
          is_scale(op) || op == Op::kRare || op == Op::kReduce);
}

// The products that may be plain.
std::vector<bool> plain_products(const Function& body) {
  std::vector<bool> hidden(body.size());
  std::vector<bool> plain(body.size());
  std::vector<bool> live(body.size());
  for (size_t i = body.size(); i-- > 0;) {
    const Op op = body[i].op;
    if (!live[i] && !has_effect(op)) continue;
    plain[i] = is_scale(op) && !hidden[i];
    const bool hides = !is_sink(op) && (!passes_nan(body[i]) || hidden[i]);
    for (int k = 0; k < 3; ++k) {
      const int operand = body[i].operands[k];
      // The fast form does not compute what is rare.
      if (operand == kNone || (op == Op::kRare && k == 1)) continue;
      live[operand] = true;
      hidden[operand] = hidden[operand] || hides;
    }
  }
  if (std::count(plain.begin(), plain.end(), true) < kFewestPlainProducts) {
    plain.assign(body.size(), false);
  }
  return plain;
}

Ref product(Op op, Ref a, Ref b, Ref addend, bool plain) {
  if (plain) return addend ? fma(a, b, addend) : a * b;
  const Ref vanishes = op >= Op::kChain ? is_zero(a) : is_zero(a) | is_zero(b);
  return addend ? select(vanishes, addend, fma(a, b, addend)) : select(vanishes, a.like(0), a * b);
}

}  // namespace

Function without_special_cases(const Function& body, Target target, bool fast, bool has_loops) {
  const std::vector<bool> plain = fast ? plain_products(body) : std::vector<bool>(body.size());
  std::vector<bool> suspect = plain;
  Builder builder(target);
  const auto retry_if = [&](Ref condition) {
    builder.add(Op::kCheck, {}, condition, {}, {}, kInexact);
  };
  std::vector<Ref> values(body.size());
  // With no loops around the body, one test of their sum serves for many suspects. In a long body
  // it serves for all, unless they are of different passes over a row.
  const bool is_long =
      body.size() > kLongBody && std::ranges::count(body, Op::kReduce, &Instruction::op) == 0;
  Ref sum;
  int summed = 0;
  const auto test_sum = [&] {
    if (std::exchange(summed, 0) > 0) retry_if(is_nan(sum));
  };
  const auto test = [&](Ref value) {
    if (has_loops && !is_long) return retry_if(is_nan(value));
    if ((summed == kLongestSum && !is_long) || (summed > 0 && sum.type() != value.type()))
      test_sum();
    sum = summed++ > 0 ? sum + value : value;
  };
  for (size_t i = 0; i < body.size(); ++i) {
    const auto& [op, type, operands, immediate] = body[i];
    Ref x[3];
    for (int k = 0; k < 3 && operands[k] != kNone; ++k) {
      x[k] = values[operands[k]];
      if (suspect[operands[k]]) suspect[i] = true;
    }
    if (op >= Op::kLoop && op <= Op::kEnd) test_sum();
    if (is_scale(op)) {
      values[i] = product(op, x[0], x[1], x[2], plain[i]);
    } else if (op == Op::kRare) {
      if (fast) retry_if(x[0]);
      values[i] = fast ? x[2] : select(x[0], x[1], x[2]);
    } else {
      if (is_sink(op) && suspect[i] && is_float(x[1].kind())) test(x[1]);
      values[i] =
          builder.add(op, type, x[0], x[1], x[2], op == Op::kCheck ? int64_t{kFailed} : immediate);
    }
  }
  test_sum();
  return without_dead_code(builder.function());
}

}  // namespace lamina::internal::ir
