// The elementary functions, on float32 and float64 values of the IR.
#pragma once

#include "lamina/compiler/ir/builder.h"

namespace lamina::internal::ir {

// As the function of <math.h>, special values included. docs/maths.md has the errors.
Ref elementary(Library function, Ref x, Ref y = {});

}  // namespace lamina::internal::ir
