#include "lamina/compiler/codegen/llvm/text.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lamina/backends/cpu/loops/libmvec.h"
#include "lamina/compiler/codegen/llvm/assembly.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::ir {
namespace {

using absl::StrAppend;
using absl::StrCat;

std::string vector_of(const char* element, int lanes) {
  return lanes == 1 ? element : StrCat("<", lanes, " x ", element, ">");
}

std::string spelled(Type type) {
  static constexpr const char* kNames[] = {"i1", "i32", "i64", "float", "double", "ptr", "i16"};
  return vector_of(kNames[static_cast<size_t>(type.kind)], type.lanes);
}

std::string in_memory(Type type) {
  return type.kind == Kind::kBool ? vector_of("i8", type.lanes) : spelled(type);
}

// A constant vector of first, first + 1, ...
std::string sequence(const std::string& element, int first, int count) {
  std::string list;
  for (int i = 0; i < count; ++i) StrAppend(&list, i == 0 ? "<" : ", ", element, " ", first + i);
  return list + ">";
}

std::string constant(Type type, int64_t bits) {
  std::string scalar = StrCat(bits);
  if (type.kind == Kind::kBool) scalar = bits != 0 ? "true" : "false";
  if (is_float(type.kind)) {
    scalar =
        StrCat("bitcast (i", 8 * bytes_of(type.kind), " ", bits, " to ", spelled({type.kind}), ")");
  }
  return type.lanes == 1 ? scalar : StrCat("splat (", spelled({type.kind}), " ", scalar, ")");
}

const char* conversion(Kind from, Kind to) {
  const bool widens = bytes_of(to) > bytes_of(from);
  if (from == Kind::kBool || from == Kind::kBits16) return is_float(to) ? "uitofp" : "zext";
  if (is_float(from)) return is_float(to) ? (widens ? "fpext" : "fptrunc") : "fptosi";
  return is_float(to) ? "sitofp" : (widens ? "sext" : "trunc");
}

const char* mnemonic(Op op, Kind kind) {
  const bool real = is_float(kind);
  const bool logical = kind == Kind::kBool;
  // clang-format off
  switch (op) {
    case Op::kAbs: return "fabs";
    case Op::kSqrt: return "sqrt";
    case Op::kFloor: return "floor";
    case Op::kCeil: return "ceil";
    case Op::kRound: return "rint";
    case Op::kFma: return "fma";
    case Op::kAdd: return real ? "fadd" : "add";
    case Op::kSub: return real ? "fsub" : "sub";
    case Op::kMul: return real ? "fmul" : "mul";
    case Op::kDiv: return real ? "fdiv" : "sdiv";
    case Op::kRem: return "srem";
    case Op::kAnd: return "and";
    case Op::kOr: return "or";
    case Op::kXor: return "xor";
    case Op::kShiftLeft: return "shl";
    case Op::kShiftRight: return "lshr";
    case Op::kShiftRightSigned: return "ashr";
    case Op::kEq: return real ? "fcmp oeq" : "icmp eq";
    case Op::kNe: return real ? "fcmp une" : "icmp ne";
    case Op::kLt: return real ? "fcmp olt" : (logical ? "icmp ult" : "icmp slt");
    case Op::kLe: return real ? "fcmp ole" : (logical ? "icmp ule" : "icmp sle");
    default: fail("llvm_text: op ", static_cast<int>(op), " has no mnemonic");
  }
  // clang-format on
}

// In instructions. Cutting a function into blocks makes it a little slower.
constexpr size_t kLongestUncut = 4000;
constexpr int kBlockLength = 256;

// LLVM is slowest on a block that fills many vectors one lane at a time.
bool needs_cuts(const Function& function) {
  return function.size() > kLongestUncut ||
         std::ranges::count(function, Op::kInsert, &Instruction::op) > kBlockLength;
}

bool is_straight(const Function& function) {
  return std::ranges::count(function, Op::kLoop, &Instruction::op) == 0;
}

// Whether the straight-line code is long, and spends its time in the C library. Optimising the
// instructions between those calls would take much longer than it saves.
bool mostly_calls(absl::Span<const Function* const> functions) {
  int64_t calls = 0;
  int64_t size = 0;
  for (const Function* function : functions) {
    if (!is_straight(*function)) continue;
    calls += std::ranges::count(*function, Op::kLibrary, &Instruction::op);
    size += std::ssize(*function);
  }
  return calls >= 256 && size <= 20 * calls;
}

class Printer {
 public:
  // `pool` names the constants of the function's assembly.
  Printer(const Function& function, Target target, const Assembly& assembly, std::string pool,
          std::set<std::string>& declarations)
      : function_(function),
        target_(target),
        assembly_(assembly),
        pool_(std::move(pool)),
        declarations_(declarations),
        names_(function.size()) {}

  std::string body() {
    const bool is_cut = needs_cuts(function_);
    auto run = assembly_.runs.begin();
    for (int i = 0; i < std::ssize(function_); ++i) {
      if (run != assembly_.runs.end() && run->first == i) print_run((run++)->text);
      if (assembly_.role_of(i) != Assembly::kPrinted) continue;
      print(i);
      if (assembly_.has_slot(i)) put_in_frame(i);
      if (function_[i].op >= Op::kLoop) {
        block_length_ = 0;
      } else if (is_cut && ++block_length_ == kBlockLength) {
        cut_block();
      }
    }
    return variables_ + text_;
  }

 private:
  void print(int id) {
    for (const int operand : function_[id].operands) {
      if (operand == kNone) continue;
      if (assembly_.role_of(operand) == Assembly::kAssembled) take_from_frame(operand);
      // Such values are a chain of at most three: a splat of a lane of a load.
      if (assembly_.role_of(operand) == Assembly::kAtEachUse) print(operand);
    }
    names_[id] = value_of(id, function_[id]);
  }

  void print_run(const std::string& instructions) {
    line(R"(call void asm sideeffect ")", instructions, R"(", ")", assembly_.constraints,
         R"("(ptr %p3, ptr %arguments, ptr )", pool_, ")");
  }

  // A bool is in the frame as a mask.
  Type type_in_frame(int id) const {
    const auto [kind, lanes] = type_of(id);
    if (kind != Kind::kBool) return type_of(id);
    return {assembly_.values[id].mask_bytes == 4 ? Kind::kInt32 : Kind::kInt64, lanes};
  }

  std::string slot_of(int id) {
    return StrCat("ptr ", let("getelementptr i8, ptr %p3, i64 ", assembly_.values[id].slot),
                  ", align 4");
  }

  void put_in_frame(int id) {
    const std::string type = spelled(type_in_frame(id));
    const std::string value =
        type_of(id).kind == Kind::kBool ? let("sext ", typed(id), " to ", type) : names_[id];
    line("store ", type, " ", value, ", ", slot_of(id));
  }

  void take_from_frame(int id) {
    const std::string type = spelled(type_in_frame(id));
    names_[id] = let("load ", type, ", ", slot_of(id));
    if (type_of(id).kind == Kind::kBool)
      names_[id] = let("icmp slt ", type, " ", names_[id], ", zeroinitializer");
  }

  template <class... Parts>
  void line(const Parts&... parts) {
    StrAppend(&text_, parts..., "\n");
  }
  template <class... Parts>
  std::string let(const Parts&... parts) {
    std::string name = StrCat("%v", count_++);
    line(name, " = ", parts...);
    return name;
  }

  // LLVM's time is quadratic in the length of a basic block. A branch that is never taken, since a
  // chunk's number is not negative, ends the block.
  void cut_block() {
    const int cut = ++cuts_;
    line("br i1 ", let("icmp eq i64 %p0, ", -cut), ", label %never", cut, ", label %cut", cut,
         "\nnever", cut, ":\nret i32 1\ncut", cut, ":");
    block_length_ = 0;
  }

  Type type_of(int id) const { return function_[id].type; }
  std::string typed(int id) const { return StrCat(spelled(type_of(id)), " ", names_[id]); }

  std::string variable(int id, Type type) {
    StrAppend(&variables_, "%m", id, " = alloca ", spelled(type), "\n");
    return StrCat("%m", id);
  }

  std::string call(const std::string& callee, Type type, const std::vector<std::string>& operands) {
    const std::string spelling = spelled(type);
    const std::vector<std::string> types(operands.size(), spelling);
    declarations_.insert(
        StrCat("declare ", spelling, " ", callee, "(", absl::StrJoin(types, ", "), ")\n"));
    return let("call ", spelling, " ", callee, "(", spelling, " ",
               absl::StrJoin(operands, StrCat(", ", spelling, " ")), ")");
  }

  std::string lanes_of(const std::string& value, Type type, int first, int count) {
    if (count == 1) return let("extractelement ", spelled(type), " ", value, ", i32 ", first);
    return let("shufflevector ", spelled(type), " ", value, ", ", spelled(type), " poison, <",
               count, " x i32> ", sequence("i32", first, count));
  }

  std::string inserted(const std::string& vector, Type type, const std::string& scalar,
                       int64_t lane) {
    return let("insertelement ", spelled(type), " ", vector, ", ", spelled({type.kind}), " ",
               scalar, ", i32 ", lane);
  }

  std::string splat(const std::string& scalar, Type type) {
    if (type.kind == Kind::kBool) {
      // LLVM would repeat a bool as bytes, and pack every mask that meets it into bytes too.
      const Type words = {Kind::kInt32, type.lanes};
      const std::string all = splat(let("sext i1 ", scalar, " to i32"), words);
      return let("icmp slt ", spelled(words), " ", all, ", zeroinitializer");
    }
    return let("shufflevector ", spelled(type), " ", inserted("poison", type, scalar, 0), ", ",
               spelled(type), " poison, <", type.lanes, " x i32> zeroinitializer");
  }

  // Calls glibc's vector library if it has the function at this width, or else halves the vector.
  std::string library(Library function, Type type, const std::vector<std::string>& operands) {
    const bool single = type.kind == Kind::kFloat32;
    if (type.lanes == 1)
      return call(StrCat("@", name_of(function), single ? "f" : ""), type, operands);
    const int bytes = type.lanes * bytes_of(type.kind);
    // These two are called only for huge arguments, where the vector library is off by 3 ULP.
    const bool needs_scalars = function == Library::kSin || function == Library::kCos;
    if (!needs_scalars && bytes >= 16 && bytes <= target_.vector_bytes) {
      const std::string name = name_of(function);
      const auto count = static_cast<int>(operands.size());
      if (cpu::find_vector_function(name.c_str(), count, type.lanes, single) != nullptr) {
        return call("@" + cpu::vector_function_name(name.c_str(), count, type.lanes, single), type,
                    operands);
      }
    }
    const Type half = {type.kind, type.lanes / 2};
    std::string halves[2];
    for (int h = 0; h < 2; ++h) {
      std::vector<std::string> parts = operands;
      for (std::string& part : parts) part = lanes_of(part, type, h * half.lanes, half.lanes);
      halves[h] = library(function, half, parts);
    }
    if (half.lanes == 1)
      return inserted(inserted("poison", type, halves[0], 0), type, halves[1], 1);
    return let("shufflevector ", spelled(half), " ", halves[0], ", ", spelled(half), " ", halves[1],
               ", <", type.lanes, " x i32> ", sequence("i32", 0, type.lanes));
  }

  std::string pointer_to(const Instruction& access, Kind kind) {
    const std::string element = in_memory({kind});
    std::string pointer = names_[access.operands[0]];
    for (const std::string& offset : {names_[access.operands[1]], StrCat(access.immediate)}) {
      if (offset != "0")
        pointer = let("getelementptr ", element, ", ptr ", pointer, ", i64 ", offset);
    }
    return pointer;
  }

  // The pointer operand of a load or a store, with its alignment.
  std::string address(const Instruction& access, Kind kind) {
    return StrCat("ptr ", pointer_to(access, kind), ", align ", bytes_of(kind));
  }

  // LLVM has masked loads for vectors only, so a scalar is loaded as a vector of one lane.
  std::string masked_load(const Instruction& load) {
    const auto [kind, lanes] = load.type;
    const std::string data = StrCat("<", lanes, " x ", in_memory({kind}), ">");
    const std::string flags = StrCat("<", lanes, " x i1>");
    const std::string callee = StrCat(data, " @llvm.masked.load.v", lanes,
                                      is_float(kind) ? "f" : "i", 8 * bytes_of(kind), ".p0");
    declarations_.insert(StrCat("declare ", callee, "(ptr, i32, ", flags, ", ", data, ")\n"));
    const int mask = load.operands[2];
    const std::string chosen =
        lanes > 1 ? names_[mask] : let("bitcast ", typed(mask), " to ", flags);
    const std::string value =
        let("call ", callee, "(ptr ", pointer_to(load, kind), ", i32 ", bytes_of(kind), ", ", flags,
            " ", chosen, ", ", data, " zeroinitializer)");
    return lanes > 1 ? value : let("extractelement ", data, " ", value, ", i32 0");
  }

  std::string memory(int id, const Instruction& instruction) {
    const auto& [op, type, operands, immediate] = instruction;
    const auto [a, b, c] = operands;
    if (op == Op::kCall) {
      return let("call i32 ", let("load ptr, ", typed(a)), "(", typed(a), ", i64 ", immediate, ", ",
                 typed(b), ")");
    }
    if (op == Op::kLoad || op == Op::kReload) {
      const std::string value =
          c != kNone ? masked_load(instruction)
                     : let("load ", in_memory(type), ", ", address(instruction, type.kind),
                           op == Op::kLoad ? ", !invariant.load !{}" : "");
      return type.kind != Kind::kBool
                 ? value
                 : let("icmp ne ", in_memory(type), " ", value, ", zeroinitializer");
    }
    if (op == Op::kStore) {
      const Type stored = type_of(c);
      const std::string value = stored.kind != Kind::kBool
                                    ? names_[c]
                                    : let("zext ", typed(c), " to ", in_memory(stored));
      line("store ", in_memory(stored), " ", value, ", ", address(instruction, stored.kind));
      return {};
    }
    if (op == Op::kGet) return let("load ", spelled(type), ", ptr ", names_[a]);
    std::string place = op == Op::kSet ? names_[a] : variable(id, type);
    line("store ", typed(op == Op::kSet ? b : a), ", ptr ", place);
    return place;
  }

  // The blocks of the loop or branch that instruction n opens are %head<n>, %then<n>, %else<n> and
  // %end<n>.
  std::string control(int id, const Instruction& instruction) {
    const int a = instruction.operands[0];
    const auto fork = [&](const std::string& condition, const char* otherwise, int scope) {
      line("br i1 ", condition, ", label %then", id, ", label %", otherwise, scope, "\nthen", id,
           ":");
    };
    switch (instruction.op) {
      case Op::kLoop: {
        line("store ", typed(a), ", ptr ", variable(id, {}), "\nbr label %head", id, "\nhead", id,
             ":");
        std::string counter = let("load i64, ptr %m", id);
        fork(let("icmp slt i64 ", counter, ", ", names_[instruction.operands[1]]), "end", id);
        open_.push_back({id, false});
        return counter;
      }
      case Op::kIf:
        fork(names_[a], "else", id);
        open_.push_back({id, false});
        return {};
      case Op::kBreakIf: {
        auto loop = open_.rbegin();
        while (function_[loop->id].op != Op::kLoop) ++loop;
        fork(let("xor i1 ", names_[a], ", true"), "end", loop->id);
        return {};
      }
      case Op::kReturn:
        line("ret ", typed(a));
        return {};
      default:
        break;
    }
    Scope& scope = open_.back();
    if (const Instruction& opening = function_[scope.id]; opening.op == Op::kLoop) {
      const std::string next = let("add nsw i64 ", names_[scope.id], ", ", opening.immediate);
      line("store i64 ", next, ", ptr %m", scope.id, "\nbr label %head", scope.id);
    } else {
      if (!scope.has_else) line("br label %end", scope.id, "\nelse", scope.id, ":");
      scope.has_else = true;
      if (instruction.op == Op::kElse) return {};
      line("br label %end", scope.id);
    }
    line("end", scope.id, ":");
    open_.pop_back();
    return {};
  }

  std::string value_of(int id, const Instruction& instruction) {
    const auto& [op, type, operands, immediate] = instruction;
    const auto [a, b, c] = operands;
    if (op >= Op::kLoop) return control(id, instruction);
    if (op >= Op::kLoad) return memory(id, instruction);
    std::vector<std::string> names;
    for (int k = 0; k < 3 && operands[k] != kNone; ++k) names.push_back(names_[operands[k]]);
    switch (op) {
      case Op::kConstant:
        return constant(type, immediate);
      case Op::kParameter:
        return StrCat("%p", immediate);
      case Op::kArgument:
        return let("load ", spelled(type), ", ptr ",
                   let("getelementptr i64, ptr %arguments, i64 ", immediate));
      case Op::kNeg:
        return is_float(type.kind) ? let("fneg ", typed(a))
                                   : let("sub ", spelled(type), " zeroinitializer, ", names[0]);
      case Op::kAbs:
      case Op::kSqrt:
      case Op::kFloor:
      case Op::kCeil:
      case Op::kRound:
      case Op::kFma:
        return call(
            StrCat("@llvm.", mnemonic(op, type.kind),
                   type.lanes == 1 ? "." : StrCat(".v", type.lanes), "f", 8 * bytes_of(type.kind)),
            type, names);
      case Op::kConvert:
        return let(conversion(type_of(a).kind, type.kind), " ", typed(a), " to ", spelled(type));
      case Op::kBitcast:
        return let("bitcast ", typed(a), " to ", spelled(type));
      case Op::kFromFloat16: {
        const std::string halves = vector_of("half", type.lanes);
        return let("fpext ", halves, " ", let("bitcast ", typed(a), " to ", halves), " to ",
                   spelled(type));
      }
      case Op::kToFloat16: {
        const std::string halves = vector_of("half", type.lanes);
        return let("bitcast ", halves, " ", let("fptrunc ", typed(a), " to ", halves), " to ",
                   spelled(type));
      }
      case Op::kSelect:
        return let("select ", typed(a), ", ", typed(b), ", ", typed(c));
      case Op::kLibrary:
        return library(static_cast<Library>(immediate), type, names);
      case Op::kSplat:
        return splat(names[0], type);
      case Op::kLanes:
        return sequence(spelled({type.kind}), 0, type.lanes);
      case Op::kExtract:
      case Op::kHalf:
        return lanes_of(names[0], type_of(a), static_cast<int>(immediate) * type.lanes, type.lanes);
      case Op::kInsert:
        return inserted(names[0], type, names[1], immediate);
      default:
        return let(mnemonic(op, type_of(a).kind), " ", typed(a), ", ", names[1]);
    }
  }

  struct Scope {
    int id;
    bool has_else;
  };

  const Function& function_;
  const Target target_;
  const Assembly& assembly_;
  const std::string pool_;
  std::set<std::string>& declarations_;
  std::vector<std::string> names_;
  std::vector<Scope> open_;
  std::string variables_;
  std::string text_;
  int count_ = 0;
  int block_length_ = 0;
  int cuts_ = 0;
};

}  // namespace

LlvmText llvm_text(absl::Span<const Function* const> functions, std::string_view prefix,
                   Target target, std::string_view processor) {
  std::set<std::string> declarations;
  std::string text;
  std::vector<int64_t> frame_bytes;
  const bool is_mostly_calls = mostly_calls(functions);
  for (size_t i = 0; i < functions.size(); ++i) {
    const Assembly assembly = assemble_long_runs(*functions[i], target);
    frame_bytes.push_back(assembly.frame_bytes);
    const std::string pool = StrCat("@pool", i);
    if (!assembly.runs.empty()) {
      StrAppend(&text, pool, " = private constant [", assembly.pool.size(), " x i64] [i64 ",
                absl::StrJoin(assembly.pool, ", i64 "), "], align 64\n");
    }
    StrAppend(&text, "define i32 @", std::string(prefix), i,
              "(ptr noalias readonly %arguments, i64 %p0, i64 %p1, i64 %p2, ptr noalias %p3) ",
              is_mostly_calls && is_straight(*functions[i]) ? "noinline optnone " : "", "#0 {\n",
              Printer(*functions[i], target, assembly, pool, declarations).body(), "}\n");
  }
  for (const std::string& declaration : declarations) text += declaration;
  // Some processors' own tuning adds a scheduler whose time is quadratic in a block's length.
  StrAppend(
      &text,
      R"(attributes #0 = { nounwind "no-builtins" "tune-cpu"="generic" "min-legal-vector-width"=")",
      8 * target.vector_bytes, "\"");
  if (!processor.empty()) {
    StrAppend(&text, R"( "target-features"="+sse2" "target-cpu"=")", std::string(processor), "\"");
  }
  return {std::move(text) + " }\n", std::move(frame_bytes)};
}

}  // namespace lamina::internal::ir
