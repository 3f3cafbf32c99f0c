// The memory plan: temporaries whose lives do not overlap share bytes of the arena.
#pragma once

#include "lamina/compiler/fusion/schedule.h"

namespace lamina::internal::fusion {

// Sets each step's `dying`, the positions in the arena, and its size.
void plan_memory(Schedule& schedule);

}  // namespace lamina::internal::fusion
