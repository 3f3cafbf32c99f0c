// Giving a nest its loops and vectors.
//
// A row is walked once for each round of reductions that its values wait for. What an earlier walk
// computed is computed again if that is cheap, and otherwise kept in scratch memory. A last vector
// that would pass the end is moved back, so no access needs a mask. A row that is shorter than one
// vector runs on scalars. If the body tests boxes, the boundary is peeled off: the vectors of the
// interior run a version with no tests and no masks.
#pragma once

#include "lamina/compiler/ir/nest.h"

namespace lamina::internal::ir {

struct Lowered {
  Function function;
  int lanes = 1;
  // What each piece needs.
  SymInt scratch_bytes = 0;
  // Whether it can return each Status.
  int32_t statuses = 0;
};

// It may add arguments to the nest. The pieces divide its first axis, unless that is part of a row
// that it reduces. A piece of the vectorised axis is the whole of it, or at least kMostLanes long.
Lowered lower(Nest& nest, Target target, bool fast);

inline constexpr int kMostLanes = 32;

}  // namespace lamina::internal::ir
