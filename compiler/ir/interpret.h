// Running the function of a region with no machine code, as the host of a GPU does.
#pragma once

#include "lamina/compiler/ir/ir.h"

namespace lamina::internal::ir {

// The function may have only scalar integer arithmetic, variables, stores of int64, control and
// calls.
int32_t interpret(const Function& function, const int64_t* arguments, void* scratch);

}  // namespace lamina::internal::ir
