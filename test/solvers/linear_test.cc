#include "test/solvers/checks.h"

namespace lamina::test {
namespace {

Tensor definite(X p) { return outer(p, p) + diag(p + 1); }
Tensor lopsided(X p) { return outer(p, sin(p)) + diag(p + 1); }

TEST(Cg, HasTheDerivativesOfTheClosedForm) {
  const auto solved = [](X p) {
    return cg([&](X v) { return matmul(definite(p), v); }, cos(p)).value;
  };
  expect_closed_form(
      solved, [](X p) { return solve(definite(p), cos(p)); }, f64({0.5, 1, 2}));
}

TEST(Gmres, HasTheDerivativesOfTheClosedForm) {
  const auto solved = [](X p) {
    return gmres([&](X v) { return matmul(lopsided(p), v); }, cos(p),
                 [&](X v) { return cumsum(v, 0) / (p + 1); }, {})
        .value;
  };
  expect_closed_form(
      solved, [](X p) { return solve(lopsided(p), cos(p)); }, f64({0.5, 1, 2}));
}

TEST(Krylov, APreconditionerSavesSteps) {
  const Tensor diagonal = exp(4 * wave({200}, 1)) * 200;
  const auto a = [&](X v) { return diagonal * v - pad(v, {1, -1}) - pad(v, {-1, 1}); };
  const auto jacobi = [&](X v) { return v / diagonal; };
  const Tensor x = wave({200}, 2);
  for (const auto& [plain, eased] : {std::pair(cg(a, a(x)), cg(a, a(x), jacobi, {})),
                                     std::pair(gmres(a, a(x)), gmres(a, a(x), jacobi, {}))}) {
    EXPECT_TRUE(close(plain.value, x, 1e-5));
    EXPECT_TRUE(close(eased.value, x, 1e-5));
    EXPECT_TRUE(close(eased.residual, vector_norm(a(eased.value) - a(x)), 1e-9));
    EXPECT_LT(number_of(eased.steps) * 4, number_of(plain.steps));
  }
}

TEST(Krylov, TakesZeroTinyAndComplexSides) {
  const auto twice = [](X v) { return 2 * v; };
  EXPECT_TRUE(close(cg(twice, f64({0, 0})).value, f64({0, 0})));
  EXPECT_TRUE(close(gmres(twice, f64({2e-200, 4e-200})).value * 1e200, f64({1, 2})));
  const Tensor z = complex(f64({1, 2}), f64({3, -1}));
  EXPECT_TRUE(close(view_as_real(gmres([&](X v) { return z * v; }, z * z).value), view_as_real(z)));
}

TEST(Krylov, SaysWhyItFails) {
  const auto singular = [](X v) { return v * f64({1, 0}); };
  EXPECT_TRUE(throws([&] { gmres(singular, f64({1, 1})); }, "gmres: the residual"));
  EXPECT_TRUE(throws([&] { cg(singular, f64({1, 1})); }, "cg: the residual"));
  EXPECT_TRUE(throws(
      [] {
        cg([](X v) { return v * f64({1, 3}); }, f64({3, 4}), {.max_steps = 0});
      },
      "still 5 after max_steps"));
  EXPECT_TRUE(throws(
      [] {
        cg([](X v) { return sum(v); }, f64({3, 4}));
      },
      "must be like its argument"));
}

// Two of its entries share a place.
SparseMatrix scattered(X values) {
  return {3, 3, tensor({0, 1, 2, 0, 2, 0}), tensor({0, 1, 2, 2, 1, 0}), values};
}

TEST(SparseMatrix, ProductsAndSolvesAreThoseOfTheDenseMatrix) {
  const Tensor values = f64({1, 2, 3, 0.5, -1, 2});
  EXPECT_TRUE(close(scattered(values).to_dense(), f64({{3, 0, 0.5}, {0, 2, 0}, {0, -1, 3}})));
  expect_closed_form(
      [](X v) {
        return scattered(v).solve(scattered(v).t().matmul(v.view({3, 2})));
      },
      [](X v) {
        return solve(scattered(v).to_dense(), matmul(scattered(v).to_dense().t(), v.view({3, 2})));
      },
      values);
}

TEST(SparseMatrix, AKeptAnalysisServesNewValuesAndNoOtherPattern) {
  const Tensor b = f64({1, 2});
  for (const Tensor& values : {f64({2, 1, 1, 2}), f64({-2, 1, 1, -2}), f64({1, 2, 2, 1}),
                               f64({0, 1, 2, 0}), f64({2, 1, 1, 2})}) {
    for (const Tensor& rows : {tensor({0, 0, 1, 1}), tensor({1, 1, 0, 0})}) {
      const SparseMatrix a = {2, 2, rows, tensor({0, 1, 0, 1}), values};
      EXPECT_TRUE(close(a.matmul(a.solve(b)), b));
    }
  }
}

TEST(SparseMatrix, SolvesDefiniteMatricesOfAnyDensity) {
  const Generator generator(7);
  for (const int64_t n : {1, 2, 9, 150, 400}) {
    for (const int64_t count : {n / 3, n, 3 * n, 30 * n}) {
      const Tensor i = randint(n, {count}, generator);
      const Tensor j = randint(n, {count}, generator);
      const Tensor w = rand({count}, generator, DType::kFloat64);
      const SparseMatrix a = {n, n, cat({i, j, i, j, arange(n)}), cat({i, j, j, i, arange(n)}),
                              cat({w, w, -w, -w, ones({n}, w.options())})};
      const Tensor x = wave({n}, 1);
      EXPECT_TRUE(close(a.solve(a.matmul(x)), x, 1e-12)) << n << " " << count;
      // The normal equations have no LU to fall back on, and one step solves them.
      const auto found = least_squares(
          [&](X at) { return a.matmul(at - x); }, zeros_like(x),
          {.max_steps = 1, .damping = 1e-14, .linear = LinearMethod::kSparse, .throws = false});
      EXPECT_TRUE(close(found.value, x));
    }
  }
}

TEST(SparseMatrix, RefusesBadInput) {
  EXPECT_TRUE(throws(
      [] {
        scattered(f64({1, 0, 3, 0.5, -1, 2})).solve(f64({1, 1, 1}));
      },
      "is singular"));
  EXPECT_TRUE(throws(
      [] {
        SparseMatrix{900, 900, tensor({0}), tensor({0}), f64({1})}.solve(wave({900}, 1));
      },
      "is singular"));
  EXPECT_TRUE(throws(
      [] {
        SparseMatrix{1, 1, tensor({0}), tensor({1}), f64({1})}.solve(f64({1}));
      },
      "index 1 is out of range"));
  EXPECT_TRUE(throws([] { scattered(f64({1, 2})).to_dense(); }, "vectors of one length"));
  EXPECT_TRUE(throws([] { scattered(wave({6}, 1)).matmul(f64({1})); }, "with 3 rows"));
}

TEST(SparseDerivatives, EqualTheDenseOnes) {
  const Tensor i = tensor({0, 3, 2, 2, 5, 1, 4});
  const Tensor j = tensor({1, 1, 2, 4, 0, 5, 3});
  const Tensor w = wave({7}, 3);
  const Function functions[] = {
      [&](X x) {
        return sin(x) * pad(x, {1, -1});
      },
      [&](X x) { return x[i] * exp(x[j]) * w; },
      [&](X x) { return x[i][j] * x[0]; },
      [&](X x) {
        return pad(x, {1, 0}, "constant", 2)[j] * cat({w.slice(0, 0, 2), x})[i];
      },
      [&](X x) { return 3 * x - index_add(x * x, 0, j, x[i] * x[j]) / w.slice(0, 1); },
      [&](X x) {
        return (index_add(zeros_like(x), 0, i, sin(x[j])) -
                index_add(w.slice(0, 1), 0, j, x[i] * x[j]))
            .slice(0, 1, 5);
      },
      [&](X x) { return square(index_add(zeros_like(x), 0, i, sin(x[j]))); },
      [&](X x) { return index_add(zeros_like(x), 0, i, sin(x[j])) * x; },
      [&](X x) {
        return cat(
            {flip(index_add(x, 0, i, cos(x[j])), 0), x.view({3, 2})[i % 3].t().reshape({-1})});
      },
      [&](X x) { return zeros_like(x); }};
  const Tensor x = wave({6}, 1);
  for (const Function& f : functions) {
    SCOPED_TRACE(&f - functions);
    const auto energy = [&](X at) { return sum(exp(f(at))); };
    EXPECT_TRUE(close(sparse_jacobian_at(f, x).to_dense(), jacfwd(f)(x)));
    EXPECT_TRUE(close(sparse_hessian_at(energy, x).to_dense(), hessian(energy)(x)));
  }
  const Function f = functions[4];
  expect_closed_form([&](X at) { return sparse_jacobian_at(f, at).to_dense(); }, jacfwd(f), x);
}

TEST(SparseDerivatives, ACompiledCallFollowsNewIndicesAndWeights) {
  const auto f = [](X x, X i, X w) { return x[i] * matmul(w, x); };
  const auto jacobian = compile(
      [&](X x, X i, X w) {
        return sparse_jacobian_at([&](X at) { return f(at, i, w); }, x).to_dense();
      },
      {.fullgraph = true});
  const Tensor x = wave({3}, 1);
  for (const auto& [i, w] : {std::pair(tensor({0, 1, 2}), eye(3, x.options())),
                             std::pair(tensor({2, 2, 0}), wave({3, 3}, 2))})
    EXPECT_TRUE(close(jacobian(x, i, w), jacfwd(f)(x, i, w)));
}

}  // namespace
}  // namespace lamina::test
