// float16 and bfloat16 in the IR. A value of either is a float32 that the format holds exactly, and
// its element in memory is Kind::kBits16. The bits are those of core/types/half.h.
#pragma once

#include "lamina/compiler/ir/builder.h"

namespace lamina::internal::ir {

enum class HalfFormat : uint8_t { kFloat16, kBFloat16 };

// The value of an element.
Ref unpacked(Ref bits, HalfFormat format);
// The element for a value that the format holds exactly.
Ref packed(Ref x, HalfFormat format);
// The nearest value that the format holds, with ties to even.
Ref rounded(Ref x, HalfFormat format);

}  // namespace lamina::internal::ir
