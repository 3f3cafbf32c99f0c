// The ops that were not fused, as plain loops.
#pragma once

#include "lamina/compiler/export/writer.h"

namespace lamina::internal::exporting {

// Throws for an op that cannot be exported.
void write_plain_op(Writer& out, const fusion::Step& step);

}  // namespace lamina::internal::exporting
