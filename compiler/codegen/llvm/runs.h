// Finding the runs of a function that become assembly, and how long each value has to last.
#pragma once

#include "lamina/compiler/codegen/llvm/assembly.h"

namespace lamina::internal::ir {

struct Runs {
  // Each is [first, last], and holds no instruction that is Assembly::kPrinted.
  std::vector<std::pair<int, int>> spans;
  // They have no slots yet.
  std::vector<Assembly::Value> values;
  // Whether a value has to be in the frame, and not only in a register or in LLVM's hands.
  std::vector<bool> is_in_frame;
  // The position after which a value's slot is free. It is kNone for a value that nothing needs.
  std::vector<int> last_use;
};

Runs find_runs(const Function& function, Target target);

// The values that an assembled instruction takes in registers. A multiply-add takes in the negation
// of an operand, which then counts as what it negates.
std::array<int, 3> inputs_of(const Function& function, const Runs& runs, int id);

}  // namespace lamina::internal::ir
