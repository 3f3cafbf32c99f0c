// Checking that IR is well formed.
#pragma once

#include "lamina/compiler/ir/ir.h"

namespace lamina::internal::ir {

// Throws unless the function is lowered, its loops and branches nest, each operand is visible where
// it is used, and each has the type that its op takes. Lowering checks every function that it
// makes.
void verify(const Function& function);

}  // namespace lamina::internal::ir
