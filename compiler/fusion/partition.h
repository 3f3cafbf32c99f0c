// Partition: a flow as fused kernels and the ops that are left, with a layout for what passes
// between them.
#pragma once

#include "lamina/compiler/fusion/groups.h"
#include "lamina/compiler/fusion/places.h"
#include "lamina/compiler/ir/walks.h"

namespace lamina::internal::fusion {

struct Partition {
  Staged staged;
  Grouping grouping;
  // By datum: whether a base has to be in memory, and how each lies there.
  std::vector<bool> stored;
  Layouts in_memory;
  // By group. Their buffers are named by their data, and they are not yet lowered.
  std::vector<std::optional<FusedKernel>> kernels;
  // About how many instructions they have, and how many a run takes apart from its loops and
  // branches.
  ir::Estimate estimate;
};

// It tries several ways to unroll the flow, and keeps the one with the least estimated cost. With
// no target, nothing is fused.
Partition partition(const Flow& flow, const FlowOptions& options, std::optional<ir::Target> target);

// A kernel with no loops of its own for a term that has no geometry, whose body `write` gives.
FusedKernel lone_kernel(const Partition& partition, const Term& term, ir::Target target,
                        absl::FunctionRef<void(Places&)> write);

}  // namespace lamina::internal::fusion
