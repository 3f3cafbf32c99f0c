// A scalar program as one kernel.
//
// Such a program, like a robot's dynamics, has thousands of ops on tensors of a few elements. Its
// only long dims are a batch from `vmap` and the columns of a Jacobian. Here all its terms get
// those two as their loops, whether they follow them or not, and every other dim is unrolled. No
// value then passes through a buffer, and columns.h can drop a Jacobian's structural zeros.
#pragma once

#include "lamina/compiler/fusion/geometry.h"

namespace lamina::internal::fusion {

struct ScalarProgram {
  // One for each term. Those that do not suit the shared loops have their usual geometry.
  Geometries geometries;
  // Whether its tensors are so small that no other way of dividing it is worth trying.
  bool is_clearly_scalar = false;
};

// Absent if most of the flow is not such a program.
std::optional<ScalarProgram> as_scalar_program(const Flow& flow);

}  // namespace lamina::internal::fusion
