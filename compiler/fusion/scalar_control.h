// Loops and branches of the graph as loops and branches of a kernel. That is for bodies which are
// small enough to unroll whole. Any other becomes a region (region.h).
#pragma once

#include "lamina/compiler/fusion/places.h"

namespace lamina::internal::fusion {

// A cond, scan or while_loop whose bodies are ready to be written.
struct ScalarControl;

// Null for any other term, and for one that is too large.
std::shared_ptr<const ScalarControl> scalar_control(const Flow& flow, const Term& term,
                                                    const FlowOptions& options);

// Into a kernel that has no loops of its own. The outputs are written to their buffers.
void emit_control(Places& places, const Term& term, const ScalarControl& control);

}  // namespace lamina::internal::fusion
