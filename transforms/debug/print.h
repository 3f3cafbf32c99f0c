// Printing tensors from code that is traced, such as the step of a loop or a compiled function.
#pragma once

#include <string_view>

#include "lamina/core/tensor.h"

namespace lamina {

// Writes `label`, a space, `x` and a line break to std::cout whenever the op runs, and not when it
// is traced. Under vmap it prints the whole batch at once. A derivative does not print again.
void debug_print(std::string_view label, const Tensor& x);

}  // namespace lamina
