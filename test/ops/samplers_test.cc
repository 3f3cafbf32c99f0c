#include <cmath>

#include "test/support/support.h"

namespace lamina::test {
namespace {

using In = const Tensor&;
constexpr DType kF64 = DType::kFloat64;
constexpr int64_t kDraws = 40000;

class Samplers : public testing::Test {
 protected:
  void SetUp() override { manual_seed(7); }
};

Tensor many(double value) { return full({kDraws}, value, kF64); }

// The Kolmogorov-Smirnov test, which a right sampler fails once in 10^4.
void expect_uniform(In levels) {
  const Tensor expected = (arange(kDraws, kF64) + 0.5) / kDraws;
  EXPECT_LT(amax(abs(std::get<0>(sort(levels)) - expected)).item<double>(),
            2.23 / std::sqrt(kDraws));
}

// Pearson's test at that level, on the classes that are expected often enough.
void expect_frequencies(In draws, In probabilities) {
  const SymInt classes = probabilities.size(0);
  const Tensor counts = bincount(draws.to(DType::kInt64), {}, classes);
  ASSERT_EQ(counts.size(0), classes);
  EXPECT_TRUE(all((counts == 0) | (probabilities > 0)));
  const Tensor expected = probabilities * kDraws;
  const Tensor terms = masked_select(square(counts - expected) / expected, expected > 5);
  EXPECT_GT(igammac(static_cast<double>(terms.size(0)) / 2, sum(terms) / 2).item<double>(), 1e-4);
}

TEST_F(Samplers, ContinuousDrawsFitTheirDistributions) {
  expect_uniform(-expm1(-3 * rand_exponential(many(3))));
  for (const double a : {0.05, 0.9, 1.0, 4.0, 1e6}) expect_uniform(igamma(a, rand_gamma(many(a))));
  for (const auto& [a, b] : {std::pair(0.3, 0.5), {2.0, 5.0}, {400.0, 0.7}})
    expect_uniform(betainc(a, b, rand_beta(many(a), f64(b))));
  // Both gamma draws would underflow here.
  EXPECT_NEAR(mean(rand_beta(many(1e-4), many(3e-4))).item<double>(), 0.25, 0.01);
}

TEST_F(Samplers, PoissonDrawsFitTheirDistribution) {
  for (const double rate : {0.02, 1.0, 9.0, 30.0, 5000.0}) {
    const Tensor k = arange(2 * rate + 30, kF64);
    expect_frequencies(poisson(many(rate)), exp(k * std::log(rate) - rate - lgamma(k + 1)));
  }
  EXPECT_TRUE(close(poisson(zeros({50})), zeros({50})));
  const Tensor huge = (poisson(many(1e12)) - 1e12) / 1e6;
  expect_uniform(ndtr(huge));
}

TEST_F(Samplers, CategoricalDrawsFitTheirWeights) {
  const Tensor p = f64({0, 0.5, 0.125, 0, 0.375, 0});
  expect_frequencies(rand_categorical(log(p).expand({kDraws, 6}) + 700), p);
  expect_frequencies(multinomial(p * 1e300, kDraws, /*replacement=*/true), p);
  const Tensor pairs = multinomial(p.expand({kDraws, 6}), 2);
  EXPECT_TRUE(all(pairs.select(1, 0) != pairs.select(1, 1)));
  expect_frequencies(pairs.select(1, 0), p);
  expect_frequencies(pairs.select(1, 1), p * (sum(p / (1 - p)) - p / (1 - p)));
}

TEST_F(Samplers, ADrawsDerivativeIsThatOfItsQuantile) {
  const Tensor a = repeat_interleave(f64({0.1, 0.8, 3, 50}), 30);
  const auto [x, slope] = jvp([](In v) { return rand_gamma(v); }, a, ones_like(a));
  const Tensor drift = std::get<1>(jvp([](In p, In q) { return igamma(p, q); }, std::tuple(a, x),
                                       std::tuple(ones_like(a), slope)));
  EXPECT_TRUE(close(drift, zeros_like(a), 1e-12));
  // The mean of the beta distribution is a / (a + b).
  const auto average = [](In v) { return mean(rand_beta(v[0].expand({kDraws}), v[1])); };
  EXPECT_TRUE(close(grad(average)(f64({2, 3})), f64({0.12, -0.08}), 2e-3));
}

TEST_F(Samplers, GiveTheSameDrawsCompiledAndDifferUnderVmap) {
  const auto f = [](In v) { return stack({rand_exponential(v), rand_gamma(v), poisson(v)}); };
  const Tensor at = linspace(0.5, 20, 37, kF64);
  const Tensor expected = f(at);
  manual_seed(7);
  EXPECT_TRUE(close(compile(f, {.fullgraph = true})(at), expected));
  const Tensor mapped = vmap(f, {.randomness = Randomness::kDifferent})(ones({2, 5}));
  EXPECT_TRUE(all(mapped[0][1] != mapped[1][1]));
}

TEST_F(Samplers, RefuseBadParametersAndDrawNothing) {
  EXPECT_TRUE(throws(
      [] {
        rand_gamma(f64({1, 0}));
      },
      "rand_gamma: a concentration is not positive"));
  EXPECT_TRUE(throws([] { rand_beta(f64(1), f64(NAN)); }, "rand_beta: a parameter"));
  EXPECT_TRUE(throws([] { poisson(f64(-1)); }, "poisson: a rate is negative"));
  EXPECT_TRUE(throws([] { rand_categorical(f64({-INFINITY})); }, "not finite"));
  EXPECT_TRUE(throws([] { multinomial(f64({1, 0, 0}), 2); }, "too few positive weights"));
  EXPECT_EQ(default_generator().get_state().draws, 0U);
}

}  // namespace
}  // namespace lamina::test
