// The memory plan: temporaries whose lives do not overlap share bytes of the arena.
#pragma once

#include "lamina/compiler/fusion/schedule.h"
#include "lamina/graph/liveness.h"

namespace lamina::internal::fusion {

// How far a buffer of this size lies from the next.
SymInt room_for(SymInt bytes);

// Of its buffers.
Liveness liveness_of(const Schedule& schedule);

// Sets each step's `dying`, the positions in the arena, and its size.
void plan_memory(Schedule& schedule);

}  // namespace lamina::internal::fusion
