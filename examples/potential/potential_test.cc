#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "gmock/gmock.h"
#include "lamina/examples/potential/dynamics.h"
#include "lamina/examples/potential/training.h"
#include "lamina/examples/potential/xyz.h"
#include "lamina/io/io.h"
#include "test/support/support.h"

namespace examples {
namespace {

using lamina::Tensor;
using lamina::test::close;
using testing::HasSubstr;

const DataSet& small_data() {
  static const DataSet data(reference_data(80, 12, /*seed=*/1), 5);
  return data;
}

const Trained& trained() {
  static const Trained result = [] {
    std::ostringstream log;
    return train(small_data(), {.model = {.features = 12}, .steps = 300, .lr = 2e-2}, log);
  }();
  return result;
}

Prediction predict(const Potential& model, const Structure& structure) {
  const Sample sample = {structure, neighbours(structure, model.cutoff)};
  return model(make_batch({&sample}));
}

std::string error_of(const std::function<void()>& run) {
  try {
    run();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "nothing was thrown";
}

std::string bytes_of(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

TEST(Potential, LearnsUnseenStructuresWithOneCompilation) {
  EXPECT_LT(trained().force_error, 0.2 * trained().state.model.force_scale.item<double>());
  EXPECT_LT(trained().energy_error, 0.03);
  EXPECT_EQ(trained().compilations, 1);
}

TEST(Potential, ForcesAndTheLossGradientMatchFiniteDifferences) {
  const Potential model = initial_state(small_data(), {.model = {.features = 4}}).model;
  const Batch batch = make_batch(samples_at(small_data().training, 0, {.batch_size = 2}));
  const auto slope = [](const Tensor& element, const std::function<Tensor()>& f) {
    const Tensor start = element.clone();
    element.copy_(start + 1e-5);
    const Tensor above = f();
    element.copy_(start - 1e-5);
    const Tensor below = f();
    element.copy_(start);
    return (above - below) / 2e-5;
  };
  EXPECT_TRUE(close(
      1e3 * std::get<1>(model(batch))[3][1],
      -1e3 * slope(batch.positions[3][1], [&] { return sum(std::get<0>(model(batch))); }), 1e-6));
  const std::vector<Tensor> weights = lamina::tree_leaves(model.rounds);
  const std::vector<Tensor> slopes =
      lamina::tree_leaves(std::get<1>(errors_and_gradient(model, batch)).rounds);
  for (size_t i = 0; i < weights.size(); ++i) {
    const lamina::SymInt k = weights[i].numel() / 2;
    EXPECT_TRUE(close(slopes[i].flatten()[k],
                      slope(weights[i].flatten()[k], [&] { return errors_of(model, batch).loss; }),
                      1e-7));
  }
}

TEST(Potential, TwoSkewedCellsHaveTwiceTheEnergyOfOne) {
  const Structure one = {.elements = {29, 47},
                         .positions = {{0.1, 0, 0}, {1.9, 1.7, 33}},
                         .cell = {{{3.6, 0, 0}, {2.5, 3.7, 0}, {0.4, 0.3, 3.1}}},
                         .periodic = {true, true, true}};
  Structure two = one;
  two.cell[0][0] *= 2;
  two.elements.insert(two.elements.end(), {47, 29});
  two.positions.insert(two.positions.end(), {{5.5, 1.7, 33}, {3.7, 0, 0}});
  const auto [energy, forces] = predict(trained().state.model, one);
  const auto [doubled, both] = predict(trained().state.model, two);
  EXPECT_TRUE(close(doubled, 2 * energy));
  EXPECT_TRUE(close(both, lamina::cat({forces, forces.flip(0)})));
}

TEST(Neighbours, CountTheShellsOfACrystalAndOfASheet) {
  Structure crystal = {.elements = {29},
                       .positions = {{7, 7, 7}},
                       .cell = {{{0, 1, 1}, {1, 0, 1}, {1, 1, 0}}},
                       .periodic = {true, true, true}};
  EXPECT_EQ(neighbours(crystal, 1.5).size(), 12 / 2);
  EXPECT_EQ(neighbours(crystal, 2.5).size(), (12 + 6 + 24) / 2);
  crystal.periodic[1] = false;
  crystal.cell[1] = {};
  EXPECT_EQ(neighbours(crystal, 1.5).size(), 6 / 2);
  crystal.periodic[1] = true;
  EXPECT_THAT(error_of([&] { neighbours(crystal, 1.5); }), HasSubstr("flat"));
}

TEST(Dynamics, ConservesEnergyWithAnErrorOfSecondOrder) {
  const ForceField field = learnt_field(trained().state.model);
  const Structure start = std::ranges::max(small_data().held_out, {}, [](const Sample& sample) {
                            return sample.structure.elements.size();
                          }).structure;
  std::vector<double> kinetic;
  std::set<size_t> pair_counts;
  const double coarse = simulate(field, start, {.steps = 250, .dt = 2}, [&](const Moment& now) {
    kinetic.push_back(now.kinetic);
    pair_counts.insert(neighbours(now.structure, field.cutoff).size());
  });
  const double fine = simulate(field, start, {.steps = 500, .dt = 1});
  EXPECT_GT(pair_counts.size(), 1) << "no pair crossed the cutoff";
  EXPECT_LT(fine, 1e-3 * (std::ranges::max(kinetic) - std::ranges::min(kinetic)));
  EXPECT_NEAR(coarse / fine, 4, 0.1);
}

TEST(Checkpoint, ANewProcessResumesToTheSameBits) {
  const std::string straight = testing::TempDir() + "/straight.safetensors";
  const std::string resumed = testing::TempDir() + "/resumed.safetensors";
  const auto run = [](const std::string& path, const std::string& more) {
    return std::system(("examples/potential/potential --structures=24 --features=6 --rounds=1 "
                        "--steps=12 --batch_size=4 --md_steps=0 '--checkpoint=" +
                        path + "' " + more)
                           .c_str());
  };
  std::filesystem::remove(straight);
  std::filesystem::remove(resumed);
  ASSERT_EQ(run(straight, ""), 0);
  ASSERT_EQ(run(resumed, "--stop_at=7"), 0);
  const std::string halfway = bytes_of(resumed);
  EXPECT_EQ(lamina::io::load_safetensors(resumed).at("optimizer.step_count").item<int64_t>(), 7);
  EXPECT_NE(run(resumed, "--lr=0.5"), 0);
  EXPECT_NE(run(resumed, "--structures=25"), 0);
  EXPECT_TRUE(bytes_of(resumed) == halfway);
  ASSERT_EQ(run(resumed, ""), 0);
  EXPECT_TRUE(bytes_of(resumed) == bytes_of(straight));
}

TEST(Xyz, ReadsColumnsInAnyOrderAndItsOwnOutput) {
  const std::vector<Structure> frames = read_frames(
      {"a.xyz",
       "\xEF\xBB\xBF"
       "2\r\nnote=\"energy=7 \\\"hot\\\"\" free_energy=1 Energy = -2.5 pbc=[T, F, T] "
       "Lattice=\"4 0 0 0 5 0 1 0 6\" Properties=forces:R:3:tag:I:1:species:S:1:pos:R:3\r\n"
       "0.1 0.2 0.3\t9 CU 1 2 3\r\n0 0 -1D-1 9 47 0 0 0\r\n\r\n"
       "1\n-0.25\nH 0 0 0 1 2 3"});
  std::ostringstream written;
  for (const Structure& frame : frames) write_frame(written, frame);
  for (const std::vector<Structure>& read : {frames, read_frames({"b.xyz", written.str()})}) {
    ASSERT_EQ(read.size(), 2);
    EXPECT_EQ(read[0].elements, (std::vector<int64_t>{29, 47}));
    EXPECT_EQ(read[0].energy, -2.5);
    EXPECT_EQ(read[0].positions[0], (Vector{1, 2, 3}));
    EXPECT_EQ(read[0].forces, (std::vector<Vector>{{0.1, 0.2, 0.3}, {0, 0, -0.1}}));
    EXPECT_EQ(read[0].cell[2], (Vector{1, 0, 6}));
    EXPECT_EQ(read[0].periodic, (std::array{true, false, true}));
    EXPECT_EQ(read[1].energy, -0.25);
    EXPECT_EQ(read[1].forces[0], (Vector{1, 2, 3}));
  }
}

TEST(Xyz, NamesTheLineAndTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"2\nenergy=1\nH 0 0 0 0 0 0\n", "line 3: the file ends before atom 2"},
      {"1\nmade by hand\nH 0 0 0 0 0 0\n", "line 2: the line after the count has no energy"},
      {"1\nenergy=1,5\nH 0 0 0 0 0 0\n", "line 2: the energy is \"1,5\""},
      {"1\nenergy=1\nH 0 0 0\n", "line 3: expected 7 columns"},
      {"1\nenergy=1\nXx 0 0 0 0 0 0\n", "\"Xx\" is no element"},
      {"1\nenergy=1 Properties=species:S:1:pos:R:3\nH 0 0 0\n", "forces"},
      {"1\nenergy=1 pbc=\"T T T\"\nH 0 0 0 0 0 0\n", "no Lattice"},
      {"2\nenergy=1\nH 0 0 0 0 0 0\nH 0 0 0 0 0 0\n", "frame 1, atoms 1 and 2 are in the same"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(error_of([&] {
                  DataSet(read_frames({"a.xyz", entry.first}), 5);
                }),
                HasSubstr(entry.second));
  }
}

}  // namespace
}  // namespace examples
