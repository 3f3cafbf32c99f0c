// Rewrites that keep a graph's values and drop work.
#pragma once

#include "lamina/graph/graph.h"

namespace lamina::internal {

// Inlines custom functions, drops detaches, computes each repeated op once, and removes dead code.
// It does the same inside loops and branches, and lets scans share their work (share_scans.h).
// The result no longer has the derivatives of `source`, so it is only for running on plain tensors.
Graph simplify(const Graph& source);

// The same, with pairs for its complex values, as fusion needs: see pairs.h.
Graph simplify_in_pairs(const Graph& source);

// The same, for code that has no prebuilt kernels: each primitive that has a decomposition gives
// way to it.
Graph simplify_standalone(const Graph& source);

}  // namespace lamina::internal
