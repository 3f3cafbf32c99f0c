// A fused kernel's loop nest as CUDA C++.
//
// With no reduction, each thread takes one point of the loop nest. Otherwise some lanes of a block
// share a row, and make one pass over it for each round of dependent reductions. On a short row of
// fixed length, what one pass computed stays in registers for the next.
#pragma once

#include "lamina/backends/cuda/runtime/module.h"
#include "lamina/compiler/ir/nest.h"

namespace lamina::internal::gpu {

struct FusedText {
  KernelText code;
  // The kernel takes an int64 for each, and then the fault word and the number of lanes.
  std::vector<ir::Argument> arguments;
  bool can_fail = false;
};

// How many threads share a row.
int lanes_for(int64_t points);

FusedText fused_text(const ir::Nest& nest);

}  // namespace lamina::internal::gpu
