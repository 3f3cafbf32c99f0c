// Partition: a flow as fused kernels and the ops that are left, with a layout for what passes
// between them.
#pragma once

#include "lamina/compiler/fusion/groups.h"
#include "lamina/compiler/fusion/kernel.h"

namespace lamina::internal::fusion {

struct Partition {
  Staged staged;
  Grouping grouping;
  // By datum: whether a base has to be in memory, and how each lies there.
  std::vector<bool> stored;
  Layouts in_memory;
  // By group. Their buffers are named by their data.
  std::vector<std::optional<FusedKernel>> kernels;
};

// A small program is tried both as loops and as one straight line, and gets the faster. With no
// target, nothing is fused.
Partition partition(Flow flow, std::optional<ir::Target> target);

}  // namespace lamina::internal::fusion
