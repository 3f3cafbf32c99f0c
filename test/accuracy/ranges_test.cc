// Results that are in range, from intermediates that would not be, and limits at infinity.
#include "lamina/nn/nn.h"
#include "test/accuracy/routes.h"

namespace lamina::test {
namespace {

TEST(Ranges, AnEntropyHasAGradientWhereAProbabilityIsSubnormal) {
  const Function entropy = [](X x) {
    const Tensor p = softmax(x, 0);
    return -sum(xlogy(p, p));
  };
  for (const double logit : {-89.0, -95.0, -103.0, -200.0}) {
    EXPECT_TRUE(has_slope(entropy, tensor({0.0, logit}), {0, 0}, {0, 1e-30})) << logit;
  }
}

TEST(Ranges, ASlopeMeetsItsTangentBeforeItOverflows) {
  const double tiny = 0x1p-140;
  const Function of_tiny[] = {[&](X x) { return log(x * tiny); },
                              [&](X x) { return x * tiny / tiny - 1; }};
  for (const Function& f : of_tiny) {
    EXPECT_TRUE(all_give({{"forward", forward(f)}}, tensor(1.0), {1}, {}));
  }
  EXPECT_TRUE(has_slope([](X x) { return atan(x * 1e25) * 1e25; }, tensor(1.0), {1}));
  EXPECT_TRUE(has_slope([](X v) { return hypot(v[0], v[1]); },
                        tensor({0x3p-19, 0x4p-19}, DType::kFloat16), {0.6, 0.8}, {2e-3}));
}

TEST(Ranges, EqualElementsHaveNoDeviation) {
  for (const double value : {4321.7, 1e-30, 3e38}) {
    const Tensor row = full({768}, value, DType::kFloat32);
    EXPECT_TRUE(has_value([](X x) { return amax(abs(layer_norm(x, {768}))); }, row, {0}));
    EXPECT_TRUE(has_value(
        [](X x) {
          return amax(abs(batch_norm(x.view({-1, 2}), {}, {}, {}, {}, {.training = true})));
        },
        row, {0}));
    EXPECT_TRUE(has_value([](X x) { return stack({var(x), stddev(x)}); }, row, {0, 0}));
  }
}

TEST(Ranges, NormsAndMomentsScaleWithTheirInput) {
  const double r = 1 / std::sqrt(24.0);
  for (const double scale : {1e-38, 1e-25, 1e16, 1e25, 5e37}) {
    SCOPED_TRACE(scale);
    const Tensor x = tensor({1.0, 2.0, 3.0}) * scale;
    EXPECT_TRUE(has_value(
        [](X v) {
          return stack({stddev(v), mean(v), matrix_norm(v.view({1, 3})), vector_norm(v, 50),
                        vector_norm(v, -50)});
        },
        x, {scale, 2 * scale, std::sqrt(14.0) * scale, 3 * scale, scale}));
    EXPECT_TRUE(has_slope([](X v) { return stddev(v); }, x, {-0.5, 0, 0.5}, {1e-5, 1e-6}));
    if (scale < 1) continue;
    EXPECT_TRUE(has_slope([&](X v) { return layer_norm(v * scale, {3})[2]; },
                          tensor({1.0, 2.0, 3.0}), {r, -2 * r, r}, {1e-4}));
  }
}

TEST(Ranges, ThePseudoinverseHasADerivativeAtAnyScale) {
  for (const double scale : {1e-25, 1e25}) {
    // That of a column v is vᵀ / |v|².
    const Function f = [&](X v) { return pinv(v * scale)[0][0] * scale; };
    EXPECT_TRUE(has_slope(f, tensor({{1.0}, {2.0}}), {3.0 / 25, -4.0 / 25}));
  }
}

TEST(Ranges, AnInfiniteLogitTakesAllTheWeight) {
  const Tensor logits = tensor({1.0, kInf, -kInf});
  EXPECT_TRUE(has_value([](X x) { return softmax(x, 0); }, logits, {0, 1, 0}));
  EXPECT_TRUE(has_slope([](X x) { return logsumexp(x); }, logits, {0, 1, 0}));
  EXPECT_TRUE(has_value([](X x) { return cross_entropy(x, tensor(1)); }, logits, {0}));
  EXPECT_TRUE(has_slope(
      [](X x) {
        return cross_entropy(x, tensor({0.5, 0.5, 0.0}));
      },
      tensor({1.0, 1.0, -kInf}), {0, 0, 0}));
  EXPECT_TRUE(has_value(
      [](X x) {
        return cross_entropy(x, tensor({0.5, 0.5, 0.0}));
      },
      tensor({1.0, 1.0, -kInf}), {std::log(2.0)}));
  const auto binary = [](X x) {
    return binary_cross_entropy_with_logits(x, tensor({0.0, 1.0, 1.0}), {.reduction = "none"});
  };
  EXPECT_TRUE(has_value(binary, tensor({-kInf, kInf, -kInf}), {0, 0, kInf}));
  EXPECT_TRUE(
      has_slope([&](X x) { return sum(binary(x)); }, tensor({-kInf, kInf, -kInf}), {0, 0, -1}));
}

TEST(Ranges, SaturatingFunctionsHaveTheirLimitsAtInfinity) {
  const double quarter = std::acos(0.0);
  // The values and the slopes at -inf and inf.
  const std::tuple<Function, Numbers, double, double> cases[] = {
      {[](X x) { return sigmoid(x); }, {0, 1}, 0, 0},
      {[](X x) { return tanh(x); }, {-1, 1}, 0, 0},
      {[](X x) { return erf(x); }, {-1, 1}, 0, 0},
      {[](X x) { return erfc(x); }, {2, 0}, 0, 0},
      {[](X x) { return atan(x); }, {-quarter, quarter}, 0, 0},
      {[](X x) { return asinh(x); }, {-kInf, kInf}, 0, 0},
      {[](X x) { return 1 / x; }, {0, 0}, 0, 0},
      {[](X x) { return gelu(x); }, {0, kInf}, 0, 1},
      {[](X x) { return gelu(x, "tanh"); }, {0, kInf}, 0, 1},
      {[](X x) { return elu(x); }, {-1, kInf}, 0, 1},
      {[](X x) { return softplus(x); }, {0, kInf}, 0, 1},
  };
  for (const DType dtype : {DType::kFloat16, DType::kFloat32, DType::kFloat64}) {
    const Tensor x = tensor({-kInf, kInf}, dtype);
    for (const auto& [f, values, low, high] : cases) {
      SCOPED_TRACE(make_fx(f)(x).graph());
      EXPECT_TRUE(has_value(f, x, values, {1e-3}));
      EXPECT_TRUE(has_slope(f, x, {low, 0, 0, high}));
    }
  }
}

TEST(Ranges, ClippingTakesAnyFiniteGradient) {
  const std::vector<Tensor> gradient = {tensor({3e25, 0.0}), tensor({4e25})};
  EXPECT_TRUE(near(optim::clip_norm_(gradient, 1.0), {5e25}));
  EXPECT_TRUE(near(cat(gradient), {0.6, 0, 0.8}));
}

TEST(Ranges, AdamDoesNotDependOnTheScaleOfTheGradient) {
  const auto descend = [](double scale, bool amsgrad, bool compiled) {
    Tensor w = zeros({3});
    const optim::Adam adam(w, {.lr = 0.1, .betas = {0.9, 0.5}, .eps = 0, .amsgrad = amsgrad});
    const auto step = [&](X slope) { adam.step(w, slope); };
    const auto fast = compile(step, {.fullgraph = true});
    for (int i = 0; i < 40; ++i) {
      const Tensor slope = wave({3}, i, DType::kFloat32) * (scale * std::pow(0.7, i % 20));
      compiled ? fast(slope) : step(slope);
    }
    return w;
  };
  for (const bool amsgrad : {false, true}) {
    const Numbers expected = descend(1, amsgrad, false).to_vector<double>();
    for (const double scale : {1e-30, 1e-17, 1e20, 1e36}) {
      for (const bool compiled : {false, true}) {
        EXPECT_TRUE(near(descend(scale, amsgrad, compiled), expected, {1e-4, 1e-5})) << scale;
      }
    }
  }
  Tensor w = zeros({2});
  optim::Adam(w, {.lr = 0.1}).step(w, tensor({1e30, -1.0}));
  EXPECT_TRUE(near(w, {-0.1, 0.1}));
}

TEST(Ranges, LBFGSTakesAGradientWhoseSquareOverflows) {
  Tensor w = tensor({3.0, -2.0});
  const auto loss = [](X v) { return 1e25 * sum(square(v - 1) * tensor({1.0, 4.0})); };
  optim::LBFGS(w, {.max_iter = 50}).step(w, [&] { return value_and_grad(loss)(w); });
  EXPECT_TRUE(near(w, {1, 1}, {1e-4}));
}

}  // namespace
}  // namespace lamina::test
