// Writing out the elementary functions of a nest's body.
#pragma once

#include "lamina/compiler/ir/ir.h"

namespace lamina::internal::ir {

// Replaces each kElementary. With `pack`, for a body that no loop vectorises, calls of one function
// that do not depend on each other share vectors, as the joint angles of a robot can.
Function with_maths(const Function& body, Target target, bool pack);

}  // namespace lamina::internal::ir
