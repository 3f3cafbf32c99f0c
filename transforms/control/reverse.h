// Reverse mode of loops. Both rules are ordinary loops themselves, so every transform applies to
// them. `moving` marks the step's sources that have a tangent at some step.
#pragma once

#include "lamina/transforms/levels/opaque.h"
#include "lamina/transforms/levels/subgraph.h"

namespace lamina::internal {

// A forward scan recovers the carry that each step began with, and a backward scan recomputes each
// step from that. If those carries would take much memory, the scan is cut into segments whose
// length is the root of its own, and only one segment's carries exist at a time.
TensorList scan_cotangents(const Subgraph& step, size_t carried, bool reverse, const Point& at,
                           const Flags& moving, Tensors cotangents);

// Binomial checkpointing (Griewank and Walther, 2000) in a fixed number of slots. A first loop
// counts the steps, and keeps every state if they all fit. Otherwise each step is recomputed from
// the nearest checkpoint, a number of times that grows more slowly than the logarithm of their
// count.
TensorList while_cotangents(const Subgraph& step, std::optional<SymInt> max_steps, const Point& at,
                            const Flags& moving, Tensors cotangents);

}  // namespace lamina::internal
