// What `explain` says of a schedule.
#pragma once

#include <string>

#include "lamina/compiler/fusion/schedule.h"

namespace lamina::internal::fusion {

// How many kernels it has, and which ops stayed unfused and why.
std::string summary_of(const Schedule& schedule);

// A line for each step, with the steps of a loop or a branch indented below it.
std::string steps_of(const Schedule& schedule, const std::string& indent = "  ");

}  // namespace lamina::internal::fusion
