#include "lamina/examples/pose_graph/poses.h"

namespace examples {
namespace {

using namespace lamina;  // NOLINT(google-build-using-namespace)
using X = const Tensor&;

// Each function takes a row for each pose or edge.
Tensor place_of(X poses) { return poses.slice(1, 0, poses.size(1) == 3 ? 2 : 3); }
Tensor turn_of(X poses) { return poses.slice(1, poses.size(1) == 3 ? 2 : 3); }

// Quaternions.
Tensor axis_of(X q) { return q.slice(1, 0, 3); }
Tensor scalar_of(X q) { return q.slice(1, 3); }
Tensor inverse(X q) { return cat({-axis_of(q), scalar_of(q)}, 1); }
Tensor times(X p, X q) {
  return cat(
      {scalar_of(p) * axis_of(q) + scalar_of(q) * axis_of(p) + cross(axis_of(p), axis_of(q), 1),
       scalar_of(p) * scalar_of(q) - sum(axis_of(p) * axis_of(q), 1, /*keepdim=*/true)},
      1);
}

// The vector as a pose with that turn sees it.
Tensor seen_from(X turn, X v) {
  if (v.size(1) == 2) return cos(turn) * v + sin(turn) * cat({v.slice(1, 1), -v.slice(1, 0, 1)}, 1);
  const Tensor twist = 2 * cross(v, axis_of(turn), 1);
  return v + scalar_of(turn) * twist + cross(twist, axis_of(turn), 1);
}

// In space, a move turns by modified Rodrigues parameters, which are smooth up to a whole turn.
Tensor moved(X poses, X moves) {
  if (poses.size(1) == 3) return poses + moves;
  const Tensor v = moves.slice(1, 3);
  const Tensor size = sum(square(v), 1, /*keepdim=*/true);
  return cat({place_of(poses) + moves.slice(1, 0, 3),
              times(turn_of(poses), cat({2 * v, 1 - size}, 1) / (1 + size))},
             1);
}

// The shift is in the first pose's frame. Turning part of the graph then leaves its residuals as
// they are, so far fewer steps are needed than for the same lengths in the world's frame.
// Two rotations that differ by an angle a are √8 sin(a / 2) apart, in Frobenius' norm.
Tensor misfit(X first, X second, X measured, X weights) {
  const Tensor shift =
      seen_from(turn_of(first), place_of(second) - place_of(first)) - place_of(measured);
  const Tensor half_sine =
      first.size(1) == 3
          ? sin((turn_of(second) - turn_of(first) - turn_of(measured)) / 2)
          : axis_of(times(inverse(turn_of(second)), times(turn_of(first), turn_of(measured))));
  return cat({sqrt(weights.slice(1, 0, 1)) * shift, sqrt(8 * weights.slice(1, 1)) * half_sine}, 1);
}

}  // namespace

Solution<Tensor> optimise(const PoseGraph& graph, const std::optional<Progress>& progress) {
  // Each edge gathers its unknowns before it computes, so the Jacobian is found edge by edge.
  const auto poses_at = [&](X moves, X which) {
    return moved(graph.poses[which], pad(moves, {0, 0, 1, 0})[graph.slots[which]]);
  };
  const auto residuals = [&](X moves) {
    return misfit(poses_at(moves, graph.from), poses_at(moves, graph.to), graph.measured,
                  graph.weights);
  };
  Solution<Tensor> found = least_squares(
      residuals, zeros({graph.free_count, graph.dims() == 2 ? 3 : 6}, graph.poses.options()),
      {.rtol = 1e-6, .damping = 1e-9, .geodesic = false, .progress = progress});
  found.value = poses_at(found.value, arange(graph.poses.size(0)));
  return found;
}

}  // namespace examples
