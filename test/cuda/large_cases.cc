// What the stand-in is too slow for: whole programs, threads that really run at once, and tensors
// that fill a GPU's grid many times over.
#include <thread>

#include "lamina/io/io.h"
#include "lamina/nn/nn.h"
#include "lamina/test/cuda/on_device.h"

namespace lamina::test {
namespace {

using Large = OnDevice;
constexpr DType kDouble = DType::kFloat64;

TEST_F(Large, MoreThanTwoToThe31Elements) {
  constexpr int64_t kCount = (int64_t{1} << 31) + 1000;
  const Tensor x = ones({kCount}, {DType::kFloat16, Device::cuda()});
  x[kCount - 7] = 5;
  const Tensor y = x + x;
  EXPECT_EQ(argmax(y).item<int64_t>(), kCount - 7);
  EXPECT_EQ(flip(y, {0})[6].item<float>(), 10);
  EXPECT_TRUE(
      close(here(y[there(tensor({kCount - 7, kCount - 1}))]), tensor({10, 2}, DType::kFloat16)));
  const Tensor fused = compile([](const Tensor& v) { return v * v + 1; })(x.to(DType::kFloat32));
  EXPECT_EQ(fused[kCount - 7].item<float>(), 26);
  EXPECT_FLOAT_EQ(fused.sum().item<float>(), static_cast<float>(2 * kCount + 24));
}

TEST_F(Large, SortScanReduceAndScatterMillions) {
  manual_seed(1);
  const auto f = [](const Tensors& x) {
    const Tensor all = x[0].flatten();
    const Tensor few = x[1].slice(0, 0, 60000) % 500;
    return Tensors{argsort(all, 0),
                   argsort(x[0], 0),
                   cumsum(all, 0),
                   sum(x[0], 0),
                   index_add(x[0], 0, x[1], x[0]),
                   index_add(x[0].slice(0, 0, 500), 0, few, x[0].slice(0, 0, 60000)),
                   nonzero(all > 2)};
  };
  const Tensors inputs = {randn({400000, 7}, kDouble), randint(100000, {400000})};
  EXPECT_TRUE(agrees(f, inputs));
}

TEST_F(Large, FusedRowsOfEveryLength) {
  manual_seed(2);
  const auto f = grad([](const Tensors& x) {
    return (softmax(gelu(layer_norm(x[0], {x[0].size(1)})), 1) * x[1]).sum() * x[0].size(1);
  });
  for (const int64_t length : {17, 100, 768, 2047, 4096, 50257}) {
    const Shape shape = {4000000 / length, length};
    EXPECT_TRUE(agrees_compiled(f, {randn(shape, kDouble), randn({length}, kDouble)})) << length;
  }
}

TEST_F(Large, ConvolutionGradientsOfManyImagesAndOfManyChannels) {
  manual_seed(3);
  const auto f = grad([](const Tensors& x) {
    return sin(conv2d(x[0], x[1], {}, {.padding = {1, 1}})).sum();
  });
  EXPECT_TRUE(agrees(f, {randn({35, 16, 128, 128}, kDouble), randn({4, 16, 3, 3}, kDouble) / 9}));
  EXPECT_TRUE(agrees(f, {randn({4, 384, 9, 9}, kDouble), randn({320, 384, 3, 3}, kDouble) / 60}));
}

// Its workspace has more than 2^31 elements. It needs about 50 GB.
TEST_F(Large, EigenvectorsOfAMatrixWithTwentySevenThousandRows) {
  constexpr int64_t kRows = 26800;
  const Tensor levels = arange(kRows, {kDouble, Device::cuda()});
  const Tensor u = cos(levels) / 100;
  const Tensor a = outer(u, u);
  a.diagonal().add_(levels);
  const auto [values, vectors] = eigh(a);
  EXPECT_TRUE(close(here(values.sum()), here(levels.sum() + dot(u, u))));
  for (const int64_t k : {int64_t{0}, kRows / 2, kRows - 1}) {
    const Tensor v = vectors.select(1, k);
    EXPECT_TRUE(close(here(dot(v, v)), f64(1)));
    EXPECT_TRUE(close(here(matmul(a, v) / kRows), here(values[k] * v / kRows)));
  }
}

// Sizes at which cuSOLVER works in blocks, and may use the host.
TEST_F(Large, FactorisationsOfOneMatrixOfHundredsOfRows) {
  manual_seed(6);
  const auto f = [](const Tensors& x) {
    const Tensor definite = matmul(x[0].t(), x[0]) / 700;
    const auto [q, r] = qr(x[0]);
    const auto [u, s, vh] = svd(x[0], /*full_matrices=*/false);
    return Tensors{cholesky(definite),
                   solve(definite.flip({0}), x[0].t()),
                   eigvalsh(definite),
                   matmul(q, r),
                   s,
                   matmul(u * s, vh)};
  };
  EXPECT_TRUE(agrees(f, {randn({700, 300}, kDouble)}));
}

TEST_F(Large, ACompiledTrainingStepFollowsTheCpuAndItsWeightsAreSaved) {
  const auto train = [](Device device) {
    manual_seed(4);
    nn::Sequential net = {nn::Conv2d(3, 8, 3), nn::BatchNorm2d(8), nn::GELU(),
                          nn::MaxPool2d{2},    nn::Flatten(),      nn::Dropout{0.1},
                          nn::Linear(200, 10)};
    nn::to(net, {kDouble, device});
    optim::AdamW optimizer(net);
    const auto loss = [](const nn::Sequential& m, const Tensor& x, const Tensor& y) {
      return cross_entropy(m(x), y);
    };
    const auto step = compile(
        [&](const Tensor& x, const Tensor& y) {
          const nn::Sequential gradient = grad(loss)(net, x, y);
          optim::clip_norm_(net, gradient, 1.0);
          optimizer.step(net, gradient);
        },
        {.fullgraph = true});
    for (int i = 0; i < 20; ++i)
      step(wave({32, 3, 12, 12}, i).to(device), randint(10, {32}, device));
    const std::string file = testing::TempDir() + "/trained.safetensors";
    io::save_safetensors(file, nn::state_dict(net));
    return io::load_safetensors(file);
  };
  const auto actual = train(Device::cuda());
  for (const auto& [name, expected] : train(Device::cpu()))
    EXPECT_TRUE(close(actual.at(name), expected, 1e-7)) << name;
}

TEST_F(Large, ALoopThatDrawsFollowsTheCpu) {
  const auto walk = grad([](const Tensors& x) {
    const auto step = [](const Tensor& h, const Tensor& row) {
      return std::tuple(tanh(h + row * rand_like(row)), h);
    };
    return std::get<1>(scan(step, x[0][0], x[0])).sum();
  });
  const auto seeded = [](const ListFunction& f) {
    return [f](const Tensors& x) {
      manual_seed(5);
      return f(x);
    };
  };
  EXPECT_TRUE(agrees(seeded(walk), {wave({30, 200}, 1)}));
  EXPECT_TRUE(agree(seeded(compile(walk)), seeded(walk), {wave({30, 200}, 1)}));
}

TEST_F(Large, EightThreadsShareACompiledFunctionWhileItRecompiles) {
  const Tensor w = wave({64, 64}, 1) / 8;
  const Tensor shared = there(w);
  const auto f = grad([](const Tensor& x, const Tensor& m) {
    return square(softmax(tanh(matmul(x, m)), -1)).sum();
  });
  const auto compiled = compile(f, {.fullgraph = true, .dynamic = Dynamic::kNever});
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int t = 0; t < 8; ++t) {
    threads.emplace_back([&, t] {
      for (int call = 0; call < 60; ++call) {
        const Tensor x = wave({50 * (1 + (t + call / 20) % 4), 64}, t + call);
        const Tensor y = t % 4 == 3 ? f(there(x), shared) : compiled(there(x), shared);
        EXPECT_TRUE(close(here(y), f(x, w)));
      }
    });
  }
}

}  // namespace
}  // namespace lamina::test
