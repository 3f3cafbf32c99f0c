#include "lamina/compiler/ir/verify.h"

#include <algorithm>

#include "lamina/compiler/ir/print.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::ir {
namespace {

constexpr Type kIndex = {Kind::kInt64};
constexpr Type kFlag = {Kind::kBool};
constexpr Type kAddress = {Kind::kPointer};

bool is_well_typed(const Function& function, const Instruction& instruction) {
  const Type type = instruction.type;
  std::array<Type, 3> x;
  size_t count = 0;
  for (; count < 3 && instruction.operands[count] != kNone; ++count)
    x[count] = function[instruction.operands[count]].type;
  const auto takes = [&](std::initializer_list<Type> types) {
    return std::equal(types.begin(), types.end(), x.begin(), x.begin() + count);
  };
  const auto is_variable = [&] {
    return count > 0 && function[instruction.operands[0]].op == Op::kVariable;
  };
  const Type mask = {Kind::kBool, type.lanes};
  const Type element = {type.kind};
  const Type halves = {Kind::kBits16, type.lanes};
  const Type words = {Kind::kInt32, type.lanes};
  const Type singles = {Kind::kFloat32, type.lanes};
  switch (instruction.op) {
    case Op::kConstant:
    case Op::kParameter:
    case Op::kArgument:
    case Op::kLanes:
    case Op::kElse:
    case Op::kEnd:
      return count == 0;
    case Op::kNeg:
    case Op::kVariable:
      return takes({type});
    case Op::kAbs:
    case Op::kSqrt:
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
      return takes({type}) && is_float(type.kind);
    case Op::kConvert:
      if (type == halves) return takes({words});
      if (takes({halves})) return type == words;
      return count == 1 && x[0].lanes == type.lanes;
    case Op::kBitcast:
      return count == 1 && x[0].lanes == type.lanes && bytes_of(x[0].kind) == bytes_of(type.kind);
    case Op::kFromFloat16:
      return takes({halves}) && type == singles;
    case Op::kToFloat16:
      return takes({singles}) && type == halves;
    case Op::kAdd:
    case Op::kSub:
    case Op::kMul:
    case Op::kDiv:
      return takes({type, type}) && type != halves;
    case Op::kRem:
    case Op::kAnd:
    case Op::kOr:
    case Op::kXor:
    case Op::kShiftLeft:
    case Op::kShiftRight:
    case Op::kShiftRightSigned:
      return takes({type, type}) && !is_float(type.kind);
    case Op::kEq:
    case Op::kNe:
    case Op::kLt:
    case Op::kLe:
      return takes({x[0], x[0]}) && type == Type{Kind::kBool, x[0].lanes};
    case Op::kSelect:
      return takes({mask, type, type}) || takes({kFlag, type, type});
    case Op::kFma:
      return takes({type, type, type}) && is_float(type.kind);
    case Op::kLibrary:
      return (takes({type}) || takes({type, type})) && is_float(type.kind);
    case Op::kSplat:
      return takes({element});
    case Op::kExtract:
      return count == 1 && type == Type{x[0].kind} && instruction.immediate < x[0].lanes;
    case Op::kHalf:
      return takes({{type.kind, 2 * type.lanes}});
    case Op::kInsert:
      return takes({type, element}) && instruction.immediate < type.lanes;
    case Op::kLoad:
      return takes({kAddress, kIndex}) || takes({kAddress, kIndex, mask});
    case Op::kReload:
      return takes({kAddress, kIndex});
    case Op::kStore:
      return takes({kAddress, kIndex, x[2]});
    case Op::kGet:
      return takes({type}) && is_variable();
    case Op::kSet:
      return takes({x[0], x[0]}) && is_variable();
    case Op::kCall:
      return takes({kAddress, kAddress}) && type == Type{Kind::kInt32};
    case Op::kLoop:
      return takes({kIndex, kIndex}) && instruction.immediate > 0;
    case Op::kIf:
    case Op::kBreakIf:
      return takes({kFlag});
    case Op::kReturn:
      return takes({{Kind::kInt32}});
    case Op::kScale:
    case Op::kScaleAdd:
    case Op::kChain:
    case Op::kChainAdd:
    case Op::kRare:
    case Op::kElementary:
    case Op::kPosition:
    case Op::kInside:
    case Op::kRead:
    case Op::kReduce:
    case Op::kWrite:
    case Op::kAccumulate:
    case Op::kCheck:
      break;
  }
  return false;
}

}  // namespace

void verify(const Function& function) {
  // The instruction that opens each value's innermost loop or branch, and those that are open.
  std::vector<int> scope_of(function.size(), kNone);
  std::vector<int> open;
  for (int i = 0; i < std::ssize(function); ++i) {
    const Instruction& instruction = function[i];
    const Op op = instruction.op;
    const auto require = [&](bool holds, const char* fault) {
      if (holds) return;
      fail("compile: instruction ", i, " of a kernel, ", name_of(op), ", ", fault,
           ". This is a fault in Lamina.");
    };
    for (const int operand : instruction.operands) {
      if (operand == kNone) continue;
      require(operand >= 0 && operand < i &&
                  (scope_of[operand] == kNone || std::ranges::count(open, scope_of[operand]) != 0),
              "uses a value that is not visible");
    }
    require(is_well_typed(function, instruction),
            "is not lowered, or has operands of the wrong types");
    if (op == Op::kElse || op == Op::kEnd) {
      require(!open.empty() && (op == Op::kEnd || function[open.back()].op == Op::kIf),
              "closes nothing");
      open.pop_back();
    }
    if (op == Op::kLoop || op == Op::kIf || op == Op::kElse) open.push_back(i);
    if (op != Op::kConstant && !open.empty()) scope_of[i] = open.back();
    const auto is_loop = [&](int id) { return function[id].op == Op::kLoop; };
    require(op != Op::kBreakIf || std::ranges::any_of(open, is_loop), "is outside any loop");
    require((op == Op::kReturn) == (i + 1 == std::ssize(function)) &&
                (op != Op::kReturn || open.empty()),
            "breaks the rule that a function ends with its only return");
  }
}

}  // namespace lamina::internal::ir
