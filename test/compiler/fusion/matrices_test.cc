// Small factorisations as generated code, against the prebuilt kernels.
#include "gmock/gmock.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using X = const Tensor&;

Tensors routines(X a, X definite, X b) {
  const auto [lu, pivots] = lu_factor(a);
  const auto [sign, magnitude] = slogdet(a);
  return {cholesky(definite),
          solve(a, b),
          inv(a),
          det(a),
          sign,
          magnitude,
          lu,
          pivots,
          lu_solve(lu, pivots, b),
          solve_triangular(definite, b, true)};
}

TEST(GeneratedMatrices, MatchThePrebuiltKernelsUnrolledAndLooped) {
  for (const Shape& batch : {Shape{}, {11}}) {
    for (const int64_t side : {1, 2, 3, 6, 12, 13}) {
      const DType dtype = side == 3 ? DType::kFloat32 : DType::kFloat64;
      const Tensor a = wave(internal::joined(batch, {side, side}), 1, dtype) / 4 +
                       2 * flip(eye(side, dtype), 0),
                   b = wave({side, 2}, 2, dtype);
      const auto gram = [](X m) { return matmul(m, m.mT()) + eye(m.size(-1), m.options()); };
      const Tensor definite = gram(a);
      const auto fast_gram = compile(gram, {.fullgraph = true});
      EXPECT_TRUE(close(fast_gram(a), definite)) << a.type();
      // The product is always generated. With AVX-512, a large batch is first transposed by the
      // prebuilt kernel.
      const bool may_transpose = !batch.empty() && side >= 12;
      EXPECT_THAT(fast_gram.explain(),
                  ContainsRegex(may_transpose ? " 0 unfused ops| 1 unfused op\n  clone:"
                                              : " 0 unfused ops"))
          << a.type();
      const auto fast = compile(routines, {.fullgraph = true});
      const Tensors actual = fast(a, definite, b), expected = routines(a, definite, b);
      for (size_t i = 0; i < expected.size(); ++i)
        EXPECT_TRUE(close(actual[i], expected[i])) << a.type() << ", result " << i;
      // The inverse of a lone matrix of that size has enough columns to fill the prebuilt vectors.
      const bool leaves_inverse = batch.empty() && side == 13;
      EXPECT_THAT(fast.explain(),
                  HasSubstr(leaves_inverse ? " 1 unfused op\n  solve:" : " 0 unfused ops"))
          << a.type();
    }
  }
}

TEST(GeneratedMatrices, LeaveOnlyLargeTranspositionsToThePrebuiltKernel) {
  for (const int64_t side : {13, 40}) {
    const Tensor a = wave({side, side}, 1);
    const auto fast = compile([](X m) { return clone(m.t()); });
    EXPECT_TRUE(close(fast(a), a.t()));
    EXPECT_THAT(fast.explain(), HasSubstr(side == 13 ? " 0 unfused ops" : " 1 unfused op"));
  }
}

TEST(GeneratedMatrices, FuseIntoTheStepOfAScan) {
  const auto f = [](X as) {
    const auto step = [](X p, X a) {
      return std::tuple(cholesky_solve(p, cholesky(matmul(a, a.t()) + p)) + eye(3, p.options()),
                        det(p));
    };
    return std::get<1>(scan(step, eye(3, as.options()), as));
  };
  const Tensor as = wave({1, 3, 3}, 1).repeat({20, 1, 1});
  const auto fast = compile(f);
  EXPECT_TRUE(close(fast(as), f(as)));
  EXPECT_THAT(fast.explain(), HasSubstr("1 fused kernel, 0 regions and 0 unfused ops"));
}

TEST(GeneratedMatrices, ThrowTheEagerErrors) {
  for (const int64_t side : {3, 14}) {
    const Tensor a = eye(side, DType::kFloat64).repeat({9, 1, 1});
    a[{5, 2, 2}] = 0;
    EXPECT_TRUE(throws([&] { compile([](X m) { return cholesky(m); })(a); },
                       "the matrix at [5] in the batch is not positive definite"));
    EXPECT_TRUE(throws([&] { compile([](X m) { return inv(m); })(a); },
                       "the matrix at [5] in the batch is singular"));
  }
}

TEST(GeneratedMatrices, ReportABadMatrixWithoutEndingTheBatch) {
  const auto f = [](X a) {
    const auto [factor, not_definite] = cholesky_ex(a);
    const auto [inverse, singular] = inv_ex(a);
    return Tensors{factor, not_definite, singular, inverse[0]};
  };
  for (const int64_t side : {3, 14}) {
    const Tensor a = 4 * eye(side, DType::kFloat64).repeat({5, 1, 1});
    a[{2, 1, 1}] = 0;
    const Tensors actual = compile(f)(a), expected = f(a);
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i])) << i;
    EXPECT_TRUE(close(actual[1], tensor({0, 0, 2, 0, 0}, DType::kInt32)));
    EXPECT_TRUE(close(actual[2], actual[1]));
  }
}

TEST(GeneratedMatrices, KeepIntermediatesInRange) {
  const auto f = [](X a) { return stack({det(a), std::get<1>(slogdet(a)), solve(a, a[3])[3]}); };
  const Tensor a = diag(f64({1e300, 1e300, -1e-300, 1e-310}));
  EXPECT_TRUE(close(compile(f)(a) * f64({1e10, 1, 1}), f64({-1, -10 * std::log(10.0), 1})));
}

TEST(GeneratedMatrices, DifferentiateADeterminantAtSingularMatrices) {
  for (const int64_t side : {1, 2, 3}) {
    const Tensor a = outer(wave({side}, 1), wave({side}, 2));
    const auto f = [](X m) {
      return Tensors{grad(det)(m), hessian(det)(m), jacfwd(hessian(det))(m)};
    };
    const Tensors actual = compile(f)(a), expected = f(a);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(close(actual[i], expected[i])) << side << ", order " << i + 1;
  }
}

}  // namespace
}  // namespace lamina::test
