// Statistics, running totals, sorting and merging, where the conformance cases say little.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "test/support/support.h"

namespace lamina::test {
namespace {

using In = const Tensor&;
constexpr DType kF64 = DType::kFloat64;

TEST(Sort, IsStableAtEveryLengthWithNaNLast) {
  for (const DType dtype : {DType::kFloat32, kF64, DType::kInt64}) {
    for (const int64_t n : {40, 300, 5000}) {
      Tensor x = round(tan(wave({n}, 1) * 1.57) * 3);
      if (dtype != DType::kInt64) x = where(x == 2, NAN, where(x == -2, -INFINITY, x / 7));
      x = x.to(dtype);
      const std::vector<double> values = x.to_vector<double>();
      for (const bool descending : {false, true}) {
        std::vector<int64_t> order(n);
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, [&](int64_t i, int64_t j) {
          if (descending) std::swap(i, j);
          return !std::isnan(values[i]) && !(values[i] >= values[j]);
        });
        const Tensor expected = tensor(order);
        EXPECT_TRUE(close(argsort(stack({x, x}, 1), 0, descending).select(1, 1), expected));
        for (const int64_t k : {int64_t{1}, n / 9, n / 2})
          EXPECT_TRUE(close(std::get<1>(topk(x, k, 0, descending)), expected.slice(0, 0, k))) << k;
      }
    }
  }
}

TEST(Sort, IsStableWhereALongLineIsSplitIntoBuckets) {
  constexpr int64_t kLength = (1 << 20) + 77;
  const Tensor noise = tan(wave({kLength}, 1) * 1.57);
  const Tensor outliers = full({kLength}, 3.0);
  outliers[5] = -INFINITY;
  outliers[6] = 4;
  for (const Tensor& x : {noise.to(DType::kFloat32), where(noise > 30, NAN, round(noise * 9)),
                          (noise * 1e4).to(DType::kInt64), outliers}) {
    for (const bool descending : {false, true}) {
      const auto [sorted, order] = sort(x, 0, descending);
      const Tensor values = nan_to_num(sorted.to(kF64), 1e300) * (descending ? -1 : 1);
      const Tensor rises = diff(values);
      EXPECT_TRUE(all((rises > 0) | ((rises == 0) & (diff(order) > 0)))) << x.type();
      for (const int64_t k : {int64_t{100}, kLength / 3})
        EXPECT_TRUE(close(std::get<1>(topk(x, k, 0, descending)), order.slice(0, 0, k)));
    }
  }
}

TEST(ScatterAdd, RefusesABadIndexAnywhereInALongVectorOrIntoNothing) {
  const Tensor index = zeros({100003}, DType::kInt64);
  const Tensor source = ones({100003});
  EXPECT_TRUE(close(scatter_add(zeros({2}), 0, index, source), tensor({100003.0, 0.0})));
  EXPECT_TRUE(throws([&] { scatter_add(zeros({0}), 0, index, source); }, "index 0 is out of"));
  index[100002] = -1;
  EXPECT_TRUE(throws([&] { scatter_add(zeros({2}), 0, index, source); },
                     "scatter_add: index -1 is out of range for dim 0 of size 2"));
}

TEST(Searchsorted, GivesManyValuesWhatItGivesEachAlone) {
  const Tensor values = cat({round(wave({200}, 1) * 12), f64({NAN, INFINITY, -0.0, -INFINITY, 0})});
  for (int n = 0; n < 35; ++n) {
    const Tensor unsorted = round(wave({n}, 2) * 10);
    const Tensor entries = std::get<0>(sort(where(unsorted > 8, NAN, unsorted)));
    for (const Tensor& sequence : {entries, entries.to(DType::kFloat32), unsorted}) {
      for (const bool right : {false, true}) {
        const Tensor x = values.to(sequence.dtype());
        const Tensor alone =
            searchsorted(sequence.expand({x.numel(), n}).clone(), x.unsqueeze(1), {.right = right});
        EXPECT_TRUE(close(searchsorted(sequence, x, {.right = right}), alone.squeeze(1))) << n;
      }
    }
  }
}

TEST(Searchsorted, CountsTheEntriesBeforeEachValue) {
  for (int n = 0; n < 20; ++n) {
    const Tensor entries = floor(arange(n, kF64) / 2);
    const Tensor values = arange(-1, 11, 0.5, kF64);
    EXPECT_TRUE(close(searchsorted(entries, values), sum(entries < values.unsqueeze(1), 1)));
    EXPECT_TRUE(
        close(bucketize(values, entries, false, true), sum(entries <= values.unsqueeze(1), 1)));
  }
  const Tensor with_nan = f64({1, NAN, NAN});
  EXPECT_TRUE(close(searchsorted(with_nan, f64({INFINITY, NAN})), tensor({1, 1})));
  EXPECT_TRUE(close(searchsorted(with_nan, f64({INFINITY, NAN}), {.right = true}), tensor({1, 3})));
}

TEST(Unique, GivesValuesPositionsAndCounts) {
  const auto [values, inverse, counts] = unique(tensor({{3, 1, 3}, {7, 3, 1}}));
  EXPECT_TRUE(close(values, tensor({1, 3, 7})));
  EXPECT_TRUE(close(inverse, tensor({{1, 0, 1}, {2, 1, 0}})));
  EXPECT_TRUE(close(counts, tensor({2, 3, 1})));
  EXPECT_EQ(unique(zeros({0, 2})).values.shape(), Shape{0});
  const auto fast = compile([](In x) { return unique(x).values; });
  EXPECT_TRUE(close(fast(f64({2, 2, 2})), f64({2})));
  EXPECT_TRUE(close(fast(f64({2, NAN, 0})), f64({0, 2, NAN})));
}

TEST(Histc, IncludesBothEndsAndLeavesOutTheRest) {
  EXPECT_TRUE(close(histc(f64({0, 1, 1.5, 4, 5, -1, NAN}), 4, 0, 4), f64({1, 2, 0, 1})));
  EXPECT_TRUE(close(histc(f64({2, 8, 3}), 2), f64({2, 1})));
  EXPECT_TRUE(close(histc(f64({5, 5}), 3), f64({0, 2, 0})));
  EXPECT_TRUE(throws([] { histc(f64({1, INFINITY})); }, "pass min and max"));
}

TEST(Quantile, InterpolatesAsAskedAndLetsNaNWin) {
  const Tensor x = f64({{4, 1, 2, 8}, {1, NAN, 2, 3}});
  for (const auto& [mode, value] : {std::pair("linear", 2.4),
                                    {"lower", 2.0},
                                    {"higher", 4.0},
                                    {"midpoint", 3.0},
                                    {"nearest", 2.0}}) {
    EXPECT_TRUE(close(quantile(x, 0.4, 1, false, mode), f64({value, NAN}))) << mode;
  }
  EXPECT_TRUE(close(std::get<0>(median(x, 1)), f64({2, NAN})));
  EXPECT_TRUE(close(quantile(f64({1, INFINITY}), f64({0, 1})), f64({1, INFINITY})));
  EXPECT_TRUE(throws([&] { quantile(x, f64({1.5})); }, "outside [0, 1]"));
}

TEST(RunningTotals, HandleTiesNaNAndInfinities) {
  const auto [values, positions] = cummax(f64({1, 3, 3, 2, NAN, 9}), 0);
  EXPECT_TRUE(close(values, f64({1, 3, 3, 3, NAN, NAN})));
  EXPECT_TRUE(close(positions, tensor({0, 1, 2, 2, 4, 4})));
  EXPECT_TRUE(close(logcumsumexp(f64({-INFINITY, -INFINITY, -900, 900, 900}), 0),
                    f64({-INFINITY, -INFINITY, -900, 900, 900 + std::log(2)})));
}

TEST(Logcumsumexp, HasTheDerivativesOfItsDefinition) {
  const Tensor x = 9 * wave({11}, 1);
  EXPECT_TRUE(close(jacfwd([](In v) { return logcumsumexp(v, 0); })(x),
                    tril(exp(x) / cumsum(exp(x), 0).unsqueeze(1)), 1e-14));
}

TEST(Cov, CountsARepeatedObservationAsItsCopies) {
  const Tensor x = wave({2, 3}, 1);
  const Tensor counts = tensor({3, 1, 2});
  const Tensor weights = tensor({0.1, 0.7, 0.3});
  EXPECT_TRUE(close(cov(x, {.fweights = counts, .aweights = weights}),
                    cov(repeat_interleave(x, counts, 1),
                        {.aweights = repeat_interleave(weights.to(kF64), counts)}),
                    1e-14));
}

TEST(ScatterReduce, SharesTheDerivativeAmongTiesAndLetsNaNWin) {
  const Tensor index = tensor({0, 0, 1, 1});
  const auto f = [&](In x, In source) { return sum(scatter_reduce(x, 0, index, source, "amax")); };
  const auto [dx, dsource] = grad<0, 1>(f)(f64({5, 0, 7}), f64({5, 5, 1, 2}));
  EXPECT_TRUE(close(dx, f64({1.0 / 3, 0, 1})));
  EXPECT_TRUE(close(dsource, f64({1.0 / 3, 1.0 / 3, 0, 1})));
  for (const char* extreme : {"amax", "amin"}) {
    EXPECT_TRUE(close(scatter_reduce(f64({0, 0}), 0, index, f64({NAN, 1, 2, 2}), extreme, false),
                      f64({NAN, 2})));
  }
}

TEST(Merges, ReplaceOnlyTheirPart) {
  const Tensor x = zeros({2, 3}, kF64);
  EXPECT_TRUE(close(select_scatter(x, f64({1, 2}), 1, -1), f64({{0, 0, 1}, {0, 0, 2}})));
  EXPECT_TRUE(
      close(slice_scatter(x, ones({2, 2}, kF64), 1, {}, {}, 2), f64({{1, 0, 1}, {1, 0, 1}})));
  EXPECT_TRUE(close(x, zeros_like(x)));
  EXPECT_TRUE(throws([&] { masked_scatter(x, x == 0, f64({1, 2})); }, "than the source has"));
}

TEST(Shifts, ShiftEveryBitOutBeyondTheWidth) {
  const Tensor counts = tensor({0, 2, 63, 64, -1});
  EXPECT_TRUE(close(bitwise_left_shift(-5, counts), tensor({-5L, -20L, INT64_MIN, 0L, 0L})));
  EXPECT_TRUE(close(bitwise_right_shift(-5, counts), tensor({-5, -2, -1, -1, -1})));
  EXPECT_TRUE(
      close(bitwise_left_shift(tensor({200}, DType::kUInt8), 1), tensor({144}, DType::kUInt8)));
}

TEST(Kron, MixesProducts) {
  const Tensor a = wave({2, 3}, 1), b = wave({4, 2}, 2), x = wave({3}, 3), y = wave({2}, 4);
  EXPECT_TRUE(close(mv(kron(a, b), kron(x, y)), kron(mv(a, x), mv(b, y))));
  EXPECT_TRUE(close(kron(f64({1, 2}), f64({{1}, {10}})), f64({{1, 2}, {10, 20}})));
}

TEST(Distances, AreAccurateForClosePoints) {
  const Tensor x = f64({{1e9, 0}, {1e9 + 3, 4}, {1e9, 1}});
  EXPECT_TRUE(close(pdist(x), f64({5, 1, std::sqrt(18)}), 1e-15));
  EXPECT_TRUE(close(cdist(x, x, 1)[1], f64({7, 0, 6}), 0));
}

TEST(TridiagonalSolve, PivotsAndBroadcasts) {
  for (const int n : {1, 2, 8}) {
    const Tensor lower = wave({n - 1}, 1) + 2, upper = wave({3, n - 1}, 2) + 2;
    const Tensor middle = n == 1 ? f64({2}) : where(arange(n) == 0, 0, wave({n}, 3));
    const Tensor a = diag(middle) + diag_embed(lower, -1) + diag_embed(upper, 1);
    const Tensor b = wave({n, 2}, 4);
    EXPECT_TRUE(close(matmul(a, tridiagonal_solve(lower, middle, upper, b)), b.expand({3, n, 2})));
    const Tensor x = compile(tridiagonal_solve)(lower, middle, upper[0], b.select(1, 0));
    EXPECT_TRUE(close(mv(a[0], x), b.select(1, 0)));
  }
  EXPECT_TRUE(derivatives_agree(
      [](const Tensors& v) { return Tensors{tridiagonal_solve(v[0], v[1], v[2], v[3])}; },
      {f64({3, 0.2}), f64({1, 2, 4}), f64({1, -1}), f64({1, 2, 3})}));
  const auto singular = [](In d) { return tridiagonal_solve(f64({1}), d, f64({1}), d); };
  EXPECT_TRUE(throws([&] { singular(f64({1, 1})); }, "singular"));
  EXPECT_TRUE(throws([&] { compile(singular)(f64({1, 1})); }, "singular"));
}

TEST(AssociativeScan, EqualsALoopForAnOperationThatDoesNotCommute) {
  const auto after = [](In earlier, In later) { return matmul(later, earlier); };
  for (const int n : {0, 1, 2, 7, 12}) {
    const Tensor factors = wave({n, 2, 2}, 1);
    for (const bool reverse : {false, true}) {
      const auto step = [&](In total, In x) {
        return std::tuple(after(total, x), after(total, x));
      };
      const Tensor expected = std::get<1>(scan(step, eye(2, kF64), factors, {.reverse = reverse}));
      EXPECT_TRUE(close(associative_scan(after, factors, {.reverse = reverse}), expected)) << n;
    }
  }
  using Affine = std::pair<Tensor, Tensor>;
  const auto compose = [](const Affine& f, const Affine& g) {
    return Affine(g.first * f.first, g.first * f.second + g.second);
  };
  const auto recurrence = [&](const Tensors& v) {
    return Tensors{associative_scan(compose, Affine(v[0], v[1]), {.dim = -1}).second};
  };
  EXPECT_TRUE(close(recurrence({f64({{2, 2, 2}}), f64({{1, 1, 1}})})[0], f64({{1, 3, 7}})));
  EXPECT_TRUE(derivatives_agree(recurrence, {wave({2, 5}, 1), wave({2, 5}, 2)}));
  EXPECT_TRUE(throws([] { associative_scan([](In a, In b) { return sum(a + b); }, ones({4})); },
                     "turned two of"));
}

TEST(SwitchOn, RunsOnlyTheNamedBranch) {
  const auto f = [](In x, In i) {
    return switch_on(i,
                     std::tuple([](In v) { return -v; }, [](In v) { return sqrt(v); },
                                [](In v) { return v * v; }),
                     x);
  };
  EXPECT_TRUE(close(vmap(grad(f))(f64({-1, 4, -3}), tensor({0, 1, 2})), f64({-1, 0.25, -6})));
  const auto fast = compile(f, {.fullgraph = true});
  for (const int i : {0, 1, 2}) EXPECT_TRUE(close(fast(f64(4), tensor(i)), f64({-4, 2, 16})[i]));
  EXPECT_TRUE(throws([&] { fast(f64(4), tensor(3)); }, "switch_on: index 3 is out of range"));
  const std::vector<Function> lone = {[](In v) { return v + 1; }};
  EXPECT_TRUE(close(switch_on(tensor(0), lone, f64(1)), f64(2)));
  EXPECT_TRUE(throws([&] { switch_on(tensor(-1), lone, f64(1)); }, "out of range"));
}

TEST(AsStrided, IsAViewThatCountsFromTheFirstElement) {
  const Tensor x = arange(12, kF64);
  EXPECT_TRUE(close(as_strided(x, {2, 3}, {1, 4}, 1), f64({{1, 5, 9}, {2, 6, 10}})));
  EXPECT_TRUE(close(as_strided(x.slice(0, 8), {2, 2}, {0, 3}), f64({{8, 11}, {8, 11}})));
  EXPECT_EQ(as_strided(x, {0, 5}, {9, 9}, 12).shape(), (Shape{0, 5}));
  EXPECT_EQ(empty_strided({2, 3}, {1, 4}).strides(), (Shape{1, 4}));

  const auto doubled_diagonal = [](In a) {
    Tensor b = clone(a);
    as_strided(b, {3}, {4}) *= 2;
    return b;
  };
  const Tensor a = wave({2, 3, 3}, 1);
  EXPECT_TRUE(close(doubled_diagonal(a[0]), a[0] * (1 + eye(3))));
  EXPECT_TRUE(close(compile(vmap(doubled_diagonal))(a), a * (1 + eye(3))));
  const auto windows = [](const Tensors& v) {
    return Tensors{square(as_strided(clone(v[0]), {3, 2}, {1, 1}, 2))};
  };
  EXPECT_TRUE(derivatives_agree(windows, {wave({2, 3}, 1)}));
}

TEST(AsStrided, RefusesWhatLiesOutsideTheTensor) {
  const auto refuses = [](const Shape& shape, const Shape& strides, int offset, const char* text) {
    return refuses_everywhere([&](In x) { return as_strided(x, shape, strides, offset); }, {6},
                              text);
  };
  EXPECT_TRUE(refuses({2, 3}, {3, 1}, 1, "reaches outside"));
  EXPECT_TRUE(refuses({2}, {1}, -1, "reaches outside"));
  EXPECT_TRUE(refuses({2}, {-1}, 3, "none negative"));
  EXPECT_TRUE(refuses({2}, {1, 1}, 0, "a stride for each dim"));
  EXPECT_TRUE(refuses({5}, {int64_t{1} << 62}, 0, "too large"));
  EXPECT_TRUE(throws([] { as_strided(ones({2, 3}).t(), {2}, {1}); }, "must be contiguous"));
}

}  // namespace
}  // namespace lamina::test
