// The kernels at the sizes, strides and values that the conformance cases are too small to reach.
#include <cmath>

#include "lamina/test/compiler/fusion/random_programs.h"
#include "lamina/test/cuda/on_device.h"

namespace lamina::test {
namespace {

using Kernels = OnDevice;
constexpr DType kFloat = DType::kFloat32;

// From 0 to count - 1, irregularly.
Tensor integers(const Shape& shape, int64_t count, double seed = 1) {
  return (abs(wave(shape, seed)) * 1e6).to(DType::kInt64) % count;
}

TEST_F(Kernels, MapAnyStridesAndMoreElementsThanTheGridHasThreads) {
  EXPECT_TRUE(agrees(
      [](const Tensors& x) {
        return Tensors{x[0].t() * x[1] + 2, flip(x[0], {0, 1})};
      },
      {wave({211, 190}, 1), wave({211}, 2)}));
}

TEST_F(Kernels, ConvertBetweenDtypesAsTheCpuDoes) {
  const Tensor values = cat({f64({0.0, -0.0, 448, 464.1, 57344, 61440, 65520, 1e-3, 3e-8, 1e30,
                                  -1e19, HUGE_VAL, -HUGE_VAL, NAN, 255.9, -129.5}),
                             wave({200}, 1) * exp2(arange(200).to(DType::kFloat64) / 6 - 18)});
  for (const DType dtype : {DType::kBool, DType::kUInt8, DType::kInt64, DType::kFloat8E4M3FN,
                            DType::kFloat8E5M2, DType::kFloat16, DType::kBFloat16}) {
    EXPECT_TRUE(agrees(
        [&](const Tensors& x) {
          return Tensors{x[0].to(dtype), x[0].to(dtype).to(DType::kFloat64)};
        },
        {values}, 0))
        << dtype;
  }
}

TEST_F(Kernels, TransformAndFactoriseComplexTensors) {
  const Tensor z = complex(wave({3, 4, 4}, 1), sin(5 * wave({3, 4, 4}, 2)));
  EXPECT_TRUE(agrees(
      [](const Tensors& x) {
        Tensors results = {hfftn(x[0], {5, 3}, {2, 0}), ihfft2(imag(x[0])), eigvals(x[0]),
                           det(x[0].mT())};
        // More lengths than there are plans.
        for (int64_t n = 1; n <= 20; ++n) results.push_back(irfft(x[0][0], n));
        return results;
      },
      {z}));
  EXPECT_TRUE(agrees_compiled(
      [](const Tensors& x) { return Tensors{fft(x[0] * x[0]) + det(x[0])[1]}; }, {z}));
}

TEST_F(Kernels, IntegerArithmeticWraps) {
  const Tensor a = tensor({INT64_MIN, INT64_MAX, int64_t{-7}, int64_t{3}});
  const Tensor b = tensor({-1, 2, 2, -2});
  EXPECT_TRUE(agrees(
      [](const Tensors& x) {
        return Tensors{x[0] * x[1],      x[0] - x[1],    abs(x[0]), div(x[0], x[1], "trunc"),
                       fmod(x[0], x[1]), pow(x[0], x[1])};
      },
      {a, b}));
}

TEST_F(Kernels, ReduceRowsColumnsAndEverythingInSeveralPasses) {
  Tensor x = wave({70, 3, 101}, 1);
  const auto all = [](const Tensors& x) {
    return Tensors{sum(x[0]),
                   sum(x[0], 0),
                   sum(x[0], {0, 2}),
                   sum(x[0].mT(), 1),
                   amax(x[0], {0, 1}),
                   argmax(x[0]),
                   argmin(x[0], 0),
                   argmax(floor(x[0] * 3), 2),
                   sum(x[0].reshape({-1, 3}), 0),
                   sum(x[0][0][0].expand({5000, 101}).t(), 0).slice(0, 0, 9)};
  };
  EXPECT_TRUE(agrees(all, {x}));
  x[40][1][7] = NAN;
  x[66][1][7] = NAN;
  EXPECT_TRUE(agrees(
      [](const Tensors& x) {
        return Tensors{amax(x[0]), argmin(x[0]), argmax(x[0], 0)};
      },
      {x}));
}

TEST_F(Kernels, ALongFloatSumDoesNotDrift) {
  EXPECT_FLOAT_EQ(full({200000}, 0.1, {kFloat, Device::cuda()}).sum().item<float>(), 20000);
}

TEST_F(Kernels, ScanLongLinesInBothDirections) {
  const auto scans = [](const Tensors& x) {
    const auto reversed =
        std::get<1>(vjp([](const Tensor& y) { return cumsum(y, 1); }, x[0]))(x[0]);
    return Tensors{cumsum(x[0], 1), cumsum(x[0].flatten(), 0),
                   reversed,        cumprod(x[0] / 9 + 1, 1),
                   cumsum(x[1], 0), cumsum(x[1].reshape({2, -1}), 1)};
  };
  EXPECT_TRUE(agrees(scans, {wave({2, 700, 3}, 1), integers({5000}, 9)}));
}

TEST_F(Kernels, SortLongLinesStablyWithNanLast) {
  Tensor x = floor(wave({3, 300}, 1) * 9);
  x[1][5] = NAN;
  x[1][9] = -0.0;
  for (const DType dtype : {kFloat, DType::kFloat64, DType::kInt64}) {
    const auto sorts = [](const Tensors& x) {
      return Tensors{argsort(x[0], 1),
                     argsort(x[0].t(), 0, true),
                     argsort(x[0][1], 0),
                     argsort(x[0], 0),
                     std::get<1>(topk(x[0], 7, 1)),
                     searchsorted(std::get<0>(sort(x[0], 1)), x[0])};
    };
    EXPECT_TRUE(agrees(sorts, {x.to(dtype)})) << dtype;
  }
}

TEST_F(Kernels, ScatterRepeatedIndicesInOrder) {
  const auto scatters = [](const Tensors& x) {
    const Tensor each = x[1].unsqueeze(1).expand({-1, 5}).contiguous();
    return Tensors{index_add(x[0], 0, x[1], x[2]),
                   index_copy(x[0], 0, x[1], x[2]),
                   scatter(x[0], 0, each, x[2]),
                   scatter_add(x[0], 0, each, x[2]),
                   x[0][x[1]],
                   nonzero(x[2] > 0),
                   grad([](const Tensor& y) { return (y.unfold(0, 4, 1) * 3).sum(); })(x[2])};
  };
  // In the same order, the sums have the same bits.
  EXPECT_TRUE(agrees(scatters, {wave({11, 5}, 1), integers({400}, 11), wave({400, 5}, 2)}, 0));
}

TEST_F(Kernels, AddRowsInOrderWhetherTheirIndicesAreSearchedOrSorted) {
  const auto add_rows = [](const Tensors& x) {
    return Tensors{index_add(x[0], 0, x[1], x[2]),
                   index_add(x[0].t(), 1, x[1].slice(0, 0, {}, 2), x[2].slice(0, 0, {}, 2).t())};
  };
  // More indices than a block searches at once, more columns than it has threads, all in one place,
  // and too many places to search for.
  const int64_t cases[][3] = {{3, 9001, 2}, {5, 40, 300}, {1, 700, 1}, {17000, 900, 1}};
  for (const auto& [places, count, columns] : cases) {
    EXPECT_TRUE(agrees(
        add_rows,
        {wave({places, columns}, 1, kFloat), integers({count}, std::min<int64_t>(places, 50)),
         wave({count, columns}, 2, kFloat)},
        0))
        << places;
  }
}

TEST_F(Kernels, MultiplyEveryLayoutOfEveryFloat) {
  const auto products = [](const Tensors& x) {
    const Tensor& a = x[0];
    const Tensor& b = x[1];
    return Tensors{matmul(a, b),
                   matmul(b.mT(), a.mT()),
                   matmul(a.slice(3, 1, 4), b.slice(2, 1, 4)),
                   matmul(a.slice(3, 0, 6, 2), b.slice(2, 0, 3)),
                   matmul(a.transpose(0, 1), b.transpose(0, 1)),
                   matmul(a.slice(0, 0, 1), b.slice(1, 0, 1)),
                   matmul(a[0][0][0].expand({4, 6}), b[1][1]),
                   matmul(a[0][0][1], b[0][0].select(1, 2)),
                   matmul(a.slice(3, 0, 0), b.slice(2, 0, 0))};
  };
  for (const DType dtype : {kFloat, DType::kFloat64, DType::kFloat16, DType::kBFloat16,
                            DType::kFloat8E5M2, DType::kInt64}) {
    EXPECT_TRUE(agrees(
        products,
        {floor(wave({2, 3, 5, 6}, 1) * 4).to(dtype), floor(wave({2, 3, 6, 7}, 2) * 4).to(dtype)},
        0))
        << dtype;
  }
}

TEST_F(Kernels, ConvolveWithBothGradients) {
  const ConvOptions cases[] = {{.stride = {2, 1}, .padding = {1, 2}, .groups = 2},
                               {.dilation = {2, 1}, .groups = 2},
                               {.padding = "same", .groups = 2}};
  for (const ConvOptions& options : cases) {
    const auto loss = [&](const Tensors& x) {
      return square(conv2d(x[0].slice(0, 1), x[1], {}, options)).sum();
    };
    for (const DType dtype : {kFloat, DType::kFloat64}) {
      // The gradient of few filters is cuDNN's, and that of more is a product.
      for (const Shape& weight : {Shape{6, 2, 2, 3}, Shape{10, 2, 2, 3}}) {
        EXPECT_TRUE(agrees(grad(loss), {wave({3, 4, 7, 5}, 1, dtype) / 4, wave(weight, 2, dtype)}));
      }
    }
  }
}

TEST_F(Kernels, FactoriseOneMatrixABatchAndLargeOnes) {
  for (const Shape& shape : {Shape{4, 4}, Shape{2, 3, 4, 4}, Shape{2, 33, 33}}) {
    const auto all = [](const Tensors& x) {
      const Tensor& a = x[0];
      const Tensor definite = matmul(a, a.mT()) + eye(a.size(-1), a.options());
      const Tensor wide = a.slice(-2, 1);
      const auto [values, vectors] = eigh(definite);
      const auto [u, s, vh] = svd(wide, false);
      const auto [q, r] = qr(wide.mT(), "complete");
      return Tensors{cholesky(definite),
                     solve(a, wide.mT()),
                     solve(x[1], a),
                     det(a),
                     values,
                     vectors,
                     u,
                     s,
                     vh,
                     q,
                     r,
                     pinv(wide),
                     matrix_exp(a.slice(-1, 0, 3).slice(-2, 0, 3) * 5)};
    };
    manual_seed(1);
    EXPECT_TRUE(agrees(
        all, {randn(shape, DType::kFloat64), randn({shape.back(), shape.back()}, DType::kFloat64)},
        1e-8))
        << shape;
  }
}

TEST_F(Kernels, OneMatrixThatIsNotFiniteSpoilsNoOther) {
  const Tensor a = wave({3, 3, 3}, 1) + eye(3, DType::kFloat64) * tensor({1, 2, 3});
  a[1][2][0] = NAN;
  const auto all = [](const Tensors& x) {
    const auto [q, r] = qr(x[0]);
    return Tensors{eigvalsh(x[0]), svdvals(x[0]),    q,        r, pinv(x[0]),
                   det(x[0]),      matrix_exp(x[0]), inv(x[0])};
  };
  EXPECT_TRUE(agrees(all, {a}));
  EXPECT_TRUE(agrees(
      [](const Tensors& x) {
        return Tensors{svdvals(x[0]) / 1e200, eigvalsh(x[0]) / 1e200};
      },
      {a * 1e200}));
}

TEST_F(Kernels, AZeroPivotGivesAZeroDeterminant) {
  const auto all = [](const Tensors& x) {
    const auto [sign, magnitude] = slogdet(x[0]);
    return Tensors{det(x[0]), det(x[0][0]), det(x[0][1]), sign, magnitude};
  };
  EXPECT_TRUE(agrees(all, {f64({{{0, 0}, {0, 0}}, {{0, 1}, {0, 0}}})}));
}

TEST_F(Kernels, DifferentiateMatrixFunctionsToHighOrderAtASingularMatrix) {
  const auto third = [](const Tensors& x) {
    return Tensors{
        jacfwd(hessian([](const Tensor& a) { return det(a); }))(x[0]),
        hessian([](const Tensor& a) { return matrix_exp(a).sum(); })(x[0].slice(0, 1).slice(1, 1))};
  };
  EXPECT_TRUE(agrees(third, {f64({{1, 2, 3}, {2, 4, 6}, {0, -1, 1}})}));
}

TEST_F(Kernels, DrawWhatTheCpuDraws) {
  const auto draws = [](const Tensors& x) {
    manual_seed(7);
    const Device device = x[0].device();
    const auto each = vmap([](const Tensor& row) { return rand_like(row); },
                           {.randomness = Randomness::kDifferent});
    return Tensors{rand({3, 5}, device),
                   randint(1000, {7}, device),
                   randperm(200, device),
                   dropout(x[0], 0.5),
                   each(x[0]),
                   rand({9}, {DType::kBFloat16, device}),
                   randint(-128, 128, {9}, {DType::kInt8, device})};
  };
  EXPECT_TRUE(agrees(draws, {wave({4, 9}, 1)}, 0));
  // Normal draws pass through the device's log and cos.
  EXPECT_TRUE(agrees(
      [](const Tensors& x) {
        manual_seed(7);
        return Tensors{randn_like(x[0]), randn_like(x[0], kFloat)};
      },
      {wave({50}, 1)}));
}

// ---- Fused kernels.

TEST_F(Kernels, FuseRowsThatAreWalkedSeveralTimes) {
  const auto loss = [](const Tensors& x) {
    return (softmax(tanh(layer_norm(x[0], {x[0].size(1)})), 1) * x[1]).sum();
  };
  const auto f = [&](const Tensors& x) {
    const Tensors gradients = grad(loss)(x);
    return Tensors{gradients[0], gradients[1], argmax(x[0] * x[1], 1), amin(x[0] + 2, 1)};
  };
  const auto compiled = compile(f, {.fullgraph = true});
  // The second makes both sizes symbols.
  for (const Shape& shape : {Shape{7, 300}, Shape{21, 37}, Shape{35, 1100}}) {
    EXPECT_TRUE(agree(compiled, f, {wave(shape, 1, kFloat), wave({shape[1]}, 2, kFloat)})) << shape;
  }
  EXPECT_NE(compiled.explain().find("fused("), std::string::npos);
}

TEST_F(Kernels, FuseFixedRowsWhetherOrNotTheirValuesFitInRegisters) {
  const auto f = grad([](const Tensors& x) {
    return square(softmax(tanh(layer_norm(x[0], {x[0].size(1)})), 1)).sum() * x[0].size(1);
  });
  for (const Shape& shape : {Shape{9, 23}, Shape{3, 1100}, Shape{2, 9000}}) {
    EXPECT_TRUE(agrees_compiled(f, {wave(shape, 1)})) << shape;
  }
}

TEST_F(Kernels, CallTheLibraryFunctionThatARecordNames) {
  const auto f = [](const Tensors& x) { return Tensors{cbrt(x[0]) + 1, vmap(grad(cbrt))(x[0])}; };
  EXPECT_TRUE(agrees(f, {wave({300}, 1)}));
  EXPECT_TRUE(agrees_compiled(f, {wave({300}, 1)}));
}

TEST_F(Kernels, FusePerExampleJacobiansAndMessagePassing) {
  const auto point = [](const Tensor& p) {
    return stack({sin(p[0]) * p[1], p[2] / sqrt((p * p).sum())});
  };
  const auto f = [&](const Tensors& x) {
    const auto energy = [&](const Tensor& p) {
      return square(index_add(p, 0, x[1], exp(p[flip(x[1], {0})]))).sum();
    };
    return Tensors{vmap(jacfwd(point))(x[0]), grad(energy)(x[0]), x[0] * arange(3, x[0].options()),
                   x[0].select(1, 0) + linspace(0, 1, 300, x[0].options())};
  };
  EXPECT_TRUE(agrees_compiled(f, {wave({300, 3}, 1), integers({900}, 300)}));
}

TEST_F(Kernels, RunControlFlowInAKernelOrAroundPlans) {
  const auto f = [](const Tensors& x) {
    const Tensor grown = while_loop([](const Tensor& y) { return y.sum() < 4000; },
                                    [](const Tensor& y) { return y * y + 1; }, x[0][0]);
    const auto [last, all] =
        scan([](const Tensor& h, const Tensor& row) { return std::tuple(tanh(h + row), h * 2); },
             grown * 0, x[0]);
    return Tensors{grown, all,
                   cond(
                       last.sum() > 0, [](const Tensor& y) { return -y; },
                       [](const Tensor& y) { return y * 3; }, last)};
  };
  for (const int64_t width : {3, 200}) {
    EXPECT_TRUE(agrees_compiled(f, {wave({5, width}, 1)})) << width;
    EXPECT_TRUE(agrees(f, {wave({5, width}, 1)})) << width;
  }
}

TEST_F(Kernels, FactorsWithPivotsAndWithInfo) {
  const ListFunction f = [](const Tensors& x) {
    const Tensor square = x[0].slice(-1, 0, 3);
    const auto [lu, pivots] = lu_factor(square);
    const auto [wide, wide_pivots] = lu_factor(x[0]);
    const auto [l, info] = cholesky_ex(x[1]);
    return Tensors{lu_solve(lu, pivots, x[0]),
                   wide,
                   wide_pivots,
                   std::get<0>(lu_factor(x[0].mT())),
                   l,
                   info,
                   std::get<1>(inv_ex(x[1])),
                   solve(square, x[0]),
                   det(square)};
  };
  const Tensors inputs = {wave({2, 3, 5}, 1), f64({{{4, 2}, {2, 5}}, {{4, 2}, {2, 1}}})};
  EXPECT_TRUE(agrees(f, inputs));
  EXPECT_TRUE(agrees_compiled(f, inputs));
}

TEST_F(Kernels, RunsStencilsInRegions) {
  const auto energy = [](const Tensor& speed) {
    const auto step = [&](const Tensors& u, const Tensor& kick) {
      const Tensor around = roll(u[1], 1, 0) + pad(u[1], {1, 0}).slice(1, 0, -1);
      Tensor next = 2 * u[1] - u[0] + speed * (around - 2 * u[1]);
      next[{3, 2}] += kick;
      return std::tuple(Tensors{u[1], next}, next[1]);
    };
    const Tensor rows = std::get<1>(scan(step, Tensors{speed, speed}, speed[0].slice(0, 0, 3)));
    return sum(while_loop([](const Tensor& x) { return sum(x * x) > 1; },
                          [](const Tensor& x) { return x / 2; }, rows));
  };
  EXPECT_TRUE(agrees_compiled([&](const Tensors& x) { return Tensors{grad(energy)(x[0])}; },
                              {wave({20, 70}, 1)}));
}

TEST_F(Kernels, RunsRandomProgramsCompiled) {
  int calls = 0;
  for (uint64_t seed = 0; seed < 24; ++seed)
    EXPECT_TRUE(random_program_agrees(seed, Device::cuda(), calls)) << "seed " << seed;
  EXPECT_GE(calls, 20);
}

}  // namespace
}  // namespace lamina::test
