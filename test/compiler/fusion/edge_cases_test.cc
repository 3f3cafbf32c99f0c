// Programs at the limits, which random ones do not reach.
#include <sstream>

#include "test/support/support.h"

namespace lamina::test {
namespace {

// Checks the compiled call against the eager one, and gives how many fused kernels it runs.
int fused_kernels_of(const ListFunction& f, const Tensors& inputs) {
  const auto compiled = compile(f, {.fullgraph = true});
  const Tensors actual = compiled(inputs);
  const Tensors expected = f(inputs);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i])) << i;
  std::istringstream lines(compiled.explain());
  int count = 0;
  for (std::string line; std::getline(lines, line);) count += line.starts_with("  fused(") ? 1 : 0;
  return count;
}

TEST(EdgeCases, SpreadsVeryManyOutputsOverKernels) {
  const ListFunction shifts = [](const Tensors& x) {
    Tensors results(600);
    for (int i = 0; i < 600; ++i) results[i] = x[0] + i;
    return results;
  };
  EXPECT_EQ(fused_kernels_of(shifts, {wave({100}, 1)}), 3);
  const ListFunction stacked = [&](const Tensors& x) { return Tensors{stack(shifts(x))}; };
  // That has one output, and is a scalar program over a batch.
  EXPECT_EQ(fused_kernels_of(stacked, {wave({100}, 1)}), 1);
}

TEST(EdgeCases, SpreadsALongChainOfRowReductionsOverKernels) {
  const ListFunction f = [](const Tensors& x) {
    Tensor y = x[0];
    for (int i = 0; i < 150; ++i) y = y - 0.001 * sum(y, 1, true);
    return Tensors{y};
  };
  EXPECT_EQ(fused_kernels_of(f, {wave({20, 40}, 1)}), 3);
}

TEST(EdgeCases, GivesAMatrixProductThePositiveZeroOfTheEagerCall) {
  const ListFunction f = [](const Tensors& x) { return Tensors{1 / matmul(x[0], x[1])}; };
  for (const int rows : {1, 100}) {
    const Tensors inputs = {-ones({rows, 3}, DType::kFloat64), zeros({3, 2}, DType::kFloat64)};
    EXPECT_EQ(fused_kernels_of(f, inputs), 1);
  }
}

TEST(EdgeCases, JoinsPartsOfChangingLengthsIntoAShortDim) {
  const auto parts = [](const Tensor& x, SymInt n) {
    const auto head = [&](const Tensor& y) { return sum(square(y.narrow(0, 0, n))); };
    return Tensors{cat({x.narrow(0, n, 6 - n), x.narrow(0, 0, n) * 2}), grad(head)(x)};
  };
  const auto from_data = [&](const Tensor& x, const Tensor& n) {
    return parts(x, n.item<SymInt>());
  };
  const auto by_argument = compile(parts, {.dynamic = Dynamic::kAlways});
  const auto by_data = compile(from_data);
  const Tensor x = wave({6}, 1);
  for (const int n : {3, 2, 4, 5}) {
    for (size_t i = 0; i < 2; ++i) {
      EXPECT_TRUE(close(by_argument(x, SymInt(n))[i], parts(x, n)[i])) << n;
      EXPECT_TRUE(close(by_data(x, tensor(n))[i], parts(x, n)[i])) << n;
    }
  }
  EXPECT_EQ(by_argument.stats().compilations, 1);
  EXPECT_EQ(by_data.stats().compilations, 1);
}

}  // namespace
}  // namespace lamina::test
