#include "lamina/examples/potential/training.h"

#include "lamina/distributed/distributed.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

using examples::Batch;
using examples::TrainState;

// Their sizes differ, so the ranks' tensors do.
std::vector<examples::Structure> clusters() {
  std::vector<examples::Structure> all(8);
  for (size_t s = 0; s < all.size(); ++s) {
    const std::vector<double> noise = wave({40}, static_cast<double>(s)).to_vector<double>();
    for (size_t a = 0; a < 3 + s % 4; ++a) {
      all[s].elements.push_back(a % 2 == 0 ? 29 : 47);
      const examples::Vector shift = {noise[3 * a], noise[3 * a + 1], noise[3 * a + 2]};
      all[s].positions.push_back(
          {2.5 * static_cast<double>(a) + 0.2 * shift[0], shift[1], shift[2]});
      all[s].forces.push_back(shift);
    }
    all[s].energy = noise.back();
  }
  return all;
}

TEST(DataParallel, TrainsThePotentialAsOneProcessDoes) {
  const distributed::Group group = distributed::Group::world({.timeout_seconds = 120});
  const examples::TrainOptions options = {
      .model = {.features = 4, .rounds = 1}, .steps = 6, .batch_size = 4};
  const examples::DataSet data(clusters(), options.model.cutoff);
  const auto schedule = schedule_for(options);
  const TrainState alone = initial_state(data, options);
  const TrainState shared = initial_state(data, options);
  const auto step = compile(
      [&](const TrainState& state, const Batch& batch) {
        return train_step(state, batch, schedule,
                          [&](const Tensor& x) { return all_reduce(x, group); });
      },
      {.fullgraph = true});

  const Tensor before = tree_leaves(alone)[0].clone();
  for (int64_t done = 0; done < options.steps; ++done) {
    const auto samples = samples_at(data.training, done, options);
    const int64_t share = options.batch_size / group.size();
    const auto first = samples.begin() + share * group.rank();
    EXPECT_TRUE(close(step(shared, examples::make_batch({first, first + share})).loss,
                      train_step(alone, make_batch(samples), schedule).loss, 1e-11));
  }
  const Tensors expected = tree_leaves(alone);
  const Tensors actual = tree_leaves(shared);
  EXPECT_FALSE(close(expected[0], before, 1e-4));
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i], 1e-10));
}

}  // namespace
}  // namespace lamina::test
