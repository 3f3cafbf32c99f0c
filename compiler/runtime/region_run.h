// Running a region: its memory, and the calls that its function makes.
#pragma once

#include "lamina/compiler/runtime/plan_code.h"

namespace lamina::internal {

// `buffers` are those of the step's own schedule. `lasting` are the operands that the region leaves
// unchanged, of which a user's op may be given views. Returns false if a fused kernel could not
// give its result, and throws what a prebuilt kernel throws.
bool run_region(const PlanCode& code, const PlanCode::CompiledRegion& region,
                PlanCode::Buffers buffers, Tensors lasting, SymbolValues& sizes);

}  // namespace lamina::internal
