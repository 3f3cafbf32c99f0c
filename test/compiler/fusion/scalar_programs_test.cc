// Long programs of small ops, which become one kernel, against eager calls.
#include <random>

#include "gmock/gmock.h"
#include "lamina/backends/cpu/loops/instruction_set.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

namespace cpu = internal::cpu;
using testing::HasSubstr;
using X = const Tensor&;

// A tree of links, each of which depends on its ancestors' joints alone.
Tensor linkage(X angles, X lengths) {
  std::vector<Tensor> frames = {eye(3, angles.options())};
  std::vector<Tensor> places = {zeros({3}, angles.options())};
  std::vector<Tensor> heights;
  for (int64_t i = 0; i < angles.size(0); ++i) {
    const Tensor c = cos(angles[i]), s = sin(angles[i]), zero = zeros_like(c);
    const Tensor turn = stack({zero, zero, zero + 1, c, -s, zero, s, c, zero}).view({3, 3});
    const size_t parent = i % 5 == 0 ? 0 : i;
    frames.push_back(mm(frames[parent], turn));
    const Tensor reach = frames.back().select(1, 0) * lengths[i % lengths.size(0)];
    places.push_back(places[parent] + reach + 0.1 * cross(reach, places[parent]));
    heights.push_back(places.back()[2] / (2 + dot(reach, reach)));
  }
  return stack(heights);
}

// Every op of the assembly, on values that outnumber the registers.
Tensor tangle(X x, int steps, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Tensor> pool = x.unbind();
  for (int step = 0; step < steps; ++step) {
    const Tensor a = pool[random() % pool.size()], b = pool[random() % pool.size()];
    Tensor& c = pool[random() % pool.size()];
    switch (random() % 6) {
      case 0:
        c = 0.5 * c - 0.4 * a * b + 0.1;
        break;
      case 1:
        c = (c + a) / (2 + b * b);
        break;
      case 2:
        c = where((a < b) | (c == a), -c, b);
        break;
      case 3:
        c = sqrt(abs(a * c) + 0.25) - 0.5;
        break;
      case 4:
        c = where((a <= c) & (a != b), c, 0.3 - a);
        break;
      default:
        c = (c - a + b) * 0.3;
    }
  }
  return stack(pool);
}

class ScalarPrograms : public testing::TestWithParam<cpu::InstructionSet> {
 protected:
  void SetUp() override { cpu::use_instruction_set(GetParam()); }
  void TearDown() override { cpu::use_instruction_set(before_); }

 private:
  cpu::InstructionSet before_ = cpu::instruction_set();
};

INSTANTIATE_TEST_SUITE_P(On, ScalarPrograms,
                         testing::Values(cpu::InstructionSet::kBaseline, cpu::InstructionSet::kAvx2,
                                         cpu::InstructionSet::kAvx512),
                         [](const auto& test) { return cpu::name_of(test.param); });

template <class F>
void expect_one_kernel(F f, X a, X b) {
  const auto fast = compile(f, {.fullgraph = true});
  const internal::TensorList actual = internal::leaves_of(fast(a, b));
  const internal::TensorList expected = internal::leaves_of(f(a, b));
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(close(actual[i], expected[i])) << a.type() << ", result " << i;
  EXPECT_THAT(fast.explain(), HasSubstr(" 1 fused kernel,")) << a.type();
}

TEST_P(ScalarPrograms, GiveJacobiansOfAnyWidthInOneKernel) {
  expect_one_kernel(jacfwd<0, 1>(linkage), wave({13}, 1), wave({1}, 2));
  expect_one_kernel(jacfwd<0, 1>(linkage), wave({21}, 1, DType::kFloat32),
                    wave({7}, 2, DType::kFloat32));
  // This basis is too large to be a constant.
  expect_one_kernel(jacfwd<0, 1>(linkage), wave({70}, 1), wave({3}, 2));
  expect_one_kernel(jacrev(linkage), wave({19}, 1), wave({3}, 2));
}

TEST_P(ScalarPrograms, RunVectorsAcrossABatch) {
  // The batch is as long as the Jacobian is wide.
  expect_one_kernel(vmap(jacfwd<0, 1>(linkage)), wave({19, 15}, 1), wave({19, 4}, 2));
  expect_one_kernel(vmap(jacfwd<0, 1>(linkage), {.in_dims = {1, std::nullopt}}), wave({15, 11}, 1),
                    wave({4}, 2));
}

TEST_P(ScalarPrograms, ServeEveryBatchSizeWithOneGraph) {
  const auto f = vmap(jacfwd(linkage));
  const auto fast = compile(f, {.fullgraph = true});
  for (const int64_t batch : {5, 9, 2, 33}) {
    const Tensor angles = wave({batch, 14}, 1), lengths = wave({batch, 3}, 2);
    EXPECT_TRUE(close(fast(angles, lengths), f(angles, lengths))) << batch;
  }
  EXPECT_EQ(fast.stats().compilations, 2);
}

TEST_P(ScalarPrograms, KeepStructuralZerosBesideNanAndInfinity) {
  const auto f = jacfwd(linkage);
  const auto fast = compile(f, {.fullgraph = true});
  for (const double odd : {double{NAN}, HUGE_VAL, 1e300, 0.0}) {
    const Tensor angles = wave({15}, 1), lengths = wave({4}, 2);
    angles[7] = odd;
    const Tensor slopes = fast(angles, lengths);
    EXPECT_TRUE(close(slopes, f(angles, lengths))) << odd;
    EXPECT_EQ(slopes[8][2].item<double>(), 0) << odd;
  }
}

TEST_P(ScalarPrograms, GiveTheBitsOfEagerArithmetic) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    const DType dtype = seed % 2 == 0 ? DType::kFloat64 : DType::kFloat32;
    const auto f = [=](X x) { return tangle(x, 1500, seed); };
    const Tensor x = seed < 2 ? wave({48}, seed, dtype) : wave({21, 48}, seed, dtype);
    const Function whole = seed < 2 ? Function(f) : Function(vmap(f));
    EXPECT_TRUE(close(compile(whole, {.fullgraph = true})(x), whole(x), 0)) << seed;
  }
}

TEST_P(ScalarPrograms, DifferentiateSelectionsAndQuotients) {
  const auto f = jacfwd([](X x) { return tangle(x, 300, 7); });
  EXPECT_TRUE(close(compile(f, {.fullgraph = true})(wave({23}, 1)), f(wave({23}, 1))));
}

TEST_P(ScalarPrograms, FeedOtherKernelsAndRunInLoops) {
  const auto f = [](X angles, X lengths) {
    const auto step = [&](X x, X scale) {
      const Tensor slopes = jacfwd(linkage)(x, lengths * scale);
      const Tensor normal = mm(slopes.t(), slopes) + eye(x.size(0), x.options());
      return std::tuple(x - solve(normal, sum(slopes, 0)), slopes[3]);
    };
    return std::get<1>(scan(step, angles, lengths));
  };
  const Tensor angles = wave({17}, 1), lengths = wave({3}, 2);
  EXPECT_TRUE(close(compile(f, {.fullgraph = true})(angles, lengths), f(angles, lengths)));
}

}  // namespace
}  // namespace lamina::test
