// sparse_jacobian and sparse_hessian as a solver uses them: large, and called again and again.
#include <thread>

#include "test/sparse/compare.h"

namespace lamina::test {
namespace {

constexpr int64_t kLarge = 100'000;

Tensor shifted(X x, int64_t by) { return pad(x, {-by, by}); }
Tensor steps(X x, int64_t dim) { return x.slice(dim, 1) - x.slice(dim, 0, -1); }

// Row i is x[i]² + the sum of k x[i + k] over the band.
Function banded(int64_t reach) {
  return [reach](X x) {
    Tensor y = x * x;
    for (int64_t k = 1; k <= reach; ++k) y = y + k * (shifted(x, k) - shifted(x, -k));
    return y;
  };
}

TEST(SparseJacobian, OfABandTakesAsManyPassesAsItIsWide) {
  const Tensor x = wave({kLarge}, 1);
  const std::vector<double> values = x.to_vector<double>();
  for (const int64_t reach : {1, 3}) {
    const Function f = banded(reach);
    const auto jacobian = sparse_jacobian(f);
    const Matrix matrix = jacobian(x);
    EXPECT_EQ(jacobian.passes(), 2 * reach + 1);
    EXPECT_EQ(matrix.nonZeros(), (2 * reach + 1) * kLarge - reach * (reach + 1));
    int64_t wrong = 0;
    for (int j = 0; j < kLarge; ++j) {
      for (Matrix::InnerIterator entry(matrix, j); entry; ++entry) {
        wrong += entry.value() != (entry.index() == j ? 2 * values[j] : j - entry.index()) ? 1 : 0;
      }
    }
    EXPECT_EQ(wrong, 0);
    EXPECT_TRUE(close(dense_of(jacobian(wave({9}, 2))), dense_jacobian(f, wave({9}, 2))));
  }
}

// Passes and entries at the large size, after a comparison with the dense matrix at a small one.
std::pair<int64_t, int64_t> cost_of(const Function& f, bool second_order = false) {
  const auto sparse = second_order ? sparse_hessian(f) : sparse_jacobian(f);
  const Tensor small = wave({20}, 1);
  EXPECT_TRUE(
      close(dense_of(sparse(small)), (second_order ? dense_hessian : dense_jacobian)(f, small)));
  const int64_t entries = sparse(wave({kLarge}, 1)).nonZeros();
  return {sparse.passes(), entries};
}

using Cost = std::pair<int64_t, int64_t>;

TEST(SparseJacobian, TakesFullRowsAndColumnsApart) {
  EXPECT_EQ(cost_of([](X x) { return sum(cumsum(sin(x), 0) / sum(x * x)); }), Cost(1, kLarge));
  const auto arrowhead = [](X x) { return cat({sum(x * x).view({1}), x.slice(0, 1) * x[0]}); };
  EXPECT_EQ(cost_of(arrowhead), Cost(3, 3 * kLarge - 2));
}

TEST(SparseJacobian, GoesALongWayToFewVariablesOnce) {
  constexpr int64_t kCount = 20'000;
  const Function f = [](X x) { return x * x.slice(0, 0, 33).expand({kCount, -1}).sum(1).sum(); };
  EXPECT_EQ(sparse_jacobian(f)(wave({kCount}, 1)).nonZeros(), 34 * kCount - 33);
}

TEST(SparseHessian, UsesSymmetry) {
  const auto rosenbrock = [](X x) {
    const Tensor head = x.slice(0, 0, -1);
    return sum(100 * square(x.slice(0, 1) - head * head) + square(1 - head));
  };
  EXPECT_EQ(cost_of(rosenbrock, true), Cost(3, 3 * kLarge - 2));
  EXPECT_EQ(cost_of([](X x) { return sum(sin(x * x[0])); }, true), Cost(2, 3 * kLarge - 2));

  const Function membrane = [](X u) { return sum(cos(steps(u, 0))) + sum(cos(steps(u, 1))); };
  const auto second = sparse_hessian(membrane);
  const auto unsymmetric = sparse_jacobian(Function(grad(membrane)));
  const Tensor matrix = dense_of(second(wave({12, 12}, 1)));
  EXPECT_TRUE(close(matrix, dense_of(unsymmetric(wave({12, 12}, 1)))));
  EXPECT_TRUE(close(matrix, matrix.t(), 0));
  EXPECT_LT(second.passes(), unsymmetric.passes());
}

TEST(SparseJacobian, RefusesADenseMatrix) {
  const Tensor x = wave({kLarge}, 1);
  const Function normalised = [](X v) { return v / sum(v); };
  const Function running = [](X v) { return cumsum(v, 0); };
  const Function norm = [](X v) { return sqrt(sum(v * v)); };
  EXPECT_TRUE(throws([&] { sparse_jacobian(normalised)(x); }, "more than max_nonzeros = 50000000"));
  EXPECT_TRUE(throws([&] { sparse_hessian(norm)(x); }, "sparse_hessian: the pattern has more"));
  EXPECT_TRUE(
      throws([&] { sparse_jacobian(running, {.max_nonzeros = 5049})(wave({100}, 1)); }, "5049"));
  EXPECT_EQ(sparse_jacobian(running, {.max_nonzeros = 5050})(wave({100}, 1)).nonZeros(), 5050);
}

TEST(SparseJacobian, RunsInChunks) {
  const Function f = [](X x) { return cat({banded(3)(x), sum(sin(x)).view({1})}); };
  const Tensor x = wave({30}, 1);
  for (const int64_t size : {1, 3}) {
    EXPECT_TRUE(close(dense_of(sparse_jacobian(f, {.chunk_size = size})(x)), dense_jacobian(f, x)));
  }
  EXPECT_TRUE(
      throws([&] { sparse_jacobian(f, {.chunk_size = 0}); }, "chunk_size must be positive"));
}

TEST(SparseJacobian, PassesBackThroughALoopWithNoBound) {
  const Function f = [](X x) {
    return sum(while_loop([](X u) { return abs(u).amax() > 0.1; }, [](X u) { return u / 2; }, x));
  };
  EXPECT_TRUE(close(dense_of(sparse_jacobian(f)(wave({4}, 1))), dense_jacobian(f, wave({4}, 1))));
}

struct Body {
  Tensor position;
  Tensor label;
  Tensor speed;
};
LAMINA_TREE(Body, position, label, speed);

TEST(SparseJacobian, OrdersRowsAndColumnsAsTheTreesDo) {
  const auto f = [](const Body& body, double scale, X mass) {
    return WithAux{std::tuple(body.speed * mass, body.label, body.position.t() * scale), mass};
  };
  const Body body = {f64({{1, 2}, {3, 4}}), tensor({7}), tensor({5.0})};
  const auto jacobian = sparse_jacobian<2, 0>(f);
  for (const double s : {2.0, 3.0}) {
    EXPECT_TRUE(close(dense_of(jacobian(body, s, f64({6}))), f64({{5, 0, 0, 0, 0, 6},
                                                                  {0, s, 0, 0, 0, 0},
                                                                  {0, 0, 0, s, 0, 0},
                                                                  {0, 0, s, 0, 0, 0},
                                                                  {0, 0, 0, 0, s, 0}})));
  }
}

TEST(SparseJacobian, WritesIntoAMatrixThatHasThePattern) {
  const Function f = banded(1);
  const auto jacobian = sparse_jacobian(f);
  EXPECT_TRUE(throws([&] { jacobian.passes(); }, "before the first call"));
  Eigen::SparseMatrix<float> matrix(6, 6);
  matrix.insert(5, 0) = 1;
  EXPECT_TRUE(jacobian.into(matrix, zeros({6})));
  const float* values = matrix.valuePtr();
  const Tensor x = wave({12}, 1, DType::kFloat32).slice(0, 0, 12, 2);
  EXPECT_FALSE(jacobian.into(matrix, x));
  EXPECT_EQ(matrix.valuePtr(), values);
  EXPECT_TRUE(throws([&] { jacobian.into(matrix, arange(6)); }, "not floating point"));
  EXPECT_TRUE(close(dense_of(matrix).to(DType::kFloat32), dense_jacobian(f, x)));
  EXPECT_TRUE(jacobian.into(matrix, zeros({0, 3})));
  EXPECT_EQ(matrix.size(), 0);
}

TEST(SparseJacobian, HoldsForEveryValueOfAParameter) {
  const auto jacobian = sparse_jacobian([](X x, X k) { return k * x; });
  Matrix matrix = jacobian(f64({1, 2}), f64({0, 0}));
  EXPECT_FALSE(jacobian.into(matrix, f64({1, 2}), f64({3, 4})));
  EXPECT_TRUE(close(dense_of(matrix), f64({{3, 0}, {0, 4}})));
}

TEST(SparseJacobian, FollowsAnIndexArgument) {
  const auto jacobian = sparse_jacobian([](X x, X index) { return square(x[index]); });
  const Tensor x = f64({1, 2, 3});
  Matrix matrix = jacobian(x, tensor({0, 1}));
  EXPECT_FALSE(jacobian.into(matrix, x, tensor({0, 1})));
  EXPECT_TRUE(jacobian.into(matrix, x, tensor({2, 0})));
  EXPECT_TRUE(close(dense_of(matrix), f64({{0, 0, 6}, {2, 0, 0}})));
}

TEST(SparseJacobian, FollowsWhatItCaptured) {
  std::vector<int64_t> memory = {1, 2, 3, 0};
  const Tensor next = from_blob(memory.data(), {4});
  const Tensor mask = tensor({true, false, false, true});
  Tensor weights = eye(4, DType::kFloat64);
  const Function f = [&](X x) { return cat({matmul(weights, x * x[next]), sin(x[mask])}); };
  const Tensor x = wave({4}, 1);
  const auto jacobian = sparse_jacobian(f);
  Matrix matrix;
  const auto rebuilds = [&] {
    const bool rebuilt = jacobian.into(matrix, x);
    EXPECT_TRUE(close(dense_of(matrix), dense_jacobian(f, x)));
    return rebuilt;
  };
  EXPECT_TRUE(rebuilds());
  weights[1][1] = 0.0;
  EXPECT_FALSE(rebuilds());
  weights[0][2] = 5.0;
  EXPECT_TRUE(rebuilds());
  memory[3] = 1;
  EXPECT_TRUE(rebuilds());
  mask.copy_(~mask);
  EXPECT_TRUE(rebuilds());
  mask[0] = true;
  EXPECT_TRUE(rebuilds());
  weights = ones_like(weights);
  EXPECT_TRUE(rebuilds());
  EXPECT_FALSE(rebuilds());
}

TEST(SparseJacobian, FollowsACapturedNumberAndFlag) {
  double coupling = 0;
  bool wraps = false;
  const Function f = [&](X x) { return sin(x) + coupling * (wraps ? roll(x, 1) : flip(x, {0})); };
  const Tensor x = wave({4}, 1);
  const auto jacobian = sparse_jacobian(f);
  for (int call = 0; call < 6; ++call) {
    EXPECT_TRUE(close(dense_of(jacobian(x)), dense_jacobian(f, x))) << call;
    coupling += 0.5;
    wraps = call % 3 == 2;
  }
}

TEST(SparseJacobian, TakesAPatternAndChecksIt) {
  // No graph can hold this one.
  const Function f = [](X x) { return x[0].item<double>() > 0 ? x * x : x * x.flip(0); };
  EXPECT_TRUE(throws(
      [&] {
        sparse_jacobian(f)(f64({1, 2}));
      },
      "Or give sparse_jacobian the `pattern`"));
  Eigen::SparseMatrix<bool> diagonal(2, 2);
  diagonal.setIdentity();
  const auto jacobian = sparse_jacobian(f, {.pattern = diagonal});
  Matrix matrix = jacobian(f64({1, 2}));
  EXPECT_TRUE(throws([&] { jacobian.into(matrix, f64({-1, 2})); }, "lacks an entry in row 0"));
  EXPECT_TRUE(close(dense_of(matrix), f64({{2, 0}, {0, 4}})));
  EXPECT_TRUE(throws([&] { jacobian(f64({1, 2, 3})); }, "is 2 by 2, and the matrix is 3 by 3"));

  Eigen::SparseMatrix<bool> row(1, 3);
  for (const int j : {0, 1}) row.insert(0, j) = true;
  const Function total = [](X x) { return sum(x * x); };
  const auto in_reverse = sparse_jacobian(total, {.pattern = row});
  EXPECT_TRUE(close(dense_of(in_reverse(f64({1, 2, 0}))), f64({{2, 4, 0}})));
  EXPECT_TRUE(throws([&] { in_reverse(f64({1, 2, 3})); }, "lacks an entry in column 2"));
  EXPECT_EQ(sparse_jacobian(total, {.pattern = row, .check_pattern = false})(f64({1, 2, 3})).sum(),
            6);

  const Function energy = [](X x) { return sum(exp(steps(x, 0))); };
  Eigen::SparseMatrix<bool> lower(5, 5);
  for (int j = 0; j < 5; ++j) {
    for (int i = j; i < std::min(j + 2, 5); ++i) lower.insert(i, j) = true;
  }
  const Tensor x = wave({5}, 1);
  EXPECT_TRUE(close(dense_of(sparse_hessian(energy, {.pattern = lower, .chunk_size = 3})(x)),
                    dense_hessian(energy, x)));
}

TEST(SparseJacobian, SaysWhatItCannotDo) {
  const Tensor x = wave({3}, 1);
  const auto refuses = [&](const Function& f, const char* text) {
    return throws([&] { sparse_jacobian(f)(x); }, text);
  };
  EXPECT_TRUE(refuses([](X v) { return v.mul_(2); }, "wrote to a float64[3]"));
  EXPECT_TRUE(refuses([](X v) { return v * rand(v.shape()); }, "random numbers"));
  EXPECT_TRUE(throws([&] { sparse_hessian(banded(1))(x); }, "returned float64[3]"));
  const Function outer = [](X v) { return dense_of(sparse_jacobian(banded(1))(v)); };
  EXPECT_TRUE(throws([&] { vmap(outer)(wave({2, 3}, 1)); }, "cannot be made inside vmap"));
  EXPECT_TRUE(close(compile(outer)(x), dense_jacobian(banded(1), x)));
}

TEST(SparseJacobian, TakesTensorsThatRequireGrad) {
  const Tensor weights = f64({2, 0}).requires_grad_();
  const Tensor x = f64({3, 4}).requires_grad_();
  const auto jacobian = sparse_jacobian([&](X v) { return weights * v * v; });
  EXPECT_TRUE(close(dense_of(jacobian(x)), f64({{12, 0}, {0, 0}})));
  const NoGrad constant;
  weights[1] = 1.0;
  EXPECT_TRUE(close(dense_of(jacobian(x)), f64({{12, 0}, {0, 8}})));
  EXPECT_TRUE(weights.requires_grad() && x.requires_grad());
}

TEST(SparseJacobian, ServesManyThreads) {
  const Function f = banded(1);
  const auto jacobian = sparse_jacobian(f);
  std::vector<std::thread> threads;
  threads.reserve(3);
  for (int t = 0; t < 3; ++t) {
    threads.emplace_back([&, t] {
      const Tensor x = wave({5 + t / 2}, t);
      for (int i = 0; i < 3; ++i) EXPECT_TRUE(close(dense_of(jacobian(x)), dense_jacobian(f, x)));
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace lamina::test
