// Random programs at sizes that take loops, vectors and their remainders. They include stencils,
// small factorisations and nested loops. Lowering runs the verifier on what it makes of them.
#pragma once

#include "lamina/test/support/support.h"

namespace lamina::test {

// Whether the program of this seed gives, compiled on `device`, what it gives eagerly on the CPU.
// It adds the number of calls that it compared to `calls`.
testing::AssertionResult random_program_agrees(uint64_t seed, Device device, int& calls);

}  // namespace lamina::test
