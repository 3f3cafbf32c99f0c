// Finds the poses that agree best with measurements of one pose from another.
#pragma once

#include "lamina/solvers/solvers.h"

namespace examples {

// A pose is a row: x, y and an angle, or x, y, z and a unit quaternion x, y, z, w.
struct PoseGraph {
  lamina::Tensor poses;
  // For each pose, 0 if it is fixed, and otherwise its number among the free ones, from 1.
  lamina::Tensor slots;
  int64_t free_count;
  // For each edge: its two poses, the second as seen from the first, and the weights τ and κ.
  lamina::Tensor from;
  lamina::Tensor to;
  lamina::Tensor measured;
  lamina::Tensor weights;

  int64_t dims() const { return poses.size(1) == 3 ? 2 : 3; }
};
LAMINA_TREE(PoseGraph, poses, slots, free_count, from, to, measured, weights);

// The poses that minimise the sum over the edges of τ ‖tj - ti - Ri t‖² + κ ‖Rj - Ri R‖², which is
// the residual. It starts from the graph's own poses.
lamina::Solution<lamina::Tensor> optimise(const PoseGraph& graph,
                                          const std::optional<lamina::Progress>& progress = {});

}  // namespace examples
