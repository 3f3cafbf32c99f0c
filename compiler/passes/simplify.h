// Rewrites that keep a graph's values and drop work.
#pragma once

#include "lamina/graph/graph.h"

namespace lamina::internal {

// Inlines custom functions, drops detaches, computes each repeated op once, and removes dead nodes.
// The result no longer has the derivatives of `source`, so it is only for running on plain tensors.
Graph simplify(const Graph& source);

}  // namespace lamina::internal
