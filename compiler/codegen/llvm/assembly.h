// Long runs of floating-point arithmetic as x86-64 assembly with AVX2 or AVX-512.
//
// LLVM takes tens of microseconds to select and allocate each instruction, and only a few to
// assemble it. In straight-line code little is left to decide: the IR is optimised and in order,
// and Belady's rule, which evicts the register whose next use is furthest away, is nearly optimal.
// So the runs of a long function become inline assembly. LLVM compiles what lies between them, and
// values pass between the two through a frame in memory.
#pragma once

#include <string>
#include <vector>

#include "lamina/compiler/ir/ir.h"

namespace lamina::internal::ir {

struct Assembly {
  enum Role : uint8_t {
    kPrinted,    // LLVM computes it, and copies it to its slot if it has one.
    kAssembled,  // A run computes it, and leaves it in its slot if LLVM needs it.
    kAtEachUse,  // It is only a place in memory, which each use reads.
  };
  struct Value {
    Role role = kPrinted;
    // A bool is held as integers of this size, with no bits set or all.
    uint8_t mask_bytes = 0;
    // In bytes from the scratch memory, which the frame precedes. It is 0 for none.
    int32_t slot = 0;
  };
  struct Run {
    // The position of its first instruction.
    int first;
    std::string text;
  };

  Role role_of(int id) const { return runs.empty() ? kPrinted : values[id].role; }
  bool has_slot(int id) const { return !runs.empty() && values[id].slot != 0; }

  // In order. The function is left to LLVM if there are none.
  std::vector<Run> runs;
  std::vector<Value> values;
  std::vector<int64_t> pool;
  int64_t frame_bytes = 0;
  // For LLVM. A run's operands are the scratch memory, the arguments and the pool.
  std::string constraints;
};

// Whether long functions for this target are assembled, and so compile quickly.
bool assembles(Target target);

Assembly assemble_long_runs(const Function& function, Target target);

}  // namespace lamina::internal::ir
