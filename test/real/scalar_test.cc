// Real against double.
#include "lamina/real/scalar.h"

#include "test/support/support.h"

// As generic code that knows nothing of Lamina.
template <class T>
std::vector<T> all_functions(T a, T b) {
  using namespace std;
  return {-a,
          +a,
          a + b,
          a - b,
          a * b,
          a / b,
          abs(a),
          fabs(a),
          sqrt(a),
          cbrt(a),
          exp(a),
          exp2(a),
          expm1(a),
          log(a),
          log2(a),
          log10(a),
          log1p(a),
          sin(a),
          cos(a),
          tan(a),
          asin(a),
          acos(a),
          atan(a),
          sinh(a),
          cosh(a),
          tanh(a),
          asinh(a),
          acosh(a),
          atanh(a),
          erf(a),
          erfc(a),
          lgamma(a),
          tgamma(a),
          floor(a),
          ceil(a),
          trunc(a),
          round(a),
          rint(a),
          pow(a, b),
          pow(a, 2),
          pow(2, a),
          atan2(a, b),
          hypot(a, b),
          fmod(a, b),
          copysign(a, b),
          min(a, b),
          max(a, b),
          fmin(a, b),
          fmax(a, b),
          fdim(a, b),
          ldexp(a, 3),
          0 * a,
          a * 1,
          1 / a,
          T(a < b),
          T(a <= b),
          T(a > b),
          T(a >= b),
          T(a == b),
          T(a != b),
          T(isnan(a)),
          T(isinf(a)),
          T(isfinite(a)),
          T(static_cast<bool>(a)),
          T(signbit(b))};
}

namespace lamina::test {
namespace {

using X = const Tensor&;

Real variable(double number) { return Real(f64(number)); }

TEST(Real, HasTheFunctionsOfADoubleAsAConstantAndAsAVariable) {
  for (const double a : {0.3, -0.5, 2.5, -1.25, -3.0, 0.0, HUGE_VAL, double{NAN}}) {
    for (const double b : {0.3, -2.0, -0.0, double{NAN}}) {
      const std::vector<double> expected = all_functions(a, b);
      for (int way = 0; way < 4; ++way) {
        const std::vector<Real> actual =
            all_functions(way % 2 == 0 ? a : variable(a), way < 2 ? b : variable(b));
        for (size_t i = 0; i < expected.size(); ++i) {
          EXPECT_TRUE(close(actual[i].tensor(), f64(expected[i]), 1e-14))
              << "function " << i << " of " << a << " and " << b << ", way " << way;
          EXPECT_TRUE(way != 0 || actual[i].is_constant()) << i;
        }
      }
    }
  }
}

TEST(Real, SharesNothingWithItsCopiesOrItsTensors) {
  const Tensor x = f64({1, 2});
  const Real first(x[0]);
  Real copy = first;
  copy += 10;
  x[0] = 5.0;
  first.tensor().add_(100);
  EXPECT_EQ(first.item(), 1);
  EXPECT_EQ(copy++.item(), 11);
  EXPECT_EQ(copy.item(), 12);
  EXPECT_EQ(Real().item(), 0);
}

TEST(Real, KeepsFloat32AndRefusesATensorWithDims) {
  EXPECT_EQ((Real(tensor(2.0F)) * 0.5 + 1).tensor().dtype(), DType::kFloat32);
  EXPECT_EQ((Real(tensor(3)) / 2).item(), 1.5);
  EXPECT_EQ(static_cast<int>(variable(-2.7)), -2);
  EXPECT_TRUE(throws([] { Real(ones({1})); }, "needs a 0-dim tensor"));
}

template <class T>
T spring(T x) {
  if (x > 1) return x * x * x;
  return x > 0 ? 0.5 * x * x : T(0);
}
Tensor energy(X x) { return spring(Real(x)).tensor(); }

TEST(Real, BranchesUnderDerivatives) {
  EXPECT_TRUE(close(grad(energy)(f64(2)), f64(12)));
  EXPECT_TRUE(close(hessian(energy)(f64(0.5)), f64(1)));
  EXPECT_TRUE(close(jacfwd(energy)(f64(-1)), f64(0)));
}

TEST(Real, CompilesEachSideOfABranchWhenItIsMet) {
  const auto slope = compile(grad(energy), {.fullgraph = true});
  for (int round = 0; round < 3; ++round) {
    for (const auto& [x, expected] : {std::pair(2.0, 12.0), {0.5, 0.5}, {-1, 0}, {3, 27}})
      EXPECT_TRUE(close(slope(f64(x)), f64(expected))) << x;
  }
  EXPECT_EQ(slope.stats().compilations, 3);
  EXPECT_EQ(slope.stats().fallbacks, 0);
}

TEST(Real, SelectsUnderVmapWhereItCannotBranch) {
  const Tensor xs = f64({-1, 0, 4});
  EXPECT_TRUE(throws([&] { vmap(energy)(xs); }, "use where()"));
  const auto root = [](X x) {
    const Real r(x);
    return (where(gt(r, 0), sqrt(r), 0) + max(r, 1)).tensor();
  };
  EXPECT_TRUE(close(compile(vmap(grad(root)))(xs), f64({0, 0, 1.25})));
}

}  // namespace
}  // namespace lamina::test
