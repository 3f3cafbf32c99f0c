#include "lamina/compiler/codegen/llvm/assembly.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "lamina/compiler/codegen/llvm/runs.h"
#include "lamina/core/base/hash_map.h"

namespace lamina::internal::ir {
namespace {

using absl::StrAppend;
using absl::StrCat;

// In instructions. LLVM compiles a shorter function quickly enough.
constexpr size_t kShortestFunction = 2000;
// A value in memory is loaded into a register only if it is used again within this many
// instructions.
constexpr int kSoon = 48;
constexpr int kNever = INT32_MAX;

// The registers that hold addresses in arrays. r9, r10 and r11 are a run's operands.
constexpr const char* kAddressRegisters[] = {"rax", "rcx", "rdx", "rsi", "rdi", "r8"};

// The pool starts with a vector of sign bits and one of all other bits, for each kind of float.
constexpr int kMaskWords = 8;

class Assembler {
 public:
  Assembler(const Function& function, Target target, Runs runs)
      : function_(function),
        has_avx512_(target.vector_bytes == 64),
        runs_(std::move(runs)),
        holders_(has_avx512_ ? 32 : 16, kNone),
        states_(function.size()),
        dying_(function.size()) {
    out_.values = runs_.values;
    for (const uint64_t sign : {uint64_t{0x8000000080000000}, uint64_t{1} << 63}) {
      out_.pool.insert(out_.pool.end(), kMaskWords, static_cast<int64_t>(sign));
      out_.pool.insert(out_.pool.end(), kMaskWords, static_cast<int64_t>(~sign));
    }
    out_.constraints = has_avx512_ ? "{r9},{r10},{r11},~{k1}" : "{r9},{r10},{r11}";
    for (const char* name : kAddressRegisters) StrAppend(&out_.constraints, ",~{", name, "}");
    for (size_t r = 0; r < holders_.size(); ++r) StrAppend(&out_.constraints, ",~{xmm", r, "}");
    out_.constraints += ",~{flags},~{memory}";
  }

  Assembly run() && {
    auto span = runs_.spans.begin();
    for (int id = 0; id < std::ssize(function_); ++id) {
      if (span != runs_.spans.end() && span->first == id) {
        assemble_run(id, span->second);
        id = (span++)->second;
        continue;
      }
      if (runs_.is_in_frame[id]) take_slot(id);
      free_slots(id);
    }
    return std::move(out_);
  }

 private:
  struct State {
    int reg = kNone;
    // The position of its next use in this run.
    int next = kNever;
  };

  // An operand in memory. With `repeats`, one element stands for every lane.
  struct Memory {
    std::string address;
    bool repeats = false;
  };

  template <class... Parts>
  void line(const Parts&... parts) {
    StrAppend(&text_, parts..., "\n");
  }

  // ---- Types.

  // A mask counts as the floats that it is as wide as.
  Type type_of(int id) const {
    const Type type = function_[id].type;
    if (type.kind != Kind::kBool) return type;
    return {out_.values[id].mask_bytes == 4 ? Kind::kFloat32 : Kind::kFloat64, type.lanes};
  }
  static int size_of(Type type) { return type.lanes * bytes_of(type.kind); }
  static const char* packed(Type type) { return type.kind == Kind::kFloat32 ? "ps " : "pd "; }
  static const char* suffix(Type type) {
    return type.lanes > 1 ? packed(type) : (type.kind == Kind::kFloat32 ? "ss " : "sd ");
  }
  static const char* integer_suffix(Type type) { return type.kind == Kind::kFloat32 ? "d " : "q "; }
  static const char* move_of(Type type) { return type.lanes > 1 ? "vmovu" : "vmov"; }
  static std::string name(int reg, Type type) {
    return StrCat(size_of(type) == 64 ? "%zmm" : (size_of(type) == 32 ? "%ymm" : "%xmm"), reg);
  }

  // ---- The frame.

  static int slot_class(Type type) {
    return std::countr_zero(std::max<unsigned>(size_of(type), 8)) - 3;
  }

  void take_slot(int id) {
    const int size_class = slot_class(type_of(id));
    std::vector<int32_t>& spare = spare_slots_[size_class];
    if (spare.empty()) {
      out_.frame_bytes += 64;
      for (int at = 0; at < 64; at += 8 << size_class)
        spare.push_back(static_cast<int32_t>(at - out_.frame_bytes));
    }
    out_.values[id].slot = spare.back();
    spare.pop_back();
    dying_[runs_.last_use[id]].push_back(id);
  }

  void free_slots(int position) {
    for (const int id : dying_[position])
      spare_slots_[slot_class(type_of(id))].push_back(out_.values[id].slot);
  }

  void spill(int id) {
    if (out_.values[id].slot != 0 || out_.values[id].role == Assembly::kAtEachUse) return;
    take_slot(id);
    const Type type = type_of(id);
    line(move_of(type), suffix(type), name(states_[id].reg, type), ",", memory_of(id).address);
  }

  // ---- Memory operands. An address has to be used before the next one is asked for.

  std::string address_of(const Instruction& access, Kind kind, int64_t bytes) {
    const auto [pointer, offset, unused] = access.operands;
    const bool is_fixed = function_[offset].op == Op::kConstant;
    const std::array<int, 3> key = {pointer, is_fixed ? kNone : offset,
                                    is_fixed ? 0 : bytes_of(kind)};
    auto held = std::ranges::find(addresses_, key, &Address::key);
    const bool is_new = held == addresses_.end();
    if (is_new) held = std::ranges::min_element(addresses_, {}, &Address::used);
    *held = {key, ++clock_};
    const char* const reg = kAddressRegisters[held - addresses_.begin()];
    if (is_new && !is_fixed) {
      line("imulq $$", bytes_of(kind), ",", memory_of(offset).address, ",%", reg);
    }
    if (is_new) line(is_fixed ? "movq " : "addq ", memory_of(pointer).address, ",%", reg);
    const int64_t elements = access.immediate + (is_fixed ? function_[offset].immediate : 0);
    return StrCat(elements * bytes_of(kind) + bytes, "(%", reg, ")");
  }

  Memory memory_of(int id, int64_t bytes = 0) {
    const Instruction& instruction = function_[id];
    const auto& [op, type, operands, immediate] = instruction;
    if (out_.values[id].role != Assembly::kAtEachUse)
      return {StrCat(out_.values[id].slot + bytes, "(%r9)")};
    if (op == Op::kArgument) return {StrCat(8 * immediate, "(%r10)")};
    if (op == Op::kLoad) return {address_of(instruction, type.kind, bytes)};
    if (op == Op::kSplat) return {memory_of(operands[0]).address, true};
    if (op == Op::kExtract)
      return {memory_of(operands[0], immediate * bytes_of(type.kind)).address};
    const auto [found, added] = constants_.try_emplace(immediate, out_.pool.size());
    if (added) out_.pool.push_back(immediate);
    return {StrCat(8 * found->second, "(%r11)"), type.lanes > 1};
  }

  // ---- Registers.

  bool is_held(int id) const { return states_[id].reg != kNone; }
  bool is_dying(int id) const { return is_held(id) && states_[id].next == kNever; }

  void release(int id) {
    if (is_held(id)) holders_[std::exchange(states_[id].reg, kNone)] = kNone;
  }

  void hold(int id, int reg) {
    if (holders_[reg] != kNone) release(holders_[reg]);
    holders_[reg] = id;
    states_[id].reg = reg;
  }

  // A free register, which the current instruction keeps until its end.
  int take_register() {
    int best = kNone;
    for (int reg = 0; reg < std::ssize(holders_); ++reg) {
      if (((busy_ >> reg) & 1) != 0) continue;
      if (holders_[reg] == kNone) {
        best = reg;
        break;
      }
      if (best == kNone || states_[holders_[reg]].next > states_[holders_[best]].next) best = reg;
    }
    if (const int evicted = holders_[best]; evicted != kNone) {
      spill(evicted);
      release(evicted);
    }
    busy_ |= 1U << best;
    return best;
  }

  void load(int id, int reg) {
    const Type type = type_of(id);
    if (is_held(id)) return line("vmovaps ", name(states_[id].reg, type), ",", name(reg, type));
    const Memory memory = memory_of(id);
    if (!memory.repeats)
      return line(move_of(type), suffix(type), memory.address, ",", name(reg, type));
    line(type.kind == Kind::kFloat32 ? "vbroadcastss "
                                     : (type.lanes == 2 ? "vmovddup " : "vbroadcastsd "),
         memory.address, ",", name(reg, type));
  }

  std::string in_register(int id) {
    if (!is_held(id)) {
      const int reg = take_register();
      load(id, reg);
      hold(id, reg);
    }
    return name(states_[id].reg, type_of(id));
  }

  // Whether an instruction should read the value where it lies.
  bool stays_in_memory(int id) const {
    const Instruction& instruction = function_[id];
    const bool repeats = instruction.type.lanes > 1 &&
                         (instruction.op == Op::kSplat || instruction.op == Op::kConstant);
    return !is_held(id) && states_[id].next - position_ > kSoon && (has_avx512_ || !repeats);
  }

  // A value that does not stay in memory must be in a register already.
  std::string operand(int id) {
    if (is_held(id)) return name(states_[id].reg, type_of(id));
    const Memory memory = memory_of(id);
    return memory.repeats ? StrCat(memory.address, "{1to", type_of(id).lanes, "}") : memory.address;
  }

  // The register for a result that may replace any dying input.
  int result_register(const std::array<int, 3>& inputs) {
    for (const int input : inputs) {
      if (input != kNone && is_dying(input)) return states_[input].reg;
    }
    return take_register();
  }

  // A register with the value in it, which the instruction may change.
  int register_to_change(int id) {
    if (is_dying(id)) return states_[id].reg;
    const int reg = take_register();
    load(id, reg);
    return reg;
  }

  // ---- Instructions. Each returns the register of its result.

  int binary(const char* mnemonic, int a, int b, bool commutes) {
    if (commutes && stays_in_memory(a) && !stays_in_memory(b)) std::swap(a, b);
    const std::string first = in_register(a);
    if (!stays_in_memory(b)) in_register(b);
    const int result = result_register({a, b, kNone});
    line(mnemonic, suffix(type_of(a)), operand(b), ",", first, ",", name(result, type_of(a)));
    return result;
  }

  int comparison(const char* mnemonic, int a, int b, bool commutes) {
    if (!has_avx512_) return binary(mnemonic, a, b, commutes);
    const Type type = type_of(a);
    const std::string first = in_register(a);
    if (!stays_in_memory(b)) in_register(b);
    const int result = result_register({a, b, kNone});
    line(mnemonic, suffix(type), operand(b), ",", first, ",%k1");
    line("vpmovm2", integer_suffix(type), "%k1,", name(result, type));
    return result;
  }

  // Logic has no scalar forms, and would read past a scalar in memory.
  int logical(const char* mnemonic, int a, int b) {
    const std::string first = in_register(a);
    const std::string second = in_register(b);
    const int result = result_register({a, b, kNone});
    line(mnemonic, packed(type_of(a)), second, ",", first, ",", name(result, type_of(a)));
    return result;
  }

  int unary(Op op, int a) {
    const Type type = type_of(a);
    const std::string x = in_register(a);
    const int result = result_register({a, kNone, kNone});
    if (op == Op::kSqrt) {
      line("vsqrt", suffix(type), x, ",", type.lanes == 1 ? x + "," : "", name(result, type));
    } else {
      const int mask = (type.kind == Kind::kFloat32 ? 0 : 2) + (op == Op::kNeg ? 0 : 1);
      line(op == Op::kNeg ? "vxor" : "vand", packed(type), 8 * kMaskWords * mask, "(%r11),", x, ",",
           name(result, type));
    }
    return result;
  }

  int select(int mask, int a, int b) {
    const Type type = type_of(a);
    const std::string chosen = in_register(a);
    const std::string other = in_register(b);
    if (has_avx512_) {
      const int result = register_to_change(mask);
      line("vpternlogq $$0xca,", other, ",", chosen, ",", name(result, type));
      return result;
    }
    const std::string condition = in_register(mask);
    const int result = result_register({mask, a, b});
    line("vblendv", packed(type), condition, ",", chosen, ",", other, ",", name(result, type));
    return result;
  }

  // The result replaces one operand, and one of the other two may be in memory.
  int multiply_add(const Instruction& instruction, std::array<int, 3> inputs) {
    const auto is_negated = [&](int k) { return inputs[k] != instruction.operands[k]; };
    const std::string mnemonic =
        StrCat(is_negated(0) != is_negated(1) ? "vfnm" : "vfm", is_negated(2) ? "sub" : "add");
    const auto merit = [&](int id) { return is_dying(id) ? 2 : (stays_in_memory(id) ? 1 : 0); };
    auto [a, b, c] = inputs;
    if (merit(b) > merit(a)) std::swap(a, b);
    const bool replaces_addend = merit(c) >= merit(a);
    int second = replaces_addend ? a : b;
    int last = replaces_addend ? b : c;
    const char* form = replaces_addend ? "231" : "213";
    if (stays_in_memory(second) && !stays_in_memory(last)) {
      std::swap(second, last);
      if (!replaces_addend) form = "132";
    }
    const std::string middle = in_register(second);
    if (!stays_in_memory(last)) in_register(last);
    const int result = register_to_change(replaces_addend ? c : a);
    line(mnemonic, form, suffix(instruction.type), operand(last), ",", middle, ",",
         name(result, instruction.type));
    return result;
  }

  int compute(const Instruction& instruction, const std::array<int, 3>& inputs) {
    const auto [a, b, c] = inputs;
    // clang-format off
    switch (instruction.op) {
      case Op::kAdd: return binary("vadd", a, b, true);
      case Op::kSub: return binary("vsub", a, b, false);
      case Op::kMul: return binary("vmul", a, b, true);
      case Op::kDiv: return binary("vdiv", a, b, false);
      case Op::kEq: return comparison("vcmpeq", a, b, true);
      case Op::kNe: return comparison("vcmpneq", a, b, true);
      case Op::kLt: return comparison("vcmplt", a, b, false);
      case Op::kLe: return comparison("vcmple", a, b, false);
      case Op::kAnd: return logical("vand", a, b);
      case Op::kOr: return logical("vor", a, b);
      case Op::kSelect: return select(a, b, c);
      case Op::kFma: return multiply_add(instruction, inputs);
      case Op::kReload: break;
      default: return unary(instruction.op, a);
    }
    // clang-format on
    const Type type = instruction.type;
    const int result = take_register();
    line(move_of(type), suffix(type), address_of(instruction, type.kind, 0), ",",
         name(result, type));
    return result;
  }

  void assemble(int id, const std::array<int, 3>& inputs) {
    const Instruction& instruction = function_[id];
    int result = kNone;
    if (instruction.op == Op::kStore) {
      const Type type = type_of(inputs[0]);
      const std::string value = in_register(inputs[0]);
      line(move_of(type), suffix(type), value, ",", address_of(instruction, type.kind, 0));
    } else {
      result = compute(instruction, inputs);
    }
    for (const int input : inputs) {
      if (input != kNone && is_dying(input)) release(input);
    }
    if (result == kNone) return;
    hold(id, result);
    if (runs_.is_in_frame[id]) spill(id);
    if (is_dying(id)) release(id);
  }

  bool is_needed(int id) const {
    return out_.values[id].role == Assembly::kAssembled &&
           (function_[id].op == Op::kStore || runs_.last_use[id] != kNone);
  }

  void assemble_run(int first, int last) {
    // For each instruction: when each of its inputs is used next, and when its result is first.
    std::vector<std::array<int, 4>> next_uses(last - first + 1);
    for (int id = last; id >= first; --id) {
      if (!is_needed(id)) continue;
      const std::array<int, 3> inputs = inputs_of(function_, runs_, id);
      std::array<int, 4>& next = next_uses[id - first];
      next[3] = states_[id].next;
      for (int k = 0; k < 3 && inputs[k] != kNone; ++k) next[k] = states_[inputs[k]].next;
      for (int k = 0; k < 3 && inputs[k] != kNone; ++k) states_[inputs[k]].next = id;
    }
    addresses_.fill({});
    for (position_ = first; position_ <= last; free_slots(position_++)) {
      if (!is_needed(position_)) continue;
      const std::array<int, 3> inputs = inputs_of(function_, runs_, position_);
      busy_ = 0;
      states_[position_].next = next_uses[position_ - first][3];
      for (int k = 0; k < 3 && inputs[k] != kNone; ++k) {
        states_[inputs[k]].next = next_uses[position_ - first][k];
        if (is_held(inputs[k])) busy_ |= 1U << states_[inputs[k]].reg;
      }
      assemble(position_, inputs);
    }
    // The code that follows may call a library that has no AVX.
    line("vzeroupper");
    out_.runs.push_back({first, std::exchange(text_, {})});
  }

  struct Address {
    // The pointer, the offset unless it is constant, and the size of an element.
    std::array<int, 3> key = {kNone, kNone, 0};
    int64_t used = 0;
  };

  const Function& function_;
  const bool has_avx512_;
  const Runs runs_;
  Assembly out_;
  std::string text_;
  int position_ = 0;

  // By register: its value, and whether the current instruction needs it.
  std::vector<int> holders_;
  uint32_t busy_ = 0;
  std::vector<State> states_;
  std::array<Address, std::size(kAddressRegisters)> addresses_;
  int64_t clock_ = 0;

  HashMap<int64_t, size_t> constants_;
  // Of 8, 16, 32 and 64 bytes.
  std::array<std::vector<int32_t>, 4> spare_slots_;
  // By position: the values whose slots are free after it.
  std::vector<std::vector<int>> dying_;
};

}  // namespace

bool assembles([[maybe_unused]] Target target) {
#ifdef __x86_64__
  return target.has_fma && !target.is_gpu;
#else
  return false;
#endif
}

Assembly assemble_long_runs(const Function& function, Target target) {
  if (function.size() < kShortestFunction || !assembles(target)) return {};
  Runs runs = find_runs(function, target);
  return runs.spans.empty() ? Assembly() : Assembler(function, target, std::move(runs)).run();
}

}  // namespace lamina::internal::ir
