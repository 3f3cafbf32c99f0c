// The builder's simplifications. Each keeps every bit of the result, but for the sign of the zero
// that a derivative's product gives, and a NaN's sign and payload.
#pragma once

#include "lamina/compiler/ir/builder.h"

namespace lamina::internal::ir {

// A simpler value for this instruction, or none. Of operands that commute, a constant is second.
Ref fold(Op op, Type type, Ref a, Ref b, Ref c, int64_t immediate);

}  // namespace lamina::internal::ir
