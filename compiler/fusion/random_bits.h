// The generator of backends/portable/philox.h as IR, so that draws fuse with their consumers.
#pragma once

#include "lamina/compiler/ir/builder.h"

namespace lamina::internal::fusion {

// About how many instructions one word takes.
inline constexpr int64_t kRandomWordCost = 80;

// The word at `position` of the draw whose key is {seed, counter}. All are int64.
ir::Ref random_word(ir::Ref seed, ir::Ref counter, ir::Ref position);

}  // namespace lamina::internal::fusion
