#include "lamina/examples/pose_graph/drawing.h"

#include "absl/strings/str_format.h"

namespace examples {

std::string draw_poses(const PoseGraph& graph, const lamina::Tensor& solved) {
  using lamina::Tensor;
  const Tensor view =
      graph.dims() == 2 ? lamina::tensor({{1, 0}, {0, -1}}, solved.options())
                        : lamina::tensor({{1.0, 0.0}, {0.0, -0.6}, {0.0, -0.8}}, solved.options());
  std::string svg =
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1200 640" font-family="sans-serif">)"
      "\n"
      R"(<rect width="1200" height="640" fill="white"/>)"
      "\n";
  const auto draw = [&](const Tensor& poses, int left, const char* label, const char* colour) {
    Tensor points = matmul(poses.slice(1, 0, graph.dims()), view);
    points = points - amin(points, 0);
    points = points * (560 / clamp(max(points), 1e-9));
    const std::vector<double> ends =
        lamina::cat({points[graph.from], points[graph.to]}, 1).to_vector<double>();
    absl::StrAppendFormat(&svg,
                          "<g transform=\"translate(%d 60)\">\n<text y=\"-25\">%s</text>\n<path "
                          "fill=\"none\" stroke-width=\"0.6\" stroke=\"%s\" d=\"",
                          left, label, colour);
    for (size_t i = 0; i < ends.size(); i += 4)
      absl::StrAppendFormat(&svg, "M%.1f %.1fL%.1f %.1f", ends[i], ends[i + 1], ends[i + 2],
                            ends[i + 3]);
    svg += "\"/>\n</g>\n";
  };
  draw(graph.poses, 20, "At the start", "darkorange");
  draw(solved, 620, "Optimised", "steelblue");
  return svg + "</svg>\n";
}

}  // namespace examples
