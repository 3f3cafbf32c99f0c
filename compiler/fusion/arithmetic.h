// The element-wise primitives as IR.
#pragma once

#include "lamina/compiler/fusion/flow.h"
#include "lamina/compiler/ir/builder.h"

namespace lamina::internal::fusion {

// About how many instructions an element of an element-wise term takes, or 0 if it is not
// generated.
int64_t arithmetic_cost(const Flow& flow, const Term& term);

// The dtype that it computes in, which its numbers take.
DType working_dtype(const Flow& flow, const Term& term);

// A value of a 16-bit dtype is a float32 that the dtype holds exactly, so each op has to round its
// result. For other dtypes, the three functions of `x` give `x`.
ir::Kind kind_of(DType dtype);
ir::Kind kind_in_memory(DType dtype);
ir::Ref from_memory(ir::Ref x, DType dtype);
ir::Ref to_memory(ir::Ref x, DType dtype);
ir::Ref rounded_to(ir::Ref x, DType dtype);

ir::Ref arithmetic(const Flow& flow, const Term& term, absl::Span<const ir::Ref> x);

// With `tangent`, an operand that is known to be zero is dropped, whatever the other's sign.
ir::Ref sum_of(ir::Ref a, ir::Ref b, bool tangent);

}  // namespace lamina::internal::fusion
