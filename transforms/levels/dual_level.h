// The level of both modes of differentiation. Each of its tensors is a value and a tangent.
//
// In forward mode the tangents are real. In reverse mode they belong to a tape (tape.h), which
// records what the same rules do to them.
#pragma once

#include "lamina/transforms/calling/arguments.h"
#include "lamina/transforms/calling/invocation.h"

namespace lamina::internal {

enum class Mode : uint8_t { kForward, kReverse };

// What a function gave under the level.
struct DualOutputs {
  // The slots hold pure values of the levels below.
  Outputs outputs;
  // One per primary output. An undefined one is zero.
  TensorList tangents;
};

// Calls `body` on the arguments, pairing each of `primals` with its tangent where that is defined.
// The tangents are pure values. The caller must write the arguments back.
DualOutputs push_tangents(const char* transform, Mode mode, Arguments& arguments, Tensors primals,
                          Tensors tangents, Body body);

// Throws if one of the arguments has tensors, and none of floating point.
void check_differentiable(const char* transform, Tensors leaves, const Counts& per_argument);

// Throws unless each of `given` has the type of its model. `what` names them in the error.
void check_types(const char* transform, const char* what, Tensors given, Tensors models);

// Each of `derivatives` as a result for the user, with zeros like its model for an undefined one.
TensorList finish_derivatives(TensorList derivatives, Tensors models);

}  // namespace lamina::internal
