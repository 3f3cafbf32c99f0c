// Derivatives at the places where systems disagree: nesting, ties, zeros and detaching.
#include <cmath>
#include <limits>

#include "test/support/ways.h"

namespace lamina::test {
namespace {

using X = const Tensor&;

constexpr double kInf = std::numeric_limits<double>::infinity();

LAMINA_IN_EVERY_WAY(Derivatives);

TEST_P(Derivatives, NestedDerivativesKeepTheirPerturbationsApart) {
  for (const bool forward : {true, false}) {
    const auto slope_at_one = [&](const Function& g) {
      return forward ? jacfwd(g)(f64(1.0)) : grad(g)(f64(1.0));
    };
    EXPECT_TRUE(has_jacobian([&](X x) { return x * slope_at_one([&](X y) { return x + y; }); },
                             f64(1.0), f64(1.0)));
    EXPECT_TRUE(has_jacobian([&](X x) { return x * slope_at_one([&](X y) { return x * y; }); },
                             f64(3.0), f64(6.0)));
    EXPECT_TRUE(
        has_jacobian([&](X x) { return slope_at_one([&](X) { return x; }); }, f64(3.0), f64(0.0)));
  }
}

TEST_P(Derivatives, ABranchNotTakenPoisonsNothing) {
  const auto guarded = [](const Function& f) {
    return [f](X x) { return sum(where(x > 0, f(x), x)); };
  };
  EXPECT_TRUE(
      has_jacobian(guarded([](X x) { return sqrt(x); }), f64({-1.0, 4.0}), f64({1.0, 0.25})));
  EXPECT_TRUE(has_hessian(guarded([](X x) { return sqrt(x); }), f64({-1.0, 4.0}),
                          diag(f64({0.0, -1.0 / 32}))));
  EXPECT_TRUE(has_jacobian(guarded([](X x) { return log(x); }), f64({0.0, 4.0}), f64({1.0, 0.25})));
  EXPECT_TRUE(has_jacobian(guarded([](X x) { return 1 / x; }), f64({0.0, 2.0}), f64({1.0, -0.25})));
  EXPECT_TRUE(has_jacobian(guarded([](X x) { return pow(x, 1.5) * x; }), f64({-1.0, 4.0}),
                           f64({1.0, 20.0})));
}

TEST_P(Derivatives, ANormAtZeroGivesNoNanAndOneAnswer) {
  const Tensor origin = f64({0.0, 0.0});
  const Function f = [](X x) { return square(vector_norm(x)); };
  const Tensor second = hessian(f)(origin);
  EXPECT_TRUE(all(isfinite(second)).item<bool>());
  EXPECT_TRUE(has_hessian(f, origin, second));
  EXPECT_TRUE(has_jacobian([](X x) { return hypot(x[0], x[1]); }, origin, origin));
  EXPECT_TRUE(has_jacobian([](X x) { return stddev(x); }, origin, origin));
}

TEST_P(Derivatives, ASumOfNoMassHasDerivativeZero) {
  const Function f = [](X x) { return logsumexp(stack({full_like(x, -kInf), -kInf + x})); };
  EXPECT_TRUE(close(run(f, f64(1.0)), f64(-kInf)));
  EXPECT_TRUE(has_jacobian(f, f64(1.0), f64(0.0)));
  EXPECT_TRUE(has_jacobian([](X x) { return logaddexp(-kInf + x, -kInf); }, f64(1.0), f64(0.0)));
  EXPECT_TRUE(has_jacobian(
      [](X x) {
        return logsumexp(stack({x, -kInf + x}));
      },
      f64(1.0), f64(1.0)));
}

TEST_P(Derivatives, CornersHaveOneSlopeInBothModes) {
  const auto corners = [](X x) {
    return stack({relu(x), maximum(x, 0), clamp(x, 0), minimum(0, x), clamp(x, {}, 0), abs(x)});
  };
  EXPECT_TRUE(has_jacobian(corners, f64(0.0), f64({0.0, 0.5, 1.0, 0.5, 1.0, 0.0})));
}

TEST_P(Derivatives, TiesAreSharedOrGoToTheFirst) {
  const Tensor x = f64({3.0, 3.0, 1.0});
  EXPECT_TRUE(has_jacobian([](X y) { return amax(y); }, x, f64({0.5, 0.5, 0.0})));
  EXPECT_TRUE(has_jacobian([](X y) { return amin(-y); }, x, f64({-0.5, -0.5, 0.0})));
  EXPECT_TRUE(has_jacobian([](X y) { return std::get<0>(max(y, 0)); }, x, f64({1.0, 0.0, 0.0})));
  EXPECT_TRUE(has_jacobian([](X y) { return amin(atan2(y, 1)); }, f64({1.0, 2.0, 3.0}),
                           f64({0.5, 0.0, 0.0})));
}

TEST_P(Derivatives, OnlyTheLastWriteToAPositionCounts) {
  const std::vector<Function> writers = {
      [](X v) {
        return sum(index_put(zeros_like(v), {tensor({0, 0})}, v));
      },
      [](X v) {
        return sum(scatter(zeros_like(v), 0, tensor({0, 0}), v));
      },
      [](X v) {
        return sum(zeros_like(v).index_copy_(0, tensor({0, 0}), v));
      }};
  for (const Function& f : writers) {
    EXPECT_TRUE(close(run(f, f64({5.0, 7.0})), f64(7.0)));
    EXPECT_TRUE(has_jacobian(f, f64({5.0, 7.0}), f64({0.0, 1.0})));
  }
}

TEST_P(Derivatives, PolynomialsAreSmoothWhereTheyVanish) {
  const auto of_t = [](X t) {
    return det(f64({{2.0, 1.0}, {1.0, 3.0}}) + t * f64({{1.0, 0.0}, {0.0, 2.0}}));
  };
  EXPECT_TRUE(has_hessian(of_t, f64(0.7), f64(4.0)));
  EXPECT_TRUE(has_jacobian([](X a) { return det(a); }, f64({{1.0, 2.0}, {2.0, 4.0}}),
                           f64({{4.0, -2.0}, {-2.0, 1.0}})));
  const Tensor x = f64({0.0, 0.0, 3.0});
  const Tensor cross_terms = f64({{0.0, 3.0, 0.0}, {3.0, 0.0, 0.0}, {0.0, 0.0, 0.0}});
  EXPECT_TRUE(has_hessian([](X y) { return prod(y); }, x, cross_terms));
  EXPECT_TRUE(has_hessian([](X y) { return cumprod(y, 0)[2]; }, x, cross_terms));
  EXPECT_TRUE(
      has_hessian([](X y) { return pow(y, 2) + pow(y, 1) + pow(y, 0); }, f64(0.0), f64(2.0)));
}

Tensor constant_square(X x) {
  const NoGrad constant;
  return x * x;
}

TEST_P(Derivatives, NoGradAndDetachCutEveryDerivativeAroundThem) {
  EXPECT_TRUE(has_jacobian([](X x) { return x + constant_square(x); }, f64(3.0), f64(1.0)));
  EXPECT_TRUE(has_hessian([](X x) { return x * x * constant_square(x); }, f64(3.0), f64(18.0)));
  EXPECT_TRUE(has_hessian([](X x) { return x * x * x.detach(); }, f64(3.0), f64(6.0)));
  const auto view_taken_inside = [](X x) {
    const Tensor y = x * 1;
    Tensor first;
    {
      const NoGrad constant;
      first = y[0];
    }
    y *= 2;
    return first * y[0];
  };
  EXPECT_TRUE(has_jacobian(view_taken_inside, f64({3.0}), f64({12.0})));
}

TEST_P(Derivatives, ADerivativeBegunInsideNoGradWorks) {
  const Function f = [](X x) {
    const NoGrad constant;
    return grad([](X y) { return y * y; })(x);
  };
  EXPECT_TRUE(close(run(f, f64(3.0)), f64(6.0)));
  EXPECT_TRUE(has_jacobian(f, f64(3.0), f64(0.0)));
}

TEST(Compile, LetsAPullbackOut) {
  const auto fast = compile([](X x) { return vjp(sin, x); });
  for (const Tensor& x : {f64({0.0, 1.0}), f64({2.0, 3.0})}) {
    const auto [out, pullback] = fast(x);
    EXPECT_TRUE(close(out, sin(x)));
    EXPECT_TRUE(close(pullback(ones_like(x)), cos(x)));
    EXPECT_TRUE(
        close(compile([](const auto& map, X v) { return map(v); })(pullback, x), x * cos(x)));
  }
  EXPECT_EQ(fast.stats().compilations, 1);
}

}  // namespace
}  // namespace lamina::test
