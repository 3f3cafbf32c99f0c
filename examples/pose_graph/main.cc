// Optimises a pose graph, draws it, and finds the edges that matter most to the last pose.
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "absl/flags/flag.h"
#include "absl/strings/str_format.h"
#include "lamina/examples/common/program.h"
#include "lamina/examples/pose_graph/drawing.h"
#include "lamina/examples/pose_graph/g2o.h"

ABSL_FLAG(std::string, picture, "", "Where to write an SVG picture");

namespace examples {
namespace {

using lamina::Tensor;

constexpr char kHelp[] = R"(Usage: pose_graph FILE.g2o [--picture=FILE.svg]

Finds the poses, in the plane or in space, that agree best with the edges of a g2o file. It then
lists the edges whose weights have the most effect on the distance from the first pose to the last.

  --picture=FILE   Draw the graph before and after, as an SVG picture.
)";

void print_influences(const G2oFile& file, const Tensor& solved) {
  const auto squared_distance = [](const Tensor& weights, PoseGraph graph) {
    graph.weights = weights;
    const Tensor poses = optimise(graph).value;
    return sum(square(poses[-1] - poses[0]).slice(0, 0, graph.dims()));
  };
  PoseGraph graph = file.graph;
  graph.poses = solved;
  const auto [value, slopes] = lamina::value_and_grad(squared_distance)(graph.weights, graph);
  const Tensor influences = sum(slopes * graph.weights, 1);
  std::cout << absl::StrFormat(
      "\nThe squared distance from the first pose to the last is %.6g.\nIts derivative by the "
      "logarithm of an edge's weights is largest for:\n",
      value.item<double>());
  for (const int64_t k :
       std::get<1>(topk(abs(influences), std::min<int64_t>(5, influences.size(0))))
           .to_vector<int64_t>()) {
    std::cout << absl::StrFormat("%8d -> %-8d %12.4e\n", file.ids[graph.from[k].item<int64_t>()],
                                 file.ids[graph.to[k].item<int64_t>()],
                                 influences[k].item<double>());
  }
}

void run(const std::optional<std::string>& path) {
  if (!path) throw std::runtime_error("name a file: pose_graph FILE.g2o. See --help.");
  const G2oFile file = read_g2o(TextFile::open(*path));
  std::cout << "Optimising " << file.ids.size() << " poses with " << file.graph.from.size(0)
            << " edges\n  step         objective" << std::endl;
  const lamina::Progress progress([](int64_t step, double cost) {
    std::cout << absl::StrFormat("%6d %17.9g", step, cost) << std::endl;
  });
  const auto found = lamina::compile(
      [&](const PoseGraph& graph) { return optimise(graph, progress); })(file.graph);
  std::cout << absl::StrFormat("Converged in %d steps, to %.7g", found.steps.item<int64_t>(),
                               found.residual.item<double>())
            << std::endl;
  if (const std::string picture = absl::GetFlag(FLAGS_picture); !picture.empty()) {
    if (!(std::ofstream(picture) << draw_poses(file.graph, found.value) << std::flush))
      throw std::runtime_error("cannot write " + picture);
  }
  print_influences(file, found.value);
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program(argc, argv, examples::kHelp, examples::run);
}
