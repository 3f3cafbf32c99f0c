#include "lamina/compiler/codegen/llvm/runs.h"

#include <algorithm>

namespace lamina::internal::ir {
namespace {

// In instructions. A shorter run would lose more at its ends than it saves.
constexpr int kShortestRun = 24;
// In elements, so that a displacement in bytes fits 32 bits.
constexpr int64_t kFurthestOffset = int64_t{1} << 26;

class RunFinder {
 public:
  RunFinder(const Function& function, Target target) : function_(function), target_(target) {
    out_.values.resize(function.size());
    out_.is_in_frame.resize(function.size());
    out_.last_use.assign(function.size(), kNone);
  }

  Runs run() && {
    for (int id = 0; id < size(); ++id) out_.values[id] = classified(function_[id]);
    find_spans();
    if (!out_.spans.empty()) find_uses();
    return std::move(out_);
  }

 private:
  int size() const { return static_cast<int>(function_.size()); }
  Assembly::Role role_of(int id) const { return out_.values[id].role; }

  bool fits_register(Type type) const {
    const int bytes = type.lanes * bytes_of(type.kind);
    return is_float(type.kind) &&
           (type.lanes == 1 || (bytes >= 16 && bytes <= target_.vector_bytes));
  }

  bool is_near(const Instruction& access) const {
    const Instruction& offset = function_[access.operands[1]];
    const auto is_small = [](int64_t n) { return n > -kFurthestOffset && n < kFurthestOffset; };
    return is_small(access.immediate) && (offset.op != Op::kConstant || is_small(offset.immediate));
  }

  Assembly::Value classified(const Instruction& instruction) const {
    const auto& [op, type, operands, immediate] = instruction;
    const auto [a, b, c] = operands;
    const auto when = [](bool holds, Assembly::Role role, int mask_bytes = 0) {
      return holds ? Assembly::Value{role, static_cast<uint8_t>(mask_bytes)} : Assembly::Value();
    };
    const auto mask_of = [&](int id) { return out_.values[id].mask_bytes; };
    switch (op) {
      case Op::kConstant:
      case Op::kArgument:
        return {Assembly::kAtEachUse};
      case Op::kSplat:
        return when(fits_register(type), Assembly::kAtEachUse);
      case Op::kExtract:
        return when(fits_register(function_[a].type), Assembly::kAtEachUse);
      case Op::kLoad:
        return when(fits_register(type) && c == kNone && is_near(instruction),
                    Assembly::kAtEachUse);
      case Op::kReload:
        return when(fits_register(type) && is_near(instruction), Assembly::kAssembled);
      case Op::kStore:
        return when(fits_register(function_[c].type) && is_near(instruction), Assembly::kAssembled);
      case Op::kNeg:
      case Op::kAbs:
      case Op::kSqrt:
      case Op::kAdd:
      case Op::kSub:
      case Op::kMul:
      case Op::kDiv:
      case Op::kFma:
        return when(fits_register(type), Assembly::kAssembled);
      case Op::kEq:
      case Op::kNe:
      case Op::kLt:
      case Op::kLe:
        return when(fits_register(function_[a].type), Assembly::kAssembled,
                    bytes_of(function_[a].type.kind));
      case Op::kAnd:
      case Op::kOr:
        return when(mask_of(a) != 0 && mask_of(a) == mask_of(b), Assembly::kAssembled, mask_of(a));
      case Op::kSelect:
        return when(fits_register(type) && mask_of(a) == bytes_of(type.kind) &&
                        function_[a].type.lanes == type.lanes,
                    Assembly::kAssembled);
      default:
        return {};
    }
  }

  void find_spans() {
    for (int first = 0; first < size(); ++first) {
      int end = first;
      int count = 0;
      for (; end < size() && role_of(end) != Assembly::kPrinted; ++end)
        count += role_of(end) == Assembly::kAssembled ? 1 : 0;
      if (count >= kShortestRun) out_.spans.emplace_back(first, end - 1);
      for (; first < end; ++first) {
        if (count < kShortestRun && role_of(first) == Assembly::kAssembled)
          out_.values[first].role = Assembly::kPrinted;
      }
    }
  }

  // The use at `position` reads the value in a register if its own run has defined it.
  void use(int id, int position, int run_start, bool needs_memory) {
    const bool is_assembled = role_of(position) == Assembly::kAssembled;
    if (role_of(id) == Assembly::kAtEachUse) {
      for (const int operand : function_[id].operands) {
        if (operand != kNone) use(operand, position, run_start, /*needs_memory=*/true);
      }
      return;
    }
    if (role_of(id) == Assembly::kAssembled ? needs_memory || id < run_start || !is_assembled
                                            : is_assembled)
      out_.is_in_frame[id] = true;
    // A loop uses a value from outside again in its next iteration.
    const auto loop =
        std::ranges::find_if(loops_, [&](const auto& each) { return each.first > id; });
    out_.last_use[id] = std::max(out_.last_use[id], loop != loops_.end() ? loop->second : position);
  }

  void find_uses() {
    std::vector<int> opening_of(function_.size(), kNone);
    std::vector<int> open;
    for (int id = 0; id < size(); ++id) {
      const Op op = function_[id].op;
      if (op == Op::kLoop || op == Op::kIf) open.push_back(id);
      if (op != Op::kEnd) continue;
      opening_of[id] = open.back();
      open.pop_back();
    }
    auto span = out_.spans.rbegin();
    for (int id = size(); id-- > 0;) {
      const Instruction& instruction = function_[id];
      if (opening_of[id] != kNone && function_[opening_of[id]].op == Op::kLoop)
        loops_.emplace_back(opening_of[id], id);
      if (instruction.op == Op::kLoop) loops_.pop_back();
      while (span != out_.spans.rend() && span->first > id) ++span;
      if (role_of(id) == Assembly::kAtEachUse) continue;
      if (role_of(id) == Assembly::kPrinted) {
        for (const int operand : instruction.operands) {
          if (operand != kNone) use(operand, id, 0, /*needs_memory=*/true);
        }
      } else if (instruction.op == Op::kStore || out_.last_use[id] != kNone) {
        for (const int input : inputs_of(function_, out_, id)) {
          if (input != kNone) use(input, id, span->first, /*needs_memory=*/false);
        }
        for (int k = 0; k < 2 && (instruction.op == Op::kStore || instruction.op == Op::kReload);
             ++k)
          use(instruction.operands[k], id, span->first, /*needs_memory=*/true);
      }
    }
  }

  const Function& function_;
  const Target target_;
  Runs out_;
  // Where each loop around the current position starts and ends, outermost first.
  std::vector<std::pair<int, int>> loops_;
};

}  // namespace

Runs find_runs(const Function& function, Target target) {
  return RunFinder(function, target).run();
}

std::array<int, 3> inputs_of(const Function& function, const Runs& runs, int id) {
  const Instruction& instruction = function[id];
  if (instruction.op == Op::kReload) return {kNone, kNone, kNone};
  if (instruction.op == Op::kStore) return {instruction.operands[2], kNone, kNone};
  std::array<int, 3> inputs = instruction.operands;
  for (int& input : inputs) {
    if (instruction.op == Op::kFma && function[input].op == Op::kNeg &&
        runs.values[input].role == Assembly::kAssembled)
      input = function[input].operands[0];
  }
  return inputs;
}

}  // namespace lamina::internal::ir
