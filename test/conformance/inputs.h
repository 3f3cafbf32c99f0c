// Other inputs for a case's program.
#pragma once

#include "lamina/test/conformance/case.h"
#include "lamina/test/conformance/program.h"

namespace lamina::conformance {

// Clones, so that no run sees a tensor that an earlier one has seen.
Values fresh(const Values& inputs);

// Inputs of the same types on which the program still runs and gives no new NaN, each changed
// unless no change that was tried allows that. Any one of them may also be used beside the other
// originals. Each positive `seed` gives different ones.
Values varied(const Program& program, const Values& inputs, int seed);

// The inputs, cut short or repeated along their dims, in several ways. Sizes that were equal stay
// so. The program may refuse any of them.
std::vector<Values> resized(const Values& inputs);

// Whether the error that the program throws on these inputs goes away with other values in them.
bool error_depends_on_data(const Program& program, const Values& inputs);

}  // namespace lamina::conformance
