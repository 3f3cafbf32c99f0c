#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lamina/examples/common/testing.h"
#include "lamina/examples/pose_graph/drawing.h"
#include "lamina/examples/pose_graph/g2o.h"

namespace examples {
namespace {

using lamina::Tensor;

PoseGraph parse(const std::string& text) { return read_g2o(TextFile("in.g2o", text)).graph; }
double distance(const Tensor& a, const Tensor& b) { return max(abs(a - b)).item<double>(); }

// Two measurements of one step, with the weights 1 and 3.
constexpr char kPlane[] = R"(# A comment
VERTEX_SE2 7 1 1 0
EDGE_SE2 7 20 1 0 0.5  1 0 0 1 0 2
EDGE_SE2 7 20 2 0 0.7  3 0 0 3 0 2
)";

TEST(PoseGraph, TwoMeasurementsGiveTheirWeightedMean) {
  const auto found = optimise(parse(kPlane));
  EXPECT_LT(distance(found.value,
                     lamina::tensor({{1.0, 1.0, 0.0}, {2.75, 1.0, 0.6}}, found.value.options())),
            1e-6);
  EXPECT_NEAR(found.residual.item<double>(), 0.75 + 2 * 2 * 4 * (1 - std::cos(0.1)), 1e-10);
}

// A square in space, whose sides disagree a little.
PoseGraph square_in_space() {
  std::string text;
  for (int i = 0; i < 4; ++i)
    absl::StrAppend(&text, "EDGE_SE3:QUAT ", i, " ", (i + 1) % 4, " 1 0 ", 0.1 * i,
                    " 0.05 0 0.7 0.7  1 0 0 0 0 0 1 0 0 0 0 1 0 0 0 4 0 0 4 0 4\n");
  return parse(text);
}

TEST(PoseGraph, TheGradientByTheWeightsAgreesWithFiniteDifferences) {
  for (const PoseGraph& graph : {parse(kPlane), square_in_space()}) {
    const auto loss = [&](const Tensor& weights) {
      PoseGraph weighed = graph;
      weighed.weights = weights;
      // A second solve, from the first one's answer, leaves only rounding.
      weighed.poses = optimise(weighed).value;
      return sum(sin(optimise(weighed).value));
    };
    EXPECT_TRUE(lamina::gradcheck(loss, graph.weights, {.eps = 1e-3}));
  }
}

TEST(PoseGraph, ThePictureHasEachEdgeTwice) {
  const PoseGraph graph = square_in_space();
  EXPECT_EQ(std::ranges::count(draw_poses(graph, optimise(graph).value), 'M'), 8);
}

// The standard files are read where LAMINA_SHARED names a folder that holds data/pose_graphs.
TEST(PoseGraph, ReachesTheCertifiedOptima) {
  EXPECT_EQ(optimise(parse(kPlane + std::string("VERTEX_SE2 20 2 1 0.6\nFIX 7 20")))
                .value[1][0]
                .item<double>(),
            2);
  const char* shared = std::getenv("LAMINA_SHARED");
  if (shared == nullptr || *shared == 0) return;
  const std::string folder = shared + std::string("/data/pose_graphs/");
  const TextFile optima = TextFile::open(folder + "optima.tsv");
  for (const Line& line : absl::MakeSpan(optima.lines()).subspan(1)) {
    const auto solve = lamina::compile([](const PoseGraph& graph) { return optimise(graph); },
                                       {.fullgraph = true});
    const Tensor cost = solve(read_g2o(TextFile::open(folder + line.words[0])).graph).residual;
    // They are given to four digits.
    const double optimum = optima.number(line, 3, "the optimum");
    EXPECT_NEAR(cost.item<double>(), optimum,
                0.5 * std::pow(10, std::floor(std::log10(optimum)) - 3))
        << line.words[0];
  }
}

TEST(G2o, ErrorsGiveTheLineAndTheCause) {
  const std::array<const char*, 3> cases[] = {
      {"VERTEX_SE2", "VERTEX_XY", "line 2: \"VERTEX_XY\" is none of"},
      {"1 1 0", "1 1", "line 2: VERTEX_SE2 takes 4 numbers, and has 3"},
      {"0.7", "O.7", "line 4: a coordinate is \"O.7\""},
      {"SE2 7 1", "SE2 7.5 1", "line 2: a pose's number is \"7.5\""},
      {"3 0 0 3", "3 4 0 3", "line 4: the information matrix is not positive definite"},
      {"# A comment", "VERTEX_SE2 7 0 0 0", "line 2: pose 7 has a vertex already"},
      {"# A comment", "VERTEX_SE2 9 0 0 0", "line 1: no edges join pose 9"},
      {"# A comment", "FIX 3", "line 1: the fixed pose 3 has no vertex"},
      {"# A comment", "VERTEX_SE3:QUAT 1 0 0 0 0 0 0 1", "line 2: the file mixes"},
      {"# A comment", "VERTEX_SE3:QUAT 1 0 0 0 0 0 0 0", "line 1: the quaternion has the length 0"},
      {"EDGE", "#", "the file has no edges"}};
  for (const auto& bad : cases)
    EXPECT_TRUE(fails_with(bad[2], [&] {
      parse(absl::StrReplaceAll(kPlane, {{bad[0], bad[1]}}));
    }));
}

}  // namespace
}  // namespace examples
