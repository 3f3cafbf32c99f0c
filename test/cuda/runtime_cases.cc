// Memory, errors, streams, devices and graphs.
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>
#include <thread>

#include "lamina/io/dlpack.h"
#include "lamina/test/cuda/on_device.h"

namespace lamina::test {
namespace {

using Runtime = OnDevice;

TEST_F(Runtime, CopiesAnyStridesBothWaysAndPrints) {
  const Tensor x = arange(12).reshape({3, 4});
  EXPECT_TRUE(close(here(there(x.t()).slice(0, 1)), x.t().slice(0, 1)));
  EXPECT_TRUE(close(x.to({DType::kFloat64, Device::cuda()}).to({DType::kInt64, Device::cpu()}), x));
  EXPECT_EQ(there(x)[1][2].item<int>(), 6);
  EXPECT_EQ(here(there(x.slice(0, 0, 0))).numel(), 0);
  const Tensor target = zeros({3, 4}, DType::kInt64);
  target[1].copy_(there(x)[2]);
  EXPECT_EQ(target.sum().item<int>(), 38);
  std::ostringstream out;
  out << tensor({1, 2}, Device::cuda());
  EXPECT_EQ(out.str(), "tensor([1, 2], int64 on cuda:0)");
}

TEST_F(Runtime, AnUploadIsUnharmedByALaterWriteOnTheHost) {
  // It is larger than the pinned memory that it passes through.
  const Tensor x = arange(2500000);
  const Tensor copy = there(x);
  x.zero_();
  EXPECT_TRUE(equal(here(copy), arange(2500000)));
}

TEST_F(Runtime, ASavedValueIsUnharmedByALaterWrite) {
  const Tensor x = there(f64({1, 2, 3}));
  const auto [y, pullback] = vjp([](const Tensor& v) { return v * v; }, x);
  x[1] = 9.0;
  EXPECT_TRUE(close(here(pullback(ones_like(y))), f64({2, 4, 6})));
  EXPECT_TRUE(close(here(x), f64({1, 9, 3})));
}

TEST_F(Runtime, GradientsCrossDevices) {
  const auto f = [](const Tensor& x) { return here(square(there(x))).sum(); };
  EXPECT_TRUE(close(grad(f)(f64({1, 2})), f64({2, 4})));
  EXPECT_TRUE(close(compile(grad(f))(f64({1, 2})), f64({2, 4})));
  const Tensor w = there(f64({1, 2}));
  w.requires_grad_();
  (w * w).sum().backward();
  EXPECT_TRUE(close(here(w.grad()), f64({2, 4})));
}

TEST_F(Runtime, MixedDevicesAreAnErrorThatNamesBoth) {
  const Tensor x = ones({2, 2});
  EXPECT_TRUE(throws([&] { there(x) + x; }, "two devices, cuda:0 and cpu"));
  EXPECT_TRUE(throws([&] { matmul(x, there(x)); }, "two devices, cpu and cuda:0"));
  EXPECT_TRUE(throws([&] { where(x > 0, there(x), 1); }, "two devices"));
  EXPECT_TRUE(throws([&] { x.add_(there(x)); }, "two devices"));
  EXPECT_TRUE(throws([&] { cat({x, there(x)}); }, "two devices"));
  EXPECT_TRUE(
      throws([] { ones({1}, Device::cuda(200)); }, "cuda:200 cannot be used: the last device is"));
}

TEST_F(Runtime, SurvivesBadValues) {
  const Tensor x = there(f64({1, 2, 3}));
  const Tensor bad = there(tensor({0, 7, -9}));
  EXPECT_THROW(x[bad], IndexError);
  EXPECT_TRUE(throws([&] { gather(x, 0, bad); }, "index 7 is out of range for dim 0 of size 3"));
  EXPECT_TRUE(throws([&] { x.index_add_(0, bad, x); }, "index 7 is out of range"));
  EXPECT_TRUE(throws([&] { fmod(bad, bad); }, "integer division by zero"));
  EXPECT_TRUE(throws([&] { floor_divide(bad, 0); }, "integer division by zero"));
  const Tensor matrices = there(f64({{{2, 1}, {1, 2}}, {{1, 1}, {1, 1}}}));
  EXPECT_TRUE(throws([&] { cholesky(matrices); },
                     "the matrix at [1] in the batch is not positive definite"));
  EXPECT_TRUE(throws([&] { inv(matrices); }, "the matrix at [1] in the batch is singular"));
  EXPECT_TRUE(close(here(x[there(tensor({2, -3}))]), f64({3, 1})));
}

TEST_F(Runtime, SurvivesRunningOutOfMemoryAndCountsWhatItHolds) {
  const int64_t before = cuda::memory_allocated();
  {
    const Tensor x = ones({1000}, Device::cuda());
    EXPECT_TRUE(throws([] { empty({int64_t{1} << 44}, Device::cuda()); },
                       "out of memory: cannot allocate 70368744177664 bytes on cuda:0"));
    EXPECT_EQ(x.sum().item<float>(), 1000);
    EXPECT_EQ(cuda::memory_allocated(), before + 4000);
  }
  cuda::empty_cache();
  EXPECT_EQ(cuda::memory_allocated(), before);
}

TEST_F(Runtime, TensorsPassBetweenThreadsWithNoWaiting) {
  const Tensor shared = ones({300}, Device::cuda());
  const auto f =
      compile([](const Tensor& x) { return cumsum(x * 2, 0) + arange(300, x.device()); });
  Tensor results[2];
  CUstream_st* streams[2] = {};
  for (int round = 1; round <= 2; ++round) {
    std::thread threads[2];
    for (int i = 0; i < 2; ++i) {
      threads[i] = std::thread([&, i] {
        streams[i] = cuda::current_stream();
        for (int call = 0; call < 4; ++call) results[i] = f(shared) - shared;
      });
    }
    for (std::thread& thread : threads) thread.join();
    EXPECT_NE(streams[0], cuda::current_stream());
    shared.add_(1);
    EXPECT_EQ((results[0] + results[1])[299].item<float>(), 2 * (599 * round + 299));
  }
}

TEST_F(Runtime, UsesAStreamThatItIsLent) {
  CUstream_st* other = nullptr;
  std::thread([&] { other = cuda::current_stream(); }).join();
  CUstream_st* const own = cuda::current_stream();
  const Tensor x = ones({4}, Device::cuda());
  Tensor y;
  {
    const cuda::StreamScope scope(other);
    EXPECT_EQ(cuda::current_stream(), other);
    y = x.mul_(3) + 1;
  }
  EXPECT_EQ(cuda::current_stream(), own);
  EXPECT_EQ((x * y).sum().item<float>(), 48);
}

TEST_F(Runtime, CopiesBetweenTwoDevices) {
  if (cuda::device_count() < 2) GTEST_SKIP() << "there is one GPU";
  const Tensor x = there(f64({{1, 2}, {3, 4}}));
  const Tensor y = x.t().to(Device::cuda(1));
  EXPECT_TRUE(close(here(there(matmul(y, y * 1)) + x), f64({{8, 17}, {13, 26}})));
  EXPECT_TRUE(throws([&] { x + y; }, "two devices, cuda:0 and cuda:1"));
}

TEST_F(Runtime, ARepeatedCompiledCallSeesNewValuesAndBadIndices) {
  const auto f = [](const Tensor& w, const Tensor& rows) {
    return tanh(matmul(w[rows], w.t())).sum(0);
  };
  const auto compiled = compile(f, {.fullgraph = true});
  const Tensor w = there(wave({40, 30}, 1));
  const Tensor rows = there(arange(25));
  for (int call = 0; call < 8; ++call) {
    EXPECT_TRUE(close(here(compiled(w, rows)), f(here(w), here(rows))));
    w.mul_(0.9);
  }
  rows[3] = 40;
  for (int call = 0; call < 4; ++call) {
    EXPECT_TRUE(throws([&] { compiled(w, rows); }, "index 40 is out of range"));
  }
  rows[3] = 39;
  EXPECT_TRUE(close(here(compiled(w, rows)), f(here(w), here(rows))));
}

TEST_F(Runtime, ACompiledCallDrawsAfreshAndWritesItsArguments) {
  const auto step = [](const Tensor& x) { x.add_(rand_like(x) * 2); };
  const auto compiled = compile(step, {.fullgraph = true});
  const Tensor expected = zeros({20});
  const Tensor actual = there(expected);
  manual_seed(3);
  for (int call = 0; call < 4; ++call) step(expected);
  manual_seed(3);
  for (int call = 0; call < 4; ++call) compiled(actual);
  EXPECT_TRUE(close(here(actual), expected));
}

TEST_F(Runtime, AForkIsRefusedTheDeviceAndKeepsTheCpu) {
  Tensor x = there(f64({1, 2}));
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = !cuda::is_available() && throws([&] { x + x; }, "in a fork");
    x = Tensor();
    _exit(refused && (f64(2) * 3).item<double>() == 6 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(close(here(x + x), f64({2, 4})));
}

TEST_F(Runtime, TakesAnyByteButZeroInAForeignBoolForTrue) {
  DLManagedTensor* const loan = io::to_dlpack(there(tensor({255, 0, 2, 1}, DType::kUInt8)));
  loan->dl_tensor.dtype.code = 6;
  const Tensor mask = io::from_dlpack(loan);
  EXPECT_EQ(sum(mask).item<int64_t>(), 3);
  EXPECT_EQ(sum(mask == there(tensor(true))).item<int64_t>(), 3);
  EXPECT_EQ(argmax(mask.flip(0)).item<int64_t>(), 0);
}

TEST_F(Runtime, SharesMemoryThroughDlpack) {
  const Tensor x = there(f64({{1, 2}, {3, 4}}));
  DLManagedTensor* const loan = io::to_dlpack(x.t());
  EXPECT_EQ(loan->dl_tensor.device.device_type, kDLCUDA);
  const Tensor y = io::from_dlpack(loan);
  EXPECT_EQ(y.device(), Device::cuda());
  y[0].mul_(10);
  EXPECT_TRUE(close(here(x), f64({{10, 2}, {30, 4}})));
}

}  // namespace
}  // namespace lamina::test
