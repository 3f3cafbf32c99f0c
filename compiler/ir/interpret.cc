#include "lamina/compiler/ir/interpret.h"

#include <cstring>

#include "lamina/compiler/ir/print.h"
#include "lamina/core/base/call_memory.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::ir {
namespace {

using Positions = ScratchArray<int, 64>;

// For a loop, a branch or an else: the instruction that closes it. For a break or an end: its
// opening.
Positions partners_of(const Function& function) {
  Positions partners(function.size());
  Positions open(function.size());
  int depth = 0;
  for (int i = 0; i < std::ssize(function); ++i) {
    const Op op = function[i].op;
    if (op == Op::kElse || op == Op::kEnd) {
      partners[i] = open[--depth];
      partners[open[depth]] = i;
    }
    if (op == Op::kLoop || op == Op::kIf || op == Op::kElse) open[depth++] = i;
    for (int level = 0; op == Op::kBreakIf && level < depth; ++level) {
      if (function[open[level]].op == Op::kLoop) partners[i] = open[level];
    }
  }
  return partners;
}

}  // namespace

int32_t interpret(const Function& function, const int64_t* arguments, void* scratch) {
  const Positions partners = partners_of(function);
  ScratchArray<int64_t, 64> values(function.size());
  // A constant is visible outside the branch that holds it.
  for (size_t i = 0; i < function.size(); ++i) values[i] = function[i].immediate;
  for (int i = 0;; ++i) {
    const auto& [op, type, operands, immediate] = function[i];
    const int64_t a = operands[0] != kNone ? values[operands[0]] : 0;
    const int64_t b = operands[1] != kNone ? values[operands[1]] : 0;
    int64_t& value = values[i];
    // clang-format off
    switch (op) {
      case Op::kConstant: case Op::kParameter: break;
      case Op::kArgument: value = arguments[immediate]; break;
      case Op::kAdd: value = a + b; break;
      case Op::kSub: value = a - b; break;
      case Op::kMul: value = a * b; break;
      case Op::kXor: value = a ^ b; break;
      case Op::kNe: value = a != b ? 1 : 0; break;
      case Op::kVariable: case Op::kGet: value = a; break;
      case Op::kSet: values[operands[0]] = b; break;
      case Op::kStore: std::memcpy(static_cast<int64_t*>(scratch) + b + immediate, &values[operands[2]], sizeof value); break;
      case Op::kCall: value = std::bit_cast<Callee*>(a)->call(std::bit_cast<Callee*>(a), immediate, scratch); break;
      case Op::kLoop: value = a; i = a < b ? i : partners[i]; break;
      case Op::kIf: i = a != 0 ? i : partners[i]; break;
      case Op::kElse: i = partners[i]; break;
      case Op::kBreakIf: i = a != 0 ? partners[partners[i]] : i; break;
      case Op::kEnd: {
        const int opening = partners[i];
        const Instruction& loop = function[opening];
        if (loop.op == Op::kLoop && (values[opening] += loop.immediate) < values[loop.operands[1]]) i = opening;
        break;
      }
      case Op::kReturn: return static_cast<int32_t>(a);
      default: fail("compile: a region has the op ", name_of(op), ". This is a fault in Lamina.");
    }
    // clang-format on
  }
}

}  // namespace lamina::internal::ir
