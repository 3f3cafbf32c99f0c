// Functions of eigenvalues and singular values, at and near ties. The right derivatives come from
// routes that factorise nothing.
#include "test/accuracy/routes.h"

namespace lamina::test {
namespace {

constexpr DType kDouble = DType::kFloat64;
constexpr double kGaps[] = {0, 1e-16, 1e-13, 1e-10, 1e-7, 1e-5, 3e-5, 1e-4, 1e-3, 3e-3, 1e-2, 0.3};

Tensor turned(const Numbers& values) {
  const auto count = std::ssize(values);
  const Tensor q = std::get<0>(qr(wave({count, count}, 3)));
  return matmul(q * tensor(values), q.t());
}

Tensor symmetric(X a) { return (a + a.mT()) / 2; }

// By Denman and Beavers.
Tensor iterated_root(X a) {
  Tensor y = a;
  Tensor z = eye(a.size(0), kDouble);
  for (int i = 0; i < 12; ++i) std::tie(y, z) = std::pair((y + inv(z)) / 2, (z + inv(y)) / 2);
  return y;
}

Tensor iterated_polar_factor(X a) {
  Tensor r = a;
  for (int i = 0; i < 12; ++i) r = (r + pinv(r).t()) / 2;
  return r;
}

// Along two directions at `a`, by every route.
void expect_alike(const Function& f, const Function& reference, X a, bool keeps_symmetry = true) {
  const auto along = [&](const Function& g) -> Function {
    return [&, g](X t) {
      const Tensor change = t[0] * wave(a.shape(), 5) + t[1] * wave(a.shape(), 6);
      return sum(sin(g(a + (keeps_symmetry ? symmetric(change) : change))) * wave(a.shape(), 7));
    };
  };
  const Tensor t = zeros({2}, kDouble);
  const Function right = along(reference);
  const Function own = along(f);
  EXPECT_TRUE(near(own(t), right(t).to_vector<double>(), {0, 1e-12}));
  for (const Function& first : {forward(own), reverse(own)}) {
    EXPECT_TRUE(near(first(t), forward(right)(t).to_vector<double>(), {0, 1e-10}));
    for (const Function& second : {forward(first), reverse(first)}) {
      EXPECT_TRUE(near(second(t), forward(forward(right))(t).to_vector<double>(), {0, 1e-7}));
    }
  }
}

TEST(Spectral, RootAndLogarithmAreExactAtAndNearTies) {
  for (const double gap : kGaps) {
    SCOPED_TRACE(gap);
    for (const Tensor& a : {turned({1, 1 + gap, 1 + 3 * gap}), turned({0.5, 2, 2 + gap, 3})}) {
      expect_alike(matrix_sqrt, iterated_root, a);
      expect_alike([](X m) { return matrix_exp(matrix_log(m)); }, [](X m) { return m; }, a);
    }
  }
}

TEST(Spectral, AUsersFunctionIsExactAtAndNearTies) {
  for (const double gap : kGaps) {
    SCOPED_TRACE(gap);
    const Tensor small = turned({0, gap, -gap});
    const auto less_one = [](X x) { return exp(x) - 1; };
    expect_alike([&](X m) { return matrix_function(m, less_one); },
                 [](X m) { return matrix_exp(m) - eye(3, kDouble); }, small);
    const Tensor opposite = turned({-1, 1, 1 + gap});
    expect_alike([](X m) { return matrix_function(m, exp); }, matrix_exp, opposite);
    expect_alike([](X m) { return matrix_function(m, [](X x) { return pow(x, 4); }); },
                 [](X m) { return mm(mm(m, m), mm(m, m)); }, opposite);
    // The part of a matrix with positive eigenvalues.
    expect_alike([](X m) { return matrix_function(m, relu); },
                 [](X m) { return (m + iterated_root(mm(m, m))) / 2; },
                 turned({-1, 1, 1 + gap, 2}));
  }
}

TEST(Spectral, DerivativesReachWhatTheFunctionCaptures) {
  const Function f = [](X t) {
    const Tensor a = eye(2, kDouble) + t[0] * f64({{0.0, 1.0}, {1.0, 0.0}});
    return matrix_function(a, [&](X x) { return exp(t[1] * x); })[0][1];
  };
  // That is exp(t1) sinh(t0 t1).
  const double e = std::exp(1.0);
  EXPECT_TRUE(has_slope(f, f64({0.0, 1.0}), {e, 0}, {1e-12, 1e-14}));
  EXPECT_TRUE(has_curvature(f, f64({0.0, 1.0}), {0, 2 * e, 2 * e, 0}, {1e-12, 1e-14}));
}

TEST(Spectral, ThePolarFactorIsExactAtAndNearTies) {
  for (const double gap : kGaps) {
    SCOPED_TRACE(gap);
    const Tensor tall = mm(std::get<0>(qr(wave({4, 3}, 2))), turned({1, 1 + gap, 2}));
    for (const Tensor& a : {turned({1, 1, 1 + gap}), turned({-1, 1 + gap, 2}), tall, tall.t()}) {
      expect_alike(polar_factor, iterated_polar_factor, a, /*keeps_symmetry=*/false);
    }
  }
}

TEST(Spectral, AnElasticEnergyHasItsStiffnessAtRest) {
  for (const DType dtype : {DType::kFloat32, kDouble}) {
    const Tensor shear = tensor({{0.0, 1.0}, {0.0, 0.0}}, dtype);
    const auto gradient = [&](X t) { return eye(2, dtype) + t * shear; };
    const Function hencky = [&](X t) {
      return sum(square(matrix_log(mm(gradient(t).t(), gradient(t))))) / 4;
    };
    const Function corotated = [&](X t) {
      return sum(square(gradient(t) - polar_factor(gradient(t))));
    };
    EXPECT_TRUE(has_curvature(hencky, zeros({}, dtype), {1}));
    EXPECT_TRUE(has_curvature(corotated, zeros({}, dtype), {1}));
  }
}

TEST(Spectral, AThirdDerivativeIsNotFinite) {
  const Function f = [](X t) {
    return matrix_sqrt(eye(2, kDouble) + t * f64({{1.0, 0.0}, {0.0, -1.0}}))[0][0];
  };
  for (const Function& third : {forward(forward(forward(f))), forward(reverse(reverse(f)))}) {
    EXPECT_FALSE(isfinite(third(f64(0.0))).item<bool>());
  }
}

TEST(Spectral, TakesBatchesAndSingularMatrices) {
  const Tensor singular = f64({{1.0, 1.0}, {1.0, 1.0}});
  const Tensor roots = matrix_sqrt(stack({singular, 4 * eye(2, kDouble), -eye(2, kDouble)}));
  const double r = std::sqrt(0.5);
  EXPECT_TRUE(near(roots, {r, r, r, r, 2, 0, 0, 2, kNaN, kNaN, kNaN, kNaN}, {1e-12}));
  EXPECT_TRUE(has_value(matrix_sqrt, singular, {r, r, r, r}, {1e-12}));
  EXPECT_EQ(polar_factor(zeros({0, 2, 3})).shape(), Shape({0, 2, 3}));
  EXPECT_TRUE(throws([] { matrix_log(ones({2, 3})); }, "matrix_log"));
  EXPECT_TRUE(throws([] { matrix_function(eye(2), sum); }, "must act on each element"));
}

TEST(Ties, SmallEigenvaluesBesideALargeOneAreNotTied) {
  const Function f = [](X t) {
    const auto [w, v] = eigh(diag(tensor({1.0, 2.0, 2e6})) +
                             t * tensor({{0.0, 1.0, 0.0}, {1.0, 0.0, 0.0}, {0.0, 0.0, 0.0}}));
    return v[0][0] * v[1][0];
  };
  EXPECT_TRUE(has_slope(f, tensor(0.0), {-1}));
}

TEST(Ties, ADerivativeThroughTiedVectorsIsRightOrNaN) {
  const auto moved = [](X t) { return eye(2, kDouble) + t * f64({{0.0, 1.0}, {1.0, 0.0}}); };
  const Function by_eigh[] = {[&](X t) {
                                const auto [w, v] = eigh(moved(t));
                                return matmul(v * log(w), v.mT())[0][1];
                              },
                              [&](X t) {
                                const auto [w, v] = eigh(moved(t));
                                return mm(mm(v, diag(w - 1)), v.mT())[0][1];
                              },
                              [&](X t) {
                                const auto [u, s, vh] = svd(moved(t));
                                return mm(u * s, vh)[0][1];
                              }};
  for (const Function& f : by_eigh) EXPECT_TRUE(has_slope(f, f64(0.0), {1}, kRightOrNaN));
  EXPECT_TRUE(has_curvature([&](X t) { return sum(square(eigvalsh(moved(t)))); }, f64(0.0), {4},
                            kRightOrNaN));
  EXPECT_TRUE(has_curvature([&](X t) { return sum(square(svdvals(moved(t)))); }, f64(0.0), {4},
                            kRightOrNaN));

  const NanCheck check;
  EXPECT_TRUE(throws([&] { grad(by_eigh[0])(f64(0.0)); }, "use matrix_function"));
}

}  // namespace
}  // namespace lamina::test
