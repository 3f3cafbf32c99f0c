#include "test/solvers/checks.h"

namespace lamina::test {
namespace {

Tensor rosenbrock_terms(X x) {
  const Tensor head = x.slice(0, 0, -1);
  return cat({10 * (x.slice(0, 1) - head * head), 1 - head});
}

TEST(LeastSquares, HasTheDerivativesOfTheClosedForm) {
  // The residuals do not vanish, so JᵀJ alone would give wrong derivatives.
  const auto nearest_on_circle = [](X p) {
    const auto residuals = [&](X angle) { return stack({cos(angle), sin(angle)}) - p; };
    return least_squares(residuals, f64(0.5)).value;
  };
  expect_closed_form(
      nearest_on_circle, [](X p) { return atan2(p[1], p[0]); }, f64({0.8, 0.9}));
}

TEST(LeastSquares, EveryLossIsMinimisedAndDifferentiated) {
  const Tensor y = f64({0.1, -0.3, 0.2, 0.4, 9});
  const std::pair<Loss, Function> costs[] = {
      {Loss::kSquared, [](X s) { return s; }},
      {Loss::kHuber, [](X s) { return where(s <= 1, s, 2 * sqrt(s) - 1); }},
      {Loss::kSoftL1, [](X s) { return 2 * (sqrt(1 + s) - 1); }},
      {Loss::kCauchy, [](X s) { return log1p(s); }}};
  for (const auto& entry : costs) {
    const auto fit = [&](X data) {
      return least_squares([&](X b) { return b - data; }, f64(0.1),
                           {.rtol = 1e-14, .loss = entry.first, .loss_scale = 2});
    };
    const auto cost = [&](X b) { return 4 * sum(entry.second(square(b - y) / 4)); };
    const auto found = fit(y);
    EXPECT_TRUE(close(found.residual, cost(found.value)));
    EXPECT_TRUE(close(grad(cost)(found.value), f64(0)));
    EXPECT_TRUE(
        derivatives_agree([&](const Tensors& in) { return Tensors{fit(in[0]).value}; }, {y}));
  }
}

TEST(LeastSquares, ALossByRowsGivesTheGeometricMedian) {
  const Tensor corners = f64({{0, 0}, {1, 0}, {1, 1}, {0, 50}});
  const auto found = least_squares([&](X p) { return p - corners; }, f64({3, 3}),
                                   {.loss = Loss::kHuber, .loss_scale = 1e-3, .by_rows = true});
  // It is where the diagonals cross.
  EXPECT_TRUE(close(found.value, f64({50.0 / 51, 50.0 / 51}), 1e-6));
}

TEST(LeastSquares, ALargeProblemIsSparseByItself) {
  const int64_t n = 5000;
  const Tensor from = arange(3 * n) % n;
  const Tensor to = (from + 1 + floor_divide(arange(3 * n), n)) % n;
  const Tensor truth = wave({n}, 1);
  const auto fitted = [&](X shift) {
    const Tensor gaps = sinh(truth[from] - truth[to]);
    const auto residuals = [&](X x) {
      return std::tuple(sinh(x[from] - x[to]) - gaps, x[0] - truth[0] - shift);
    };
    return least_squares(residuals, zeros_like(truth)).value;
  };
  const auto [value, slope] = jvp(fitted, f64(0.5), f64(1));
  EXPECT_TRUE(close(value, truth + 0.5, 1e-8));
  EXPECT_TRUE(close(slope, ones_like(truth), 1e-8));
}

TEST(LeastSquares, ConvergesInAValleyInFloat32AndWithAFreeUnknown) {
  EXPECT_TRUE(close(least_squares(rosenbrock_terms, f64({-1.2, 1})).value, f64({1, 1})));
  EXPECT_TRUE(close(least_squares(rosenbrock_terms, tensor({-1.2F, 1.0F})).value,
                    tensor({1.0F, 1.0F}), 1e-4));
  EXPECT_TRUE(close(sum(least_squares(
                            [](X x) {
                              return sum(x) - f64({1, 3});
                            },
                            f64({5, 0}))
                            .value),
                    f64(2)));
  EXPECT_TRUE(close(least_squares([](X x) { return x - f64({1, -1}); }, f64(5)).value, f64(0)));
}

TEST(LeastSquares, SaysWhyItFails) {
  EXPECT_TRUE(throws(
      [] {
        least_squares(rosenbrock_terms, f64({-1.2, 1}), {.max_steps = 0});
      },
      "the cost is 24.2, and still falling"));
  EXPECT_TRUE(throws([] { least_squares([](X x) { return log(x); }, f64(-1)); }, "not finite"));
  EXPECT_TRUE(throws([] { least_squares([](X x) { return where(x > 0.3, x + 1, 5); }, f64(1)); },
                     "no step lowers the cost, which is 1.69"));
  EXPECT_TRUE(throws(
      [] {
        least_squares(rosenbrock_terms, f64({0, 0}), {.damping = 0});
      },
      "must be positive"));
}

TEST(Minimize, HasTheDerivativesOfTheClosedForm) {
  const auto solved = [](X a) {
    return minimize([&](X x) { return sum(exp(x) - a * x); }, zeros_like(a), {.gtol = 1e-12}).value;
  };
  expect_closed_form(
      solved, [](X a) { return log(a); }, f64({2, 0.3, 7}));
}

TEST(Minimize, FollowsAValley) {
  const auto f = [](X x) { return sum(square(rosenbrock_terms(x))); };
  const auto found =
      compile([&](X start) { return minimize(f, start); })(zeros({50}, DType::kFloat64));
  EXPECT_TRUE(close(found.value, ones({50}, DType::kFloat64), 1e-7));
  EXPECT_LT(number_of(found.steps), 500);
  EXPECT_TRUE(close(minimize([](X x) { return sum(x - log(x)); }, tensor({30.0F, 0.01F})).value,
                    ones({2}), 1e-3));
}

TEST(Minimize, ASmallScaleIsNotTakenForAMinimum) {
  const auto f = [](X x) { return 1e-12 * sum(square(rosenbrock_terms(x))); };
  const Tensor found = minimize(f, f64({-1.2, 1})).value;
  EXPECT_TRUE(close(found, f64({1, 1}), 1e-4));
  const auto again =
      minimize([](X x) { return sum(cosh(x - 0.1) + x * x); },
               minimize([](X x) { return sum(cosh(x - 0.1) + x * x); }, f64({2, 3})).value);
  EXPECT_LE(number_of(again.steps), 2);
}

TEST(Minimize, SaysWhyItFails) {
  EXPECT_TRUE(throws([] { minimize([](X x) { return 3 * x; }, f64(0), {.max_steps = 5}); },
                     "the gradient is still 3 "));
  EXPECT_TRUE(throws([] { minimize([](X x) { return log(x); }, f64(-1)); },
                     "not finite at the starting point"));
  EXPECT_TRUE(throws([] { minimize([](X x) { return x; }, f64({1, 2})); }, "one 0-dim"));
  const auto status = [](X a) {
    return minimize([&](X x) { return a * x * x + x; }, zeros_like(a),
                    {.max_steps = 9, .throws = false})
        .status;
  };
  EXPECT_TRUE(close(vmap(status)(f64({1, 0})),
                    tensor({SolverStatus::kConverged, SolverStatus::kTooManySteps})));
}

}  // namespace
}  // namespace lamina::test
