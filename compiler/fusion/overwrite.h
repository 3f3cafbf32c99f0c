// Working in place: giving a step's output the buffer of an input that no later step needs.
#pragma once

#include "lamina/compiler/fusion/schedule.h"

namespace lamina::internal::fusion {

// An update then costs as much as the part that it changes, a loop keeps its carry where it found
// it, and a step of a loop writes the next carry over the last. Of the sources, only those that the
// options donate are written. An update kernel that cannot work in place gets a copy of its base
// before it.
void overwrite_dead_buffers(Schedule& schedule, const FlowOptions& options);

}  // namespace lamina::internal::fusion
