// Inlining: computing a value anew at each shifted index where it is read, in place of storing it.
//
// Pads, rolls, slices and writes to an interior thus become index arithmetic in their consumers,
// and a stencil is one pass over its grid. A cost limit bounds the work that is repeated.
#pragma once

#include "lamina/compiler/fusion/geometry.h"

namespace lamina::internal::fusion {

// Copies the chosen terms to `flow.inlined`, which leaves them dead among `flow.terms`. Each of
// their consumers gets what they read as indirect inputs.
void inline_shifted_values(Flow& flow, const Geometries& geometries);

}  // namespace lamina::internal::fusion
