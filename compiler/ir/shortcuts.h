// The two forms of a nest's body.
//
// The exact form does what the ops say. The fast one multiplies plainly where a zero should win,
// and leaves out rare cases, but notices when that mattered: the product is then NaN, and it takes
// the shortcut only where a NaN must reach memory or a variable. Otherwise the two give the same
// bits.
#pragma once

#include "lamina/compiler/ir/ir.h"

namespace lamina::internal::ir {

// A body with no op from kScale to kRare. The immediate of a kCheck is the Status that it gives.
// `has_loops` says whether the nest has any around the body.
Function without_special_cases(const Function& body, Target target, bool fast,
                               bool has_loops = true);

}  // namespace lamina::internal::ir
