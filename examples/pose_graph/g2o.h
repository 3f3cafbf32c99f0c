// Reads pose graphs in g2o's text format.
#pragma once

#include "lamina/examples/common/text_file.h"
#include "lamina/examples/pose_graph/poses.h"

namespace examples {

struct G2oFile {
  PoseGraph graph;
  // The file's number for each pose, in ascending order.
  std::vector<int64_t> ids;
};

// It takes VERTEX_SE2 and EDGE_SE2, or VERTEX_SE3:QUAT and EDGE_SE3:QUAT, and FIX. With no FIX, the
// pose with the lowest number is fixed. A pose with no vertex starts where an edge puts it.
G2oFile read_g2o(const TextFile& file);

}  // namespace examples
