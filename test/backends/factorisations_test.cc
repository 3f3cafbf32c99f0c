// The factorisations at the sizes where their algorithms change, on each instruction set.
#include <cmath>

#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/test/support/support.h"

namespace lamina::test {
namespace {

using internal::cpu::InstructionSet;
using In = const Tensor&;

constexpr DType kF64 = DType::kFloat64;

class Factorisations : public testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override {
    internal::cpu::use_instruction_set(GetParam());
    manual_seed(1);
  }
  void TearDown() override {
    internal::cpu::use_instruction_set(set_);
    set_num_threads(threads_);
  }

 private:
  InstructionSet set_ = internal::cpu::instruction_set();
  int threads_ = get_num_threads();
};

INSTANTIATE_TEST_SUITE_P(Each, Factorisations,
                         testing::Values(InstructionSet::kBaseline, InstructionSet::kAvx2,
                                         InstructionSet::kAvx512));

Tensor gram(In a) { return matmul(a.mT(), a); }
Tensor identity(In a) { return eye(a.size(-1), kF64).expand(a.shape()); }
Tensor positive_definite(const Shape& shape) {
  const Tensor a = gram(randn(shape, kF64));
  return a / shape.back() + identity(a);
}

// Batches that end inside a vector, and sides around each block size.
std::vector<Shape> squares() {
  return {{2, 3, 3},   {9, 4, 4},   {77, 5, 5}, {11, 17, 17}, {3, 32, 32},
          {3, 33, 33}, {2, 65, 65}, {129, 129}, {601, 601}};
}
std::vector<Shape> rectangles() {
  return {{13, 7, 3}, {13, 3, 7}, {2, 40, 9}, {2, 9, 40}, {300, 131}, {131, 300}, {200, 200}};
}

TEST_P(Factorisations, CholeskyReconstructs) {
  for (const Shape& shape : squares()) {
    const Tensor a = positive_definite(shape);
    const Tensor l = cholesky(tril(a) + triu(full_like(a, NAN), 1));
    EXPECT_TRUE(close(gram(l.mT()), a, 1e-13)) << shape;
    EXPECT_TRUE(close(l, tril(l), 0)) << shape;
  }
}

TEST_P(Factorisations, TheFirstBadMatrixIsNamed) {
  for (const int n : {3, 4, 20, 70}) {
    const Tensor a = positive_definite({40, n, n});
    for (const int bad : {37, 21}) {
      a[bad][n - 2].zero_();
      a[bad].mT()[n - 2].zero_();
    }
    EXPECT_TRUE(throws([&] { cholesky(a); }, "at [21] in the batch is not positive"));
    EXPECT_TRUE(throws([&] { inv(a); }, "at [21] in the batch is singular"));
    EXPECT_TRUE(throws([&] { solve(a, ones({n}, kF64)); }, "at [21] in the batch is singular"));
    const auto [l, info] = cholesky_ex(a);
    EXPECT_EQ(info[37].item<int>(), n - 1);
    EXPECT_TRUE(close(l[22], cholesky(a[22]), 0));
  }
}

TEST_P(Factorisations, SolutionsSatisfyTheirSystems) {
  for (const Shape& shape : squares()) {
    const int64_t n = shape.back();
    const Tensor a = randn(shape, kF64);
    for (const int64_t sides : {1, 7, 45}) {
      const Tensor b = randn({n, sides}, kF64);
      const Tensor x = solve(a, b);
      const Tensor bound = 1e-13 * (1 + matmul(abs(a), abs(x)));
      EXPECT_TRUE(all(abs(matmul(a, x) - b) <= bound)) << shape << sides;
      for (const bool upper : {false, true}) {
        const Tensor t = a / n + identity(a);
        const Tensor y = solve_triangular(t, b, upper);
        EXPECT_TRUE(close(matmul(upper ? triu(t) : tril(t), y), b.expand_as(y), 1e-13)) << shape;
      }
    }
  }
}

TEST_P(Factorisations, OneMatrixServesABatchOfRightHandSides) {
  for (const int n : {4, 20, 50}) {
    const Tensor a = positive_definite({3, 1, n, n});
    const Tensor b = randn({3, 13, n, 5}, kF64);
    EXPECT_TRUE(close(matmul(a, solve(a, b)), b, 1e-13));
    EXPECT_TRUE(close(matmul(a, cholesky_solve(b, cholesky(a))), b, 1e-13));
  }
}

TEST_P(Factorisations, LuRebuildsTheMatrixWithPartialPivoting) {
  for (const Shape& shape : {Shape{5, 3}, Shape{3, 5}, Shape{330, 290}, Shape{70, 330}}) {
    const Tensor a = randn(shape, kF64);
    const auto [lu, pivots] = lu_factor(a);
    const int64_t steps = std::min(shape[0], shape[1]);
    const Tensor l = tril(lu.slice(1, 0, steps), -1) + eye(shape[0], steps, kF64);
    const Tensor rows = clone(a);
    for (int64_t k = 0; k < steps; ++k) {
      const Tensor other = rows[pivots[k].item<int64_t>() - 1];
      const Tensor kept = clone(other);
      other.copy_(clone(rows[k]));
      rows[k].copy_(kept);
    }
    EXPECT_TRUE(close(matmul(l, triu(lu.slice(0, 0, steps))), rows, 1e-12)) << shape;
    EXPECT_TRUE(all(abs(l) <= 1));
  }
}

TEST_P(Factorisations, TheDeterminantIsTheProductOfTheEigenvalues) {
  for (const Shape& shape : squares()) {
    const Tensor a = positive_definite(shape);
    const auto [sign, logarithm] = slogdet(-a);
    EXPECT_TRUE(all(sign == (shape.back() % 2 == 0 ? 1 : -1)));
    EXPECT_TRUE(close(logarithm, sum(log(eigvalsh(a)), -1), 1e-12)) << shape;
  }
}

void expect_eigh_reconstructs(In a) {
  const auto [values, vectors] = eigh(tril(a));
  const Tensor scale = amax(abs(a)) + 1e-300;
  EXPECT_TRUE(close(matmul(vectors * values.unsqueeze(-2), vectors.mT()) / scale, a / scale, 1e-12))
      << a.shape();
  EXPECT_TRUE(close(gram(vectors), identity(a), 1e-12)) << a.shape();
  EXPECT_TRUE(all(values.slice(-1, 0, -1) <= values.slice(-1, 1)));
}

TEST_P(Factorisations, EighReconstructs) {
  for (const Shape& shape : squares()) {
    const Tensor a = randn(shape, kF64);
    expect_eigh_reconstructs(a + a.mT());
  }
}

TEST_P(Factorisations, EighReconstructsSparseSingularAndGradedMatrices) {
  const Tensor sparse = trunc(0.6 * randn({2000, 6, 6}, kF64));
  expect_eigh_reconstructs(sparse + sparse.mT());
  expect_eigh_reconstructs(ones({150, 150}, kF64));
  expect_eigh_reconstructs(zeros({9, 9}, kF64));
  const Tensor wild = randn({2000, 6, 6}, kF64) * pow(10, -300 * rand({2000, 6, 6}, kF64));
  expect_eigh_reconstructs(wild + wild.mT());
  const Tensor grades = pow(1e-6, arange(20, kF64));
  for (const Tensor& d : {grades, flip(grades, {0})})
    expect_eigh_reconstructs(positive_definite({20, 20}) * outer(d, d));
}

TEST_P(Factorisations, QrAndSvdReconstruct) {
  for (const Shape& shape : rectangles()) {
    const Tensor full_rank = randn(shape, kF64);
    for (const Tensor& a : {full_rank, trunc(0.4 * full_rank), ones(shape, kF64)}) {
      const auto [q, r] = qr(a, "complete");
      EXPECT_TRUE(close(matmul(q, triu(r)), a, 1e-12)) << shape;
      EXPECT_TRUE(close(gram(q), identity(q), 1e-13)) << shape;
      const auto [u, s, vh] = svd(a);
      const SymInt k = s.size(-1);
      EXPECT_TRUE(close(matmul(u.slice(-1, 0, k) * s.unsqueeze(-2), vh.slice(-2, 0, k)), a, 1e-12))
          << shape;
      EXPECT_TRUE(close(gram(u), identity(u), 1e-13)) << shape;
      EXPECT_TRUE(close(gram(vh), identity(vh), 1e-13)) << shape;
    }
  }
}

TEST_P(Factorisations, OfTinyMatricesAreThoseOfLargerOnesThatHoldThem) {
  for (int64_t m = 1; m <= 8; ++m) {
    for (int64_t n = 1; n <= 8; ++n) {
      const Tensor a = randn({11, m, n}, kF64);
      const int64_t k = std::min(m, n);
      const auto corner = [](In x, int64_t rows, int64_t columns) {
        return x.slice(1, 0, rows).slice(2, 0, columns);
      };
      const Tensor wide = pad(a, {0, 9});
      const auto [q, r] = qr(a);
      EXPECT_TRUE(close(q, corner(std::get<0>(qr(wide)), m, k))) << a.shape();
      EXPECT_TRUE(close(r, corner(std::get<1>(qr(wide)), k, n))) << a.shape();
      const auto [u, s, vh] = svd(a, /*full_matrices=*/false);
      const auto [wide_u, wide_s, wide_vh] = svd(wide);
      EXPECT_TRUE(close(s, wide_s.slice(1, 0, k), 1e-14)) << a.shape();
      EXPECT_TRUE(close(u, corner(wide_u, m, k))) << a.shape();
      EXPECT_TRUE(close(vh, corner(wide_vh, k, n))) << a.shape();
    }
  }
}

TEST_P(Factorisations, OfATinyMatrixHaveTheSameBitsInAnyBatch) {
  const Tensor a = trunc(1.5 * randn({43, 4, 4}, kF64));
  a[3][2][1] = INFINITY;
  const auto results = [](In x) { return tree_leaves(std::tuple(eigh(x), svd(x), qr(x))); };
  const Tensors together = results(a);
  for (int i = 0; i < 43; ++i) {
    const Tensors alone = results(a[i]);
    for (size_t k = 0; k < alone.size(); ++k) {
      EXPECT_TRUE(close(together[k][i], alone[k], 0)) << i << ' ' << k;
      EXPECT_EQ(all(isnan(alone[k])).item<bool>(), i == 3);
    }
  }
}

TEST_P(Factorisations, HaveTheSameBitsOnAnyNumberOfThreads) {
  for (const Shape& shape : {Shape{3001, 4, 4}, Shape{5, 70, 70}, Shape{300, 300}}) {
    const Tensor a = positive_definite(shape);
    const auto results = [&](int threads) {
      set_num_threads(threads);
      return Tensors{cholesky(a), inv(a), std::get<0>(qr(a)), std::get<1>(eigh(a)),
                     std::get<0>(svd(a))};
    };
    const Tensors alone = results(1);
    const Tensors shared = results(3);
    for (size_t i = 0; i < alone.size(); ++i) EXPECT_TRUE(close(shared[i], alone[i], 0)) << i;
  }
}

}  // namespace
}  // namespace lamina::test
