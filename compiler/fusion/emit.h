// Writing one term into a kernel.
#pragma once

#include "lamina/compiler/fusion/places.h"

namespace lamina::internal::fusion {

// Its output is left in registers, and with `stored`, written to its buffer too. An accumulation
// or an update goes to memory alone.
void emit_term(Places& places, const Term& term, const Geometry& geometry, bool stored);

}  // namespace lamina::internal::fusion
