#include "test/solvers/checks.h"

namespace lamina::test {
namespace {

Tensor cube_root(X a, const RootOptions& options = {}) {
  return find_root([&](X x) { return x * x * x - a; }, ones_like(a), options).value;
}

// Bratu's problem on a line.
Tensor bratu(X u, X heat) {
  const auto n = static_cast<double>(int64_t{u.size(0)} + 1);
  return 2 * u - pad(u, {1, -1}) - pad(u, {-1, 1}) - heat * exp(u) / (n * n);
}

TEST(FindRoot, HasTheDerivativesOfTheClosedForm) {
  expect_closed_form([](X a) { return cube_root(a); }, [](X a) { return cbrt(a); },
                     f64({2, 0.3, 7}));
}

TEST(FindRoot, HasAThirdDerivative) {
  const Function f = [](X a) { return cube_root(a); };
  EXPECT_TRUE(close(grad(grad(grad(f)))(f64(8)), f64(10.0 / 27 / 256)));
}

TEST(FindRoot, EveryLinearMethodAgreesWithFiniteDifferences) {
  for (const LinearMethod linear :
       {LinearMethod::kDense, LinearMethod::kSparse, LinearMethod::kGmres, LinearMethod::kCg}) {
    const auto f = [&](const Tensors& in) {
      return Tensors{find_root([&](X u) { return bratu(u, in[0]); }, zeros({4}, DType::kFloat64),
                               {.linear = linear})
                         .value};
    };
    EXPECT_TRUE(derivatives_agree(f, {f64(1.5)})) << static_cast<int>(linear);
  }
}

TEST(FindRoot, ALargeProblemIsSparseByItself) {
  const auto peak = [](X heat) {
    return max(
        find_root([&](X u) { return bratu(u, heat); }, zeros({9999}, DType::kFloat64)).value);
  };
  // The peak is 2 log(cosh(c)), where heat = 8 c² / cosh²(c).
  const auto exact = [](X heat) {
    return 2 * log(cosh(
                   find_root([&](X c) { return 8 * square(c / cosh(c)) - heat; }, f64(0.3)).value));
  };
  const auto [value, slope] = compile(value_and_grad(peak), {.fullgraph = true})(f64(1));
  EXPECT_TRUE(close(value, exact(f64(1)), 1e-7));
  EXPECT_TRUE(close(slope, grad(exact)(f64(1)), 1e-7));
}

TEST(FindRoot, TakesTreesAndComplexNumbers) {
  using Pair = std::tuple<Tensor, Tensor>;
  const auto f = [](const Pair& p) {
    const auto& [r, z] = p;
    return Pair{r - 2 * imag(z), z * z + 4};
  };
  const auto [r, z] = find_root(f, Pair{f64(0), complex(f64(1), f64(1))}).value;
  EXPECT_TRUE(close(r, f64(4)));
  EXPECT_TRUE(close(view_as_real(z), f64({0, 2})));
}

TEST(FindRoot, ConvergesInFloat32AndAtZeroAndFromAfar) {
  EXPECT_TRUE(close(cube_root(tensor({8.0F, 1e6F})), tensor({2.0F, 100.0F})));
  EXPECT_TRUE(close(find_root([](X x) { return atan(x); }, f64(50)).value, f64(0), 1e-15));
  EXPECT_TRUE(close(find_root([](X x) { return log(x) + 9; }, f64(1)).value * std::exp(9), f64(1)));
  EXPECT_TRUE(close(find_root([](X x) { return square(x - 3); }, f64(0)).value, f64(3), 1e-6));
}

TEST(FindRoot, SaysWhyItFails) {
  const auto solving = [](const Function& f, double start, const RootOptions& options = {}) {
    return [=] { find_root(f, f64(start), options); };
  };
  EXPECT_TRUE(throws(solving([](X x) { return x * x + 1.5; }, 0), "whose largest element is 1.5."));
  EXPECT_TRUE(throws(solving([](X x) { return exp(x); }, 0, {.max_steps = 2}),
                     "still 0.135335 after max_steps"));
  EXPECT_TRUE(throws(solving([](X x) { return log(x); }, -1), "is nan at the starting point"));
  EXPECT_TRUE(throws(solving([](X x) { return 1 / (x - 1); }, 1 + 1e-12), "find_root:"));
  EXPECT_TRUE(throws(solving(
                         [](X x) {
                           return stack({x, x});
                         },
                         1),
                     "one equation for each unknown"));
  EXPECT_TRUE(throws([] { find_root([](X x) { return x; }, tensor(1)); },
                     "needs float32, float64 or complex"));
  const auto compiled =
      compile([](X a) { return find_root([&](X x) { return x * x + a; }, zeros_like(a)).value; },
              {.fullgraph = true});
  EXPECT_TRUE(throws([&] { compiled(f64(2.5)); }, "whose largest element is 2.5."));
}

TEST(FindRoot, AShortStepAloneIsNotConvergence) {
  EXPECT_TRUE(
      throws([] { find_root([](X x) { return sqrt(x) - 2; }, f64(0)); }, "largest element is 2."));
  EXPECT_TRUE(
      throws([] { find_root([](X x) { return sqrt(abs(x - 1e6)) + 1e-3; }, f64(1e6 + 1e-5)); },
             "find_root: "));
  EXPECT_TRUE(
      throws([] { find_root([](X x) { return pow(x - 1, -4); }, f64(1 + 1e-12)); }, "find_root: "));
  // Rounding keeps this residual far from zero.
  EXPECT_TRUE(
      close(find_root([](X x) { return 1e20 * (x * x - 2); }, f64(1)).value, sqrt(f64(2)), 1e-15));
}

TEST(FindRoot, ALargeUnknownDoesNotHideASmallOne) {
  const auto f = [](X x) { return stack({x[0] - 1e9, x[1] * x[1] - 1e-6}); };
  EXPECT_TRUE(close(find_root(f, f64({1, 1})).value / f64({1e9, 1e-3}), f64({1, 1}), 1e-7));
  EXPECT_TRUE(close(least_squares(f, f64({1, 1})).value / f64({1e9, 1e-3}), f64({1, 1}), 1e-7));
  // Rounding is all that is left of the zeros of this root.
  const Tensor a = wave({6, 6}, 1) + 0.1 * eye(6, DType::kFloat64);
  const Tensor x = f64({0, 1, 0, 2, 0, 0});
  EXPECT_TRUE(close(
      find_root([&](X at) { return matmul(a, exp(at)) - matmul(a, exp(x)); }, x + 0.3).value, x));
}

TEST(FindRoot, EachExampleHasItsOwnStatus) {
  const auto root = [](X a) {
    return find_root([&](X x) { return x * x - a; }, ones_like(a), {.throws = false});
  };
  const Tensor a = f64({4, -1, NAN, 1});
  const auto found = vmap(root)(a);
  EXPECT_TRUE(close(found.status, tensor({SolverStatus::kConverged, SolverStatus::kStalled,
                                          SolverStatus::kNotFinite, SolverStatus::kConverged})));
  EXPECT_TRUE(close(found.steps > 0, tensor({true, true, false, false})));
  EXPECT_TRUE(close(vmap(grad([&](X b) { return root(b).value; }))(a), f64({0.25, NAN, NAN, 0.5})));
  const auto masked = [&](X b) {
    const auto all = vmap(root)(b);
    return sum(where(all.status == SolverStatus::kConverged, all.value, 0));
  };
  EXPECT_TRUE(close(grad(masked)(a), f64({0.25, 0, 0, 0.5})));
}

TEST(FindRoot, ACompiledCallSeesNewCaptures) {
  Tensor a = f64(8);
  const auto f = compile([&](X b) { return cube_root(a * b); }, {.fullgraph = true});
  for (const double value : {8.0, 27.0, 64.0, 125.0}) {
    a.fill_(value);
    EXPECT_TRUE(close(f(f64(1)), f64(std::cbrt(value))));
  }
}

TEST(FindRoot, ReportsItsProgress) {
  std::vector<double> residuals;
  const Progress progress([&](int64_t steps, double residual) {
    EXPECT_EQ(steps, std::ssize(residuals));
    residuals.push_back(residual);
  });
  const auto f = [&](X a) {
    return find_root([&](X x) { return x * x - a; }, ones_like(a), {.progress = progress});
  };
  const int64_t steps = number_of(f(f64(2)).steps);
  residuals.clear();
  compile([&](X a) { return f(a).value; })(f64(2));
  ASSERT_EQ(steps, std::ssize(residuals));
  EXPECT_EQ(residuals[0], 1);
  EXPECT_EQ(residuals[1], 0.25);
}

TEST(FixedPoint, HasTheDerivativesOfTheClosedForm) {
  const auto solved = [](X a) {
    return fixed_point([&](X x) { return sqrt(a + x); }, ones_like(a)).value;
  };
  expect_closed_form(
      solved, [](X a) { return 0.5 + sqrt(a + 0.25); }, f64({1, 0.3, 7}));
}

TEST(FixedPoint, ASlowContractionIsNotTakenForConverged) {
  const Tensor rates = f64({0.9999, 0.5, -0.99});
  const auto found = fixed_point([&](X x) { return rates * x + 1; }, zeros_like(rates));
  EXPECT_TRUE(close(found.value, 1 / (1 - rates), 1e-6));
  EXPECT_LT(number_of(found.steps), 100);
}

TEST(FixedPoint, SaysWhyItFails) {
  EXPECT_TRUE(throws([] { fixed_point([](X x) { return x + 2; }, f64(0), {.max_steps = 20}); },
                     "still changes by 2 "));
  EXPECT_TRUE(throws([] { fixed_point([](X x) { return exp(x); }, f64(5)); }, "has diverged"));
}

TEST(ImplicitDerivative, ServesAnySolver) {
  const auto solved = [](X a) {
    const auto halve = [&](const std::tuple<Tensor, Tensor>& ends, X /*step*/) {
      const auto& [low, high] = ends;
      const Tensor middle = (low + high) / 2;
      const Tensor is_low = sinh(middle) < a;
      return std::tuple(std::tuple(where(is_low, middle, low), where(is_low, high, middle)),
                        std::tuple());
    };
    const Tensor answer = std::get<0>(
        std::get<0>(scan(halve, std::tuple(zeros_like(a), full_like(a, 8)), arange(55))));
    return with_implicit_derivative([&](X x) { return sinh(x) - a; }, answer);
  };
  expect_closed_form(
      solved, [](X a) { return asinh(a); }, f64({0.5, 3}));
}

TEST(ImplicitDerivative, SolversNest) {
  const auto solved = [](X a) {
    return find_root([&](X x) { return cube_root(x) - a; }, ones_like(a)).value;
  };
  EXPECT_TRUE(close(hessian(solved)(f64(1.5)), f64(9)));
}

}  // namespace
}  // namespace lamina::test
