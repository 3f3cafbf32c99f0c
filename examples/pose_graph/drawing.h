// Pose graphs as an SVG picture.
#pragma once

#include <string>

#include "lamina/examples/pose_graph/poses.h"

namespace examples {

// The edges between the graph's own poses, and between the `solved` ones, side by side. A graph in
// space is seen from above at a slant.
std::string draw_poses(const PoseGraph& graph, const lamina::Tensor& solved);

}  // namespace examples
