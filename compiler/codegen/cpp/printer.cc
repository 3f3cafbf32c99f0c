#include "lamina/compiler/codegen/cpp/printer.h"

#include <bit>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::ir {
namespace {

using absl::StrCat;

constexpr bool is_integer(Kind kind) { return kind == Kind::kInt32 || kind == Kind::kInt64; }
constexpr bool is_mask(Type type) { return type.kind == Kind::kBool && type.lanes > 1; }
constexpr Kind integer_like(Kind kind) { return bytes_of(kind) == 4 ? Kind::kInt32 : Kind::kInt64; }

const char* element(Kind kind) {
  static constexpr const char* kNames[] = {"bool",   "k::u32", "k::u64", "float",
                                           "double", "char*",  "k::u16"};
  return kNames[static_cast<size_t>(kind)];
}

const char* signed_element(Kind kind) {
  return is_integer(kind) ? (kind == Kind::kInt32 ? "k::i32" : "k::i64") : element(kind);
}

std::string spelled(Type type) {
  if (type.lanes == 1) return element(type.kind);
  return StrCat("k::Vec<", element(type.kind), ", ", type.lanes, ">");
}

std::string cast(const char* how, const char* to, const std::string& value) {
  return StrCat("k::", how, "<", to, ">(", value, ")");
}

std::string with_sign(Kind kind, const std::string& value) {
  return is_integer(kind) ? cast("bits", signed_element(kind), value) : value;
}

std::string without_sign(Kind kind, const std::string& value) {
  return is_integer(kind) ? cast("bits", element(kind), value) : value;
}

std::string converted(Kind from, Kind to, const std::string& value) {
  if (from == to) return value;
  return without_sign(to, cast("convert", signed_element(to), with_sign(from, value)));
}

std::string splat(int lanes, const std::string& scalar) {
  return lanes == 1 ? scalar : StrCat("k::splat<", lanes, ">(", scalar, ")");
}

std::string scalar_constant(Kind kind, int64_t bits) {
  if (kind == Kind::kBool) return bits != 0 ? "true" : "false";
  if (kind == Kind::kPointer) return StrCat("reinterpret_cast<char*>(", bits, ")");
  if (kind == Kind::kBits16) return StrCat("k::u16{", bits, "}");
  const bool narrow = bytes_of(kind) == 4;
  const uint64_t pattern = narrow ? static_cast<uint32_t>(bits) : static_cast<uint64_t>(bits);
  const std::string digits = pattern < 4096 ? StrCat(pattern) : StrCat("0x", absl::Hex(pattern));
  std::string integer = StrCat(element(integer_like(kind)), "{", digits, "}");
  if (!is_float(kind)) return integer;
  const double value =
      narrow ? std::bit_cast<float>(static_cast<int32_t>(bits)) : std::bit_cast<double>(bits);
  if (!std::isfinite(value)) return cast("bits", element(kind), integer);
  return absl::StrFormat("%a%s", value, narrow ? "f" : "");
}

const char* spelling_of(Op op) {
  // clang-format off
  switch (op) {
    case Op::kAbs: return "fabs";
    case Op::kSqrt: return "sqrt";
    case Op::kFloor: return "floor";
    case Op::kCeil: return "ceil";
    case Op::kRound: return "rint";
    case Op::kFma: return "fma";
    case Op::kAdd: return "+";
    case Op::kSub: return "-";
    case Op::kMul: return "*";
    case Op::kDiv: return "/";
    case Op::kRem: return "%";
    case Op::kAnd: return "&";
    case Op::kOr: return "|";
    case Op::kXor: return "^";
    case Op::kShiftLeft: return "<<";
    case Op::kShiftRight:
    case Op::kShiftRightSigned: return ">>";
    case Op::kEq: return "==";
    case Op::kNe: return "!=";
    case Op::kLt: return "<";
    case Op::kLe: return "<=";
    default: fail("cpp_text: op ", static_cast<int>(op), " has no spelling");
  }
  // clang-format on
}

}  // namespace

std::string cpp_constant(Kind kind, int64_t bits) { return scalar_constant(kind, bits); }

CppPrinter::CppPrinter(const Function& function, const char* maths)
    : function_(function), maths_(maths), names_(function.size()) {
  int narrow = 0;
  for (const Instruction& instruction : function) {
    if (instruction.type.lanes == 1 || instruction.type.kind == Kind::kBool) continue;
    narrow += bytes_of(instruction.type.kind) <= 4 ? 1 : -1;
  }
  usual_mask_ = narrow > 0 ? Kind::kInt32 : Kind::kInt64;
  for (const Instruction& instruction : function) held_.push_back(held_kind(instruction));
}

std::string CppPrinter::held_type(int id) const { return spelled({held_[id], type_of(id).lanes}); }

std::string CppPrinter::statement(int id) const {
  const Op op = function_[id].op;
  if (op == Op::kConstant || op > Op::kReturn) return {};
  if (op >= Op::kStore && op != Op::kGet && op != Op::kCall) return effect(id);
  return StrCat(op == Op::kCall ? "[[maybe_unused]] " : "",
                held_[id] == Kind::kPointer ? "char* const" : StrCat("const ", held_type(id)), " v",
                id, " = ", expression(id), ";");
}

// A mask is held as integers, as wide as what it was made from.
Kind CppPrinter::held_kind(const Instruction& instruction) const {
  if (!is_mask(instruction.type)) return instruction.type.kind;
  const int first = instruction.operands[0];
  return first == kNone || type_of(first).lanes == 1 ? usual_mask_ : integer_like(held_[first]);
}

// The expression for instruction `id`. A mask is converted to integers as wide as `mask`.
std::string CppPrinter::value(int id, Kind mask) const {
  const auto& [op, type, operands, immediate] = function_[id];
  const Kind kind = is_mask(type) ? integer_like(mask) : type.kind;
  if (op != Op::kConstant)
    return converted(held_[id], kind, names_[id].empty() ? StrCat("v", id) : names_[id]);
  return splat(type.lanes, scalar_constant(kind, is_mask(type) ? -immediate : immediate));
}

// A scalar as a lane of the vector `id`.
std::string CppPrinter::as_lane(int scalar, int id) const {
  if (!is_mask(type_of(id))) return value(scalar);
  return StrCat("-", cast("convert", element(held_[id]), value(scalar)));
}

// A bool as 0 or 1, in a type that can be computed with.
std::string CppPrinter::as_number(int id, Kind kind) const {
  if (!is_mask(type_of(id))) return cast("convert", element(kind), value(id));
  return converted(integer_like(kind), kind, StrCat("-", value(id, kind)));
}

std::string CppPrinter::place(const Instruction& access) const {
  if (!displacement_.empty())
    return StrCat(value(access.operands[0]), ", ", value(access.operands[1]), " + ", displacement_);
  return StrCat(
      value(access.operands[0]), ", ", value(access.operands[1]),
      access.immediate == 0 ? "" : StrCat(" + ", scalar_constant(Kind::kInt64, access.immediate)));
}

std::string CppPrinter::load(int id) const {
  const Type type = type_of(id);
  const int mask = function_[id].operands[2];
  const bool logical = type.kind == Kind::kBool;
  std::string loaded = StrCat(mask == kNone ? "k::load<" : "k::load_if<",
                              logical ? "k::u8" : element(type.kind), ", ", type.lanes, ">(",
                              place(function_[id]), mask == kNone ? "" : ", " + value(mask), ")");
  if (!logical) return loaded;
  if (type.lanes == 1) return loaded + " != 0";
  return StrCat(cast("convert", element(held_[id]), loaded),
                " != ", splat(type.lanes, scalar_constant(held_[id], 0)));
}

std::string CppPrinter::call(const std::string& function, const Instruction& instruction) const {
  std::vector<std::string> operands;
  for (const int operand : instruction.operands) {
    if (operand != kNone) operands.push_back(value(operand));
  }
  const std::string list = absl::StrJoin(operands, ", ");
  if (instruction.type.lanes == 1) return StrCat(maths_, function, "(", list, ")");
  if (instruction.op == Op::kAbs || instruction.op == Op::kFma) {
    return StrCat("k::", function, "(", list, ")");
  }
  return StrCat("k::each([](auto... x) { return std::", function, "(x...); }, ", list, ")");
}

std::string CppPrinter::binary(int id) const {
  const Op op = function_[id].op;
  const int a = function_[id].operands[0];
  const Kind kind = type_of(a).kind;
  const bool compares = op >= Op::kEq && op <= Op::kLe;
  const bool has_sign = compares || op == Op::kDiv || op == Op::kRem || op == Op::kShiftRightSigned;
  const auto operand = [&](int which) {
    const std::string text = value(which, held_[id]);
    // Compilers warn of comparisons of bools whose result they know.
    if (compares && held_[which] == Kind::kBool) return as_number(which, Kind::kInt32);
    return has_sign ? with_sign(kind, text) : text;
  };
  const std::string result =
      StrCat(operand(a), " ", spelling_of(op), " ", operand(function_[id].operands[1]));
  return has_sign && !compares ? without_sign(kind, result) : result;
}

std::string CppPrinter::expression(int id) const {
  const Instruction& instruction = function_[id];
  const auto& [op, type, operands, immediate] = instruction;
  const auto [a, b, c] = operands;
  const Kind held = held_[id];
  switch (op) {
    case Op::kParameter: {
      static constexpr const char* kNames[] = {"piece", "begin", "end", "scratch"};
      return StrCat("static_cast<", element(held), ">(", kNames[immediate], ")");
    }
    case Op::kArgument:
      return StrCat(held == Kind::kPointer ? "reinterpret_cast<" : "static_cast<", element(held),
                    ">(arguments[", immediate, "])");
    case Op::kNeg:
      return StrCat("-(", value(a), ")");
    case Op::kAbs:
    case Op::kSqrt:
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
    case Op::kFma:
      return call(spelling_of(op), instruction);
    case Op::kLibrary:
      return call(name_of(static_cast<Library>(immediate)), instruction);
    case Op::kConvert:
      if (type_of(a).kind == Kind::kBool) return as_number(a, held);
      return converted(held_[a], held, value(a));
    case Op::kBitcast:
      return cast("bits", element(held), value(a));
    case Op::kFromFloat16:
      return StrCat("k::from_float16(", value(a), ")");
    case Op::kToFloat16:
      return StrCat("k::to_float16(", value(a), ")");
    case Op::kSelect:
      if (type_of(a).lanes == 1) {
        return StrCat(value(a), " ? ", value(b, held), " : ", value(c, held));
      }
      // No mask has lanes so short.
      if (held == Kind::kBits16) {
        const auto word = [&](int x) { return converted(held, Kind::kInt32, value(x)); };
        return converted(
            Kind::kInt32, held,
            StrCat("k::select(", value(a, Kind::kInt32), ", ", word(b), ", ", word(c), ")"));
      }
      return StrCat("k::select(", value(a, held), ", ", value(b, held), ", ", value(c, held), ")");
    case Op::kSplat:
      return splat(type.lanes, as_lane(a, id));
    case Op::kLanes:
      return StrCat("k::lane_numbers<", element(held), ", ", type.lanes, ">()");
    case Op::kExtract:
    case Op::kHalf:
      if (type.lanes > 1) return StrCat("k::half<", immediate, ">(", value(a), ")");
      return StrCat("k::lane(", value(a), ", ", immediate, held == Kind::kBool ? ") != 0" : ")");
    case Op::kInsert:
      return StrCat("k::insert<", immediate, ">(", value(a), ", ", as_lane(b, id), ")");
    case Op::kLoad:
    case Op::kReload:
      return load(id);
    case Op::kGet:
      return value(a);
    case Op::kCall:
      return StrCat("k::call(", value(a), ", ", immediate, ", ", value(b), ")");
    default:
      return binary(id);
  }
}

std::string CppPrinter::effect(int id) const {
  const Instruction& instruction = function_[id];
  const auto [a, b, c] = instruction.operands;
  const Op op = instruction.op;
  switch (op) {
    case Op::kStore:
      return StrCat("k::store(", place(instruction), ", ",
                    type_of(c).kind != Kind::kBool
                        ? value(c)
                        : cast("convert", "k::u8", as_number(c, integer_like(held_[c]))),
                    ");");
    case Op::kVariable:
      return StrCat("[[maybe_unused]] ", held_type(id), " v", id, " = ", value(a), ";");
    case Op::kSet:
      return StrCat("v", a, " = ", value(b, held_[a]), ";");
    case Op::kLoop:
      return StrCat("for (k::u64 v", id, " = ", value(a), "; ", with_sign(Kind::kInt64, value(id)),
                    " < ", with_sign(Kind::kInt64, value(b)), "; v", id,
                    " += ", instruction.immediate, ") {");
    case Op::kIf:
      return StrCat("if (", value(a), ") {");
    case Op::kElse:
      return "} else {";
    case Op::kBreakIf:
      return StrCat("if (", value(a), ") break;");
    case Op::kEnd:
      return "}";
    default:
      return StrCat("return ", with_sign(Kind::kInt32, value(a)), ";");
  }
}

}  // namespace lamina::internal::ir
