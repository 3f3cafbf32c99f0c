// A fused kernel's nest as CUDA C++.
//
// With no reduction, a thread takes a point of the loops. Otherwise some lanes of a block share a
// row, and walk it once for each round of reductions that its values wait for. On a
// short row of fixed length, what one walk computed stays in registers for the next.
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
