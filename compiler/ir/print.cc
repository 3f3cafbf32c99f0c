#include "lamina/compiler/ir/print.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::ir {
namespace {

using absl::StrCat;

std::string spelled(Type type) {
  static constexpr const char* kNames[] = {"bool", "i32", "i64", "f32", "f64", "ptr", "b16"};
  return StrCat(kNames[static_cast<size_t>(type.kind)],
                type.lanes == 1 ? "" : StrCat("x", type.lanes));
}

std::string constant(const Instruction& instruction) {
  const int64_t bits = instruction.immediate;
  if (instruction.type.kind == Kind::kFloat64) return StrCat(std::bit_cast<double>(bits));
  if (instruction.type.kind == Kind::kFloat32)
    return StrCat(std::bit_cast<float>(static_cast<int32_t>(bits)));
  return StrCat(bits);
}

class Printer {
 public:
  // `nest` is null for a lowered function.
  Printer(const Function& function, const Nest* nest) : function_(function), nest_(nest) {}

  std::string run(size_t depth) {
    std::string lines;
    int count = 0;
    for (const Instruction& instruction : function_) {
      const Op op = instruction.op;
      const bool has_value = op == Op::kLoop || op == Op::kCall || !has_effect(op);
      const bool is_named = has_value && op != Op::kConstant;
      names_.push_back(is_named ? StrCat("%", count++) : constant(instruction));
      if (op == Op::kConstant) continue;
      if (op == Op::kElse || op == Op::kEnd) --depth;
      const std::vector<std::string> parts = parts_of(instruction);
      absl::StrAppend(&lines, std::string(2 * depth, ' '),
                      is_named ? StrCat(names_.back(), ": ", spelled(instruction.type), " = ") : "",
                      name_of(op), parts.empty() ? "" : " ", absl::StrJoin(parts, ", "), "\n");
      if (op == Op::kLoop || op == Op::kIf || op == Op::kElse) ++depth;
    }
    return lines;
  }

 private:
  std::string position(const Access& access) const {
    std::vector<std::string> terms;
    for (size_t axis = 0; axis < access.strides.size(); ++axis) {
      const SymInt stride = access.strides[axis];
      if (!identical(stride, 0))
        terms.push_back(StrCat(identical(stride, 1) ? "" : text(stride, " "), "i", axis));
    }
    return terms.empty() ? "0" : absl::StrJoin(terms, " + ");
  }

  std::vector<std::string> parts_of(const Instruction& instruction) const {
    const auto& [op, type, operands, immediate] = instruction;
    std::vector<std::string> parts;
    for (const int operand : operands) {
      if (operand != kNone) parts.push_back(names_[operand]);
    }
    if (nest_ != nullptr && (op == Op::kRead || op == Op::kWrite || op == Op::kAccumulate)) {
      const Access& access = nest_->accesses[immediate];
      parts[0] = StrCat("argument", access.pointer, "[", position(access),
                        parts[0] == "0" ? "" : " + " + parts[0], "]");
    } else if (nest_ != nullptr && op == Op::kPosition) {
      parts.push_back(position(nest_->accesses[immediate]));
    } else if (nest_ != nullptr && op == Op::kInside) {
      const Box& box = nest_->boxes[immediate];
      for (int64_t axis = 0; axis < rank(box.first); ++axis) {
        if (nest_->restricts(box, axis))
          parts.push_back(text(box.first[axis], " <= i", axis, " < ", box.last[axis]));
      }
    } else if (op == Op::kLoad || op == Op::kReload || op == Op::kStore) {
      parts[0] =
          StrCat(parts[0], "[", parts[1], immediate == 0 ? "" : StrCat(" + ", immediate), "]");
      parts.erase(parts.begin() + 1);
    } else if (op == Op::kLibrary || op == Op::kElementary) {
      parts.insert(parts.begin(), name_of(static_cast<Library>(immediate)));
    } else if (op == Op::kParameter) {
      parts.emplace_back(std::array{"piece", "begin", "end", "scratch"}.at(immediate));
    } else if (op == Op::kReduce) {
      parts.emplace_back(std::array{"sum", "product", "maximum", "minimum"}.at(immediate));
    } else if (op == Op::kLoop) {
      parts.push_back(StrCat("step ", immediate));
    } else if (op == Op::kCall) {
      parts = {StrCat(immediate)};
    } else if (op == Op::kArgument || op == Op::kExtract || op == Op::kInsert || op == Op::kHalf) {
      parts.push_back(StrCat(immediate));
    }
    return parts;
  }

  const Function& function_;
  const Nest* nest_;
  std::vector<std::string> names_;
};

}  // namespace

const char* name_of(Op op) {
  // clang-format off
  switch (op) {
    case Op::kConstant: return "constant";
    case Op::kParameter: return "parameter";
    case Op::kArgument: return "argument";
    case Op::kNeg: return "neg";
    case Op::kAbs: return "abs";
    case Op::kSqrt: return "sqrt";
    case Op::kFloor: return "floor";
    case Op::kCeil: return "ceil";
    case Op::kRound: return "round";
    case Op::kConvert: return "convert";
    case Op::kBitcast: return "bitcast";
    case Op::kFromFloat16: return "from_float16";
    case Op::kToFloat16: return "to_float16";
    case Op::kAdd: return "add";
    case Op::kSub: return "sub";
    case Op::kMul: return "mul";
    case Op::kDiv: return "div";
    case Op::kRem: return "rem";
    case Op::kAnd: return "and";
    case Op::kOr: return "or";
    case Op::kXor: return "xor";
    case Op::kShiftLeft: return "shift_left";
    case Op::kShiftRight: return "shift_right";
    case Op::kShiftRightSigned: return "shift_right_signed";
    case Op::kEq: return "eq";
    case Op::kNe: return "ne";
    case Op::kLt: return "lt";
    case Op::kLe: return "le";
    case Op::kSelect: return "select";
    case Op::kFma: return "fma";
    case Op::kLibrary: return "library";
    case Op::kSplat: return "splat";
    case Op::kLanes: return "lanes";
    case Op::kExtract: return "extract";
    case Op::kInsert: return "insert";
    case Op::kHalf: return "half";
    case Op::kLoad: return "load";
    case Op::kReload: return "reload";
    case Op::kStore: return "store";
    case Op::kVariable: return "variable";
    case Op::kGet: return "get";
    case Op::kSet: return "set";
    case Op::kCall: return "call";
    case Op::kLoop: return "loop";
    case Op::kIf: return "if";
    case Op::kElse: return "else";
    case Op::kBreakIf: return "break_if";
    case Op::kEnd: return "end";
    case Op::kReturn: return "return";
    case Op::kScale: return "scale";
    case Op::kScaleAdd: return "scale_add";
    case Op::kChain: return "chain";
    case Op::kChainAdd: return "chain_add";
    case Op::kRare: return "rare";
    case Op::kElementary: return "elementary";
    case Op::kPosition: return "position";
    case Op::kInside: return "inside";
    case Op::kRead: return "read";
    case Op::kReduce: return "reduce";
    case Op::kWrite: return "write";
    case Op::kAccumulate: return "accumulate";
    case Op::kCheck: return "check";
  }
  // clang-format on
  return "?";
}

std::string to_text(const Function& function) { return Printer(function, nullptr).run(1); }

std::string to_text(const Nest& nest) {
  std::string head;
  for (int axis = 0; axis < rank(nest.extents); ++axis) {
    head += text(axis == 0 ? "  for " : ", ", "i", axis, " < ", nest.extents[axis],
                 nest.row_axis != kNone && axis >= nest.row_axis ? " (reduced)" : "");
  }
  return (head.empty() ? "" : head + "\n") + Printer(nest.body, &nest).run(head.empty() ? 1 : 2);
}

}  // namespace lamina::internal::ir
