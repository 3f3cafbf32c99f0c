// Applying a primitive's derivative rule. Forward mode, reverse mode and backward() all do so here.
#pragma once

#include <memory>

#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

struct Root;

// A tangent, and what is known of how it came about.
struct Tangent {
  // Undefined for zero.
  Tensor value;
  // Whether an infinite slope may have led to this tangent. If so, multiplying it by a computed
  // zero slope must not give a finite number.
  bool steep = false;
  // Set if the primal is a constant times a square root, a norm or an absolute value. Its square is
  // then differentiated without that root, and so is smooth at zero.
  std::shared_ptr<const Root> root;
};

using TangentList = absl::InlinedVector<Tangent, 1>;

// The tangents of a call's outputs. `tangents` has null for each operand whose tangent is zero, and
// at least one is not null. If `recorded` (see JvpCall), the operands must be safe from later
// writes.
TangentList differentiate(const Call& call, Tensors outputs,
                          absl::Span<const Tangent* const> tangents, bool recorded);

// Whether the outputs of the primitive never have tangents.
bool is_constant(const Primitive& primitive);

// Throws for the placeholder tangent that a custom function gives to an intermediate that it saved.
void check_known(const Tensor& tangent);

}  // namespace lamina::internal
