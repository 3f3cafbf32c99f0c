// Letting a scan use what an earlier scan has computed. Reverse mode makes three from one: the loop
// itself, a second that stacks its carries, and a backward one that recomputes each step from
// those.
#pragma once

#include "lamina/graph/graph.h"

namespace lamina::internal {

// Drops each scan that only repeats an earlier one, which then gives the results of both.
Graph merge_scans(Graph graph);

// Where a scan goes through the results of an earlier one, and recomputes a value of that scan's
// step which costs more than its memory, the earlier scan stacks the value too. It leaves dead
// code.
Graph keep_costly_values(Graph graph);

}  // namespace lamina::internal
