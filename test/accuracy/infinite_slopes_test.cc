// Where a zero meets an infinite slope: selection's zeros win, and arithmetic's give no wrong
// number.
#include <numbers>

#include "test/accuracy/routes.h"

namespace lamina::test {
namespace {

TEST(InfiniteSlopes, AComputedZeroOutsideGivesNoFiniteWrongNumber) {
  const std::tuple<Function, double, double> cases[] = {
      {[](X x) { return cos(sqrt(x)); }, 0, -0.5},
      {[](X x) { return sqrt(x) * sqrt(x); }, 0, 1},
      {[](X x) { return exp(sqrt(x)) - sqrt(x); }, 0, 0.5},
      {[](X x) { return square(sin(3 * pow(x, 0.5))); }, 0, 9},
      {[](X x) { return square(acos(x)); }, 1, -2},
      {[](X x) { return cosh(acosh(x)); }, 1, 1},
      {[](X x) { return exp(log(x)); }, 0, 1},
      {[](X x) { return 1 / (1 / x + 1); }, 0, 1},
      {[](X x) { return square(sum(sqrt(x.expand({2})))); }, 0, 4},
      {[](X x) {
         return cos(stack({sqrt(x), x})[0]);
       },
       0, -0.5},
      {[](X x) { return prod(sqrt(x.expand({2}))); }, 0, 1},
      {[](X x) { return where(x < 1, cos(sqrt(x)), x); }, 0, -0.5},
      {[](X x) {
         const Tensor roots = sqrt(x.expand({2}));
         return dot(roots, roots);
       },
       0, 2},
  };
  for (const auto& [f, x, slope] : cases) {
    EXPECT_TRUE(has_slope(f, f64(x), {slope}, kRightOrNaN)) << make_fx(f)(f64(x)).graph();
  }
}

TEST(InfiniteSlopes, ASecondDerivativeThroughARootIsRightOrNaN) {
  const Tensor origin = zeros({2}, DType::kFloat64);
  const Function lengths[] = {[](X w) { return sqrt(sum(w * w)); },
                              [](X w) { return vector_norm(w); },
                              [](X w) { return hypot(w[0], w[1]); }};
  for (const Function& length : lengths) {
    const Function f = [&](X w) { return cos(length(w)); };
    EXPECT_TRUE(has_slope(f, origin, {0, 0}));
    EXPECT_TRUE(has_curvature(f, origin, {-1, 0, 0, -1}, kRightOrNaN));
  }
}

TEST(InfiniteSlopes, TheSquareOfARootIsSmooth) {
  const Tensor origin = zeros({2}, DType::kFloat64);
  const Tensor width = f64(2.0);
  const std::pair<Function, double> cases[] = {
      {[](X w) { return square(vector_norm(w)); }, 2},
      {[](X w) { return square(sqrt(dot(w, w))); }, 2},
      {[](X w) { return sum(square(abs(w))); }, 2},
      {[](X w) { return pow(vector_norm(w), 4); }, 0},
      {[&](X w) { return exp(-square(vector_norm(w) / width)); }, -0.5},
      {[](X w) {
         const Tensor length = vector_norm(w);
         return 1.5 * length * length;
       },
       3},
  };
  for (const auto& [f, curvature] : cases) {
    EXPECT_TRUE(has_slope(f, origin, {0, 0}));
    EXPECT_TRUE(has_curvature(f, origin, {curvature, 0, 0, curvature}));
    EXPECT_TRUE(derivatives_agree([&f = f](const Tensors& x) { return Tensors{f(x[0])}; },
                                  {f64({0.3, -0.7})}));
  }
  EXPECT_TRUE(has_slope([](X x) { return square(sqrt(x)); }, f64(0.0), {1}));
  // Two roots whose radicands have one tangent are still two roots.
  EXPECT_TRUE(has_slope([](X x) { return sqrt(x) * sqrt(x + 5); }, f64(4.0), {13.0 / 12}));
}

TEST(InfiniteSlopes, AStationaryInnerFunctionWins) {
  const Function pair_energy = [](X points) {
    const Tensor distances = sqrt(sum(square(points.unsqueeze(0) - points.unsqueeze(1)), -1));
    return sum(exp(-distances));
  };
  EXPECT_TRUE(
      has_slope(pair_energy, f64({{0.0}, {1.0}}), {2 / std::numbers::e, -2 / std::numbers::e}));
  EXPECT_TRUE(has_slope([](X w) { return vector_norm(w); }, zeros({2}), {0, 0}));
  EXPECT_TRUE(has_slope([](X x) { return x * sqrt(x); }, f64(0.0), {0}));
  EXPECT_TRUE(has_slope([](X x) { return 1 / (1 + exp(-x)); }, f64(-800.0), {0}));
}

TEST(InfiniteSlopes, SelectionWins) {
  const Tensor x = f64({0.0, 4.0});
  const Tensor mask = f64({0.0, 1.0});
  const Function masked[] = {
      [](X v) { return sum(where(v > 0, cos(sqrt(v)), 0)); },
      [](X v) { return cos(sqrt(v))[1]; },
      [&](X v) { return sum(mask * cos(sqrt(v))); },
      [&](X v) { return dot(mask, cos(sqrt(v))); },
      [](X v) { return amin(cos(sqrt(v))); },
      [](X v) { return sum(cos(sqrt(v)).index_select(0, tensor({1}))); },
  };
  for (const Function& f : masked) EXPECT_TRUE(has_slope(f, x, {0, -std::sin(2.0) / 4}));
  EXPECT_TRUE(has_slope([](X v) { return exp(sqrt(v)); }, x, {kInf, 0, 0, std::exp(2.0) / 4}));
}

TEST(InfiniteSlopes, SelectionWinsAtHigherOrders) {
  std::vector<Function> derivatives = {[](X v) { return where(v > 0.5, sqrt(v) + log(v), v); }};
  for (int order = 1; order <= 4; ++order) {
    for (const Function& f : std::exchange(derivatives, {}))
      derivatives.insert(derivatives.end(), {forward(f), reverse(f)});
    for (const Function& f : derivatives) {
      for (const double x : {-1.0, 0.0}) EXPECT_TRUE(near(f(f64(x)), {order == 1 ? 1.0 : 0.0}));
    }
  }
}

TEST(InfiniteSlopes, AZeroCotangentKeepsItsOwnDerivative) {
  // At a minimum every cotangent is zero, beside an element whose root has an infinite slope.
  const Function f = [](X v) { return square(exp(sqrt(v))[1] - std::numbers::e); };
  EXPECT_TRUE(has_curvature(f, f64({0.0, 1.0}), {0, 0, 0, std::exp(2.0) / 2}, {1e-9, 1e-12}));
}

TEST(MaskedNaN, DoesNotSurviveAMatrixProduct) {
  for (const int64_t size : {2, 70}) {
    const Tensor clean = wave({size, size}, 1);
    const Tensor padded = clean.clone();
    padded.slice(0, 1).fill_(kNaN);
    padded[1][0] = kInf;
    const Tensor is_real = (arange(size) == 0).unsqueeze(1);
    const auto loss = [&](X rows) {
      return [&](X w) { return sum(where(is_real, tanh(matmul(tanh(matmul(rows, w)), w)), 0)); };
    };
    const Tensor w = wave({size, size}, 2) / size;
    const Numbers expected = grad(loss(clean))(w).to_vector<double>();
    EXPECT_TRUE(all_give({{"grad", grad(loss(padded))}}, w, expected, {1e-9, 1e-14}));
  }
}

TEST(MaskedNaN, LeavesSecondDerivativesAlone) {
  const Function elements = [](X v) { return sum(where(v > 0, exp(sqrt(v)) / log(v + 1), 0)); };
  const Function products = [](X v) {
    const Tensor roots = sqrt(v).unsqueeze(1);
    return mm(roots, sqrt(v[1]).view({1, 1}))[1][0] * v[1];
  };
  const double right = hessian(elements)(f64({2.0})).item<double>();
  for (const double masked : {0.0, -1.0, kNaN}) {
    EXPECT_TRUE(has_curvature(elements, f64({masked, 2.0}), {0, 0, 0, right})) << masked;
    EXPECT_TRUE(has_curvature(products, f64({masked, 2.0}), {0, 0, 0, 2})) << masked;
  }
}

TEST(MaskedNaN, StillReachesWhatItTouches) {
  const Tensor rows = f64({{1.0, kNaN}, {2.0, 3.0}});
  EXPECT_TRUE(has_slope([&](X w) { return sum(mv(rows, w)); }, f64({1.0, 1.0}), {3, kNaN}));
}

TEST(MaskedNaN, DoesNotSurviveAConvolutionOrASolve) {
  const Tensor images = wave({2, 2, 6, 6}, 1);
  const Tensor padded = images.clone();
  padded[1] = kNaN;
  const auto first_image = [](X x) { return [&](X w) { return sum(square(conv2d(x, w))[0]); }; };
  const Tensor w = wave({3, 2, 3, 3}, 2);
  EXPECT_TRUE(close(grad(first_image(padded))(w), grad(first_image(images))(w)));

  const Tensor matrices = stack({2 * eye(2, DType::kFloat64), full({2, 2}, kNaN, DType::kFloat64)});
  const Function f = [&](X b) { return sum(solve_triangular(matrices, b, /*upper=*/true)[0]); };
  EXPECT_TRUE(has_slope(f, f64({{1.0}, {2.0}}), {0.5, 0.5}));
}

TEST(MaskedNaN, DoesNotSurviveTheBranchThatIsNotTaken) {
  const Function rotation = [](X w) {
    const Tensor length = vector_norm(w);
    const Tensor k = outer(w / length, w / length);
    return sum(where(length < 1e-6, diag(w), mm(k, k)));
  };
  EXPECT_TRUE(has_slope(rotation, zeros({2}, DType::kFloat64), {1, 1}));
}

}  // namespace
}  // namespace lamina::test
