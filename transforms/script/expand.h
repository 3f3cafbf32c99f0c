// From a script to a graph: its blocks are run through the real transforms, into a trace.
#pragma once

#include "lamina/transforms/script/bindings.h"
#include "lamina/transforms/script/script_level.h"
#include "lamina/transforms/script/trace.h"

namespace lamina::internal {

struct Expansion {
  // Its captures are the run's other sources, and then those that the bindings add.
  Program program;
  // The strides of each source, or nothing if it is contiguous.
  std::vector<std::optional<Shape>> strides;
  // Per tensor that the function stored outside: whether it belonged to a transform that has ended.
  std::vector<bool> lost;
};

// The graph of `run`, with its literals bound as `bindings` says. Throws what a rule throws, and
// ScriptRestart if a user's rule draws or captures a tensor, which checking the script would miss.
Expansion expand(const char* transform, const ScriptRun& run, const Bindings& bindings);

}  // namespace lamina::internal
