// What needs neither a GPU nor the toolkit: the arguments that NVIDIA's libraries are given, and
// the errors where there is no device.
#include <climits>

#include "lamina/backends/cuda/calls/translation.h"
#include "lamina/backends/cuda/cuda.h"
#include "lamina/test/support/support.h"

namespace lamina::internal::gpu {
namespace {

using test::throws;

TEST(NoDevice, AnyUseIsAnErrorThatSaysWhy) {
  if (cuda::is_available()) GTEST_SKIP() << "there is a GPU";
  EXPECT_EQ(cuda::device_count(), 0);
  const std::function<void()> uses[] = {
      [] { ones({2}).to(Device::cuda()); },
      [] { zeros({0}, Device::cuda()); },
      [] { rand({2}, Device::cuda()); },
      [] { cuda::synchronize(); },
      [] { cuda::StreamScope scope(nullptr); },
      [] { compile([] { return ones({2}, Device::cuda()) * 2; })(); }};
  for (const auto& use : uses) EXPECT_TRUE(throws(use, "cuda:0 cannot be used: "));
}

TEST(Blas, ARowMajorMatrixIsItsOwnTransposeInColumnMajorOrder) {
  EXPECT_EQ(blas_operand({3, 5}, {5, 1}), (BlasOperand{false, 5, 0}));
  EXPECT_EQ(blas_operand({3, 5}, {8, 1}), (BlasOperand{false, 8, 0}));
  EXPECT_EQ(blas_operand({3, 5}, {1, 4}), (BlasOperand{true, 4, 0}));
  const Gemm g = gemm_of({2, 7, 3, 5}, 4, {false, 4, 12}, {true, 9, 0});
  EXPECT_EQ(Dims({g.m, g.n, g.k, g.batch}), Dims({5, 3, 4, 14}));
  EXPECT_EQ(g.a, (BlasOperand{true, 9, 0}));
  EXPECT_EQ(g.b, (BlasOperand{false, 4, 12}));
  EXPECT_EQ(g.c, (BlasOperand{false, 5, 15}));
}

// cuBLAS finds element (i, j) of the stored matrix at i + j * ld, and needs ld >= its rows.
TEST(Blas, EveryOperandThatIsAcceptedIsAddressedRightly) {
  int accepted = 0;
  for (int64_t code = 0; code < int64_t{3} * 3 * 6 * 6; ++code) {
    const Dims shape = {code % 3 + 1, code / 3 % 3 + 1};
    const Dims strides = {code / 9 % 6, code / 54};
    const std::optional<BlasOperand> x = blas_operand(shape, strides);
    if (!x) continue;
    ++accepted;
    EXPECT_GE(x->leading, shape[x->transposed ? 0 : 1]) << shape << strides;
    for (int64_t i = 0; i < shape[0]; ++i) {
      for (int64_t j = 0; j < shape[1]; ++j) {
        EXPECT_EQ(x->transposed ? i + j * x->leading : j + i * x->leading,
                  i * strides[0] + j * strides[1]);
      }
    }
  }
  EXPECT_GT(accepted, 150);
}

TEST(Blas, RefusesRowsThatOverlapAndBatchesWithTwoStrides) {
  EXPECT_FALSE(blas_operand({3, 5}, {0, 1}));
  EXPECT_FALSE(blas_operand({3, 5}, {4, 1}));
  EXPECT_FALSE(blas_operand({3, 5}, {10, 2}));
  EXPECT_FALSE(blas_operand({2, 4, 3, 5}, {0, 15, 5, 1}));
  EXPECT_EQ(blas_operand({2, 1, 4, 3, 5}, {80, 7, 20, 5, 1}), (BlasOperand{false, 5, 20}));
  EXPECT_EQ(blas_operand({2, 4, 3, 5}, {0, 0, 5, 1}), (BlasOperand{false, 5, 0}));
}

TEST(Blas, KnowsWhatFitsAnIntAndHowOperandsAreAligned) {
  constexpr int64_t kMost = INT_MAX;
  EXPECT_TRUE(gemm_of({kMost, 2}, 2, {false, kMost, 0}, {false, 2, 0}).is_small());
  EXPECT_FALSE(gemm_of({kMost + 1, 2}, 2, {false, 2, 0}, {false, 2, 0}).is_small());
  EXPECT_FALSE(gemm_of({2, 2}, 2, {false, kMost + 1, 0}, {false, 2, 0}).is_small());
  alignas(512) static const char kMemory[512] = {};
  EXPECT_EQ(alignment_of(kMemory, {false, 512, 0}, 2), 256);
  EXPECT_EQ(alignment_of(kMemory + 6, {false, 512, 0}, 2), 2);
  EXPECT_EQ(alignment_of(kMemory, {false, 12, 0}, 2), 8);
  EXPECT_EQ(alignment_of(kMemory, {false, 16, 18}, 2), 4);
}

// cuDNN needs y = 1 + (x + 2 padding - ((w - 1) dilation + 1)) / stride.
TEST(Dnn, TakesOnlyTheOutputSizeThatItsFormulaGives) {
  ConvShapes shapes = {{2, 6, 10, 9}, {4, 3, 3, 2}, {2, 4, 5, 7}, {2, 1}, {1, 0}, {1, 2}, 2};
  const DnnConvolution c = dnn_convolution(shapes).value();
  EXPECT_EQ(c.x, (std::array{2, 6, 10, 9}));
  EXPECT_EQ(c.w, (std::array{4, 3, 3, 2}));
  EXPECT_EQ(c.y, (std::array{2, 4, 5, 7}));
  EXPECT_EQ(Dims({c.stride[0], c.padding[0], c.dilation[1], c.groups}), Dims({2, 1, 2, 2}));
  shapes.y[2] = 6;
  EXPECT_FALSE(dnn_convolution(shapes));
  // Division in C++ would round the negative room up to zero.
  EXPECT_FALSE(
      dnn_convolution({{1, 1, 2, 2}, {1, 1, 3, 1}, {1, 1, 1, 2}, {2, 1}, {0, 0}, {1, 1}, 1}));
}

TEST(Dnn, RefusesEmptyTensorsAndThoseThatAnIntCannotIndex) {
  const auto takes = [](int64_t images, int64_t stride) {
    return dnn_convolution(
               {{images, 1, 1, 2}, {1, 1, 1, 1}, {images, 1, 1, 2}, {stride, 1}, {0, 0}, {1, 1}, 1})
        .has_value();
  };
  EXPECT_TRUE(takes((1 << 30) - 1, INT_MAX));
  EXPECT_FALSE(takes(1 << 30, 1));
  EXPECT_FALSE(takes(0, 1));
  EXPECT_FALSE(takes(1, int64_t{INT_MAX} + 1));
}

TEST(Solver, TheLeadingDimensionIsTheRowsAndAtLeastOne) {
  const SolverStack s = solver_stack({7, 5, 3});
  EXPECT_EQ(Dims({s.count, s.rows, s.columns, s.leading, s.stride}), Dims({7, 5, 3, 5, 15}));
  EXPECT_EQ(solver_stack({1, 0, 3}).leading, 1);
  EXPECT_EQ(solver_stack({9, 46340, 46340}).stride, 2147395600);
  EXPECT_TRUE(throws([] { solver_stack({1, 46341, 46341}); }, "fewer than 2^31 elements"));
  EXPECT_TRUE(suits_batched_jacobi(solver_stack({2, 32, 32})));
  EXPECT_FALSE(suits_batched_jacobi(solver_stack({2, 33, 2})));
}

}  // namespace
}  // namespace lamina::internal::gpu
