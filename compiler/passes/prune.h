// Removing dead code from inside loops and branches.
#pragma once

#include "lamina/graph/graph.h"

namespace lamina::internal {

// Drops the outputs of each loop and branch that nothing uses, and then the parts of its carry, its
// operands and the nodes of its bodies that only those needed. `graph` has no dead nodes of its
// own.
Graph prune(Graph graph);

}  // namespace lamina::internal
