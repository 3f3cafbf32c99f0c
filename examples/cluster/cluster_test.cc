#include <gmock/gmock.h>

#include <cmath>
#include <set>
#include <sstream>

#include "lamina/examples/cluster/atoms.h"
#include "lamina/examples/cluster/lennard_jones.h"

namespace examples {
namespace {

using lamina::Tensor;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Atoms parse(const std::string& text) { return read_xyz(TextFile("in.xyz", text)); }

Minimum relaxed(const Atoms& atoms, int max_steps = 5000) {
  std::ostringstream log;
  return relax(atoms.positions, max_steps, log);
}

TEST(Cluster, IcosahedraReachThePublishedMinima) {
  const double published[] = {-44.326801, -279.248470, -876.461207};
  const size_t atoms[] = {13, 55, 147};
  for (int i = 0; i < 3; ++i) {
    const Minimum minimum = relaxed(icosahedron(i + 1));
    EXPECT_NEAR(minimum.energy, published[i], 5e-7);
    EXPECT_EQ(minimum.zero_modes, 6);
    EXPECT_EQ(minimum.frequencies.size(), 3 * atoms[i] - 6);
  }
}

// The pair's spring constant is 72 / 2^(1/3), and its reduced mass 1/2.
TEST(Cluster, APairVibratesAtItsKnownFrequencyFromAnyDistance) {
  for (const std::string distance : {"0.01", "1", "6"}) {
    const Minimum minimum = relaxed(parse("2\n\nAr 0 0 0\nAr 0 0 " + distance));
    EXPECT_NEAR(minimum.energy, -1, 1e-12);
    EXPECT_EQ(minimum.zero_modes, 5);
    EXPECT_THAT(minimum.frequencies, ElementsAre(DoubleNear(std::sqrt(144 / std::cbrt(2)), 1e-7)));
  }
}

TEST(Cluster, ALoneAtomOnlyTranslates) {
  const Minimum minimum = relaxed(parse("1\n\nAr 1 2 3"));
  EXPECT_EQ(minimum.energy, 0);
  EXPECT_EQ(minimum.zero_modes, 3);
}

TEST(Cluster, ASquareLeavesItsSaddlePointsForTheTetrahedron) {
  const Minimum minimum = relaxed(parse("4\n\nAr 0 0 1e6\nAr 1 0 1e6\nAr 0 1 1e6\nAr 1 1 1e6"));
  EXPECT_NEAR(minimum.energy, -6, 1e-12);
  EXPECT_EQ(minimum.zero_modes, 6);
}

TEST(Cluster, ForceConstantsAreTheHessianOfTheEnergy) {
  const Tensor x = icosahedron(1).positions;
  const Tensor bent = x + 0.05 * sin(7 * x + 1);
  EXPECT_TRUE(allclose(force_constants(bent),
                       lamina::hessian(energy)(bent, neighbour_list(bent)).reshape({39, 39})));
}

TEST(Cluster, OneGraphServesAThousandAtomAndPairCounts) {
  const Tensor all = icosahedron(3).positions;
  const Tensor bent = all + 0.05 * sin(7 * all + 1);
  const auto fast = lamina::compile(lamina::value_and_grad(energy), {.fullgraph = true});
  std::set<std::pair<int64_t, int64_t>> counts;
  for (int i = 0; counts.size() < 1000; ++i) {
    const Tensor x = bent.slice(0, 0, 13 + i / 10 % 135);
    const Tensor pairs = neighbour_list(x, 1.3 + 0.0017 * i + 0.25 * (i % 10));
    if (!counts.emplace(x.size(0), pairs.size(0)).second) continue;
    const auto [value, slope] = fast(x, pairs);
    ASSERT_TRUE(allclose(value, energy(x, pairs), 1e-12));
    ASSERT_TRUE(allclose(slope, lamina::grad(energy)(x, pairs), 1e-12));
  }
  EXPECT_LE(fast.stats().compilations, 3);
  EXPECT_EQ(fast.stats().fallbacks, 0);
}

TEST(Cluster, ANeighbourListHasEachNearPairOnce) {
  const Tensor x = parse("3\n\nAr 0 0 0\nAr 0 0 3\nAr 0 0 1").positions;
  EXPECT_THAT(neighbour_list(x, 2.5).to_vector<int64_t>(), ElementsAre(0, 2, 1, 2));
}

TEST(Cluster, SaysWhenItRunsOutOfSteps) {
  EXPECT_THAT([] { relaxed(icosahedron(2), 2); },
              ThrowsMessage<std::runtime_error>(HasSubstr("after max_steps steps")));
}

TEST(Xyz, ReadsFilesAsPeopleSaveThem) {
  for (const char* text : {
           "2\n\nAr 0 0 0\nAr 1 2 -3",
           "\uFEFF2\r\ntwo argon atoms\r\nAr\t0\t0\t0\r\nAr\t1\t2\t-3\r\n\r\n\r\n",
           "\n 2 atoms\n7\n18 0 0 0 0.5 0.5\n\n18 +1. 2D0 -.3e1 # last\n# end\n",
           "2\nframe 1\nAr 0 0 0\nAr 1 2 -3\n2\nframe 2\nAr 0 0 0\nAr 5 5 5\n",
       }) {
    EXPECT_THAT(parse(text).positions.to_vector<double>(), ElementsAre(0, 0, 0, 1, 2, -3)) << text;
  }
}

TEST(Xyz, ErrorsGiveTheLineAndTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"Ar 0 0 0", "line 1: the number of atoms is \"Ar\""},
      {"0\n\n", "line 1: the number of atoms is \"0\""},
      {"2\n\nAr 0 0 0\nAr 1 1", "line 4: expected 4 columns"},
      {"2\n\nAr 0 0 0\nAr 1 one 1", "line 4: the y coordinate is \"one\""},
      {"1\n\nAr 0,5 0 0", "Use a point for decimals"},
      {"2\n\nAr 0 0 0\nAr 0 0 -0", "line 4: this atom is on top of the one on line 3"},
      {"3\n\nAr 0 0 0\n", "line 3: the file ends before atom 2, but line 1 gives a count of 3"},
      {"2\nAr 0 0 0\nAr 1 1 1", "is a comment: is that missing?"},
      {"1\n\nAr 0 0 0\nAr 1 1 1", "line 4: there is more after the last atom"},
  };
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { parse(bad.first); },
                ThrowsMessage<std::runtime_error>(HasSubstr(bad.second)));
  }
}

TEST(Xyz, ReadsBackWhatItWrites) {
  const Atoms atoms = icosahedron(1);
  std::ostringstream out;
  write_xyz(out, atoms, "comment");
  EXPECT_EQ(parse(out.str()).elements, atoms.elements);
  EXPECT_TRUE(allclose(parse(out.str()).positions, atoms.positions, 0, 1e-12));
}

}  // namespace
}  // namespace examples
