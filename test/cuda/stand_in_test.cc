// The backend on the stand-in, which also runs the cases of on_device.h. None of this is a GPU
// test.
#include "lamina/test/cuda/stand_in/stand_in.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "lamina/backends/cuda/calls/libraries.h"
#include "lamina/backends/cuda/runtime/driver.h"
#include "lamina/backends/cuda/runtime/stream.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/test/conformance/runner.h"
#include "lamina/test/cuda/on_device.h"

namespace lamina::test {
namespace {

namespace gpu = internal::gpu;
using stand_in::calls_of;

// After all the tests, their kernels are compiled for real GPUs.
class UnderStandIn : public testing::Environment {
  void SetUp() override { stand_in::install(); }
  void TearDown() override {
    std::cout << "NVRTC compiled " << stand_in::compile_all_for_gpus()
              << " kernels for sm_80 and sm_90\n";
  }
};
const testing::Environment* const kEnvironment =
    testing::AddGlobalTestEnvironment(new UnderStandIn);

using StandIn = OnDevice;

TEST_F(StandIn, EveryPrimitiveHasACudaKernel) {
  EXPECT_GT(internal::registered_primitives().size(), 90);
  for (const internal::Primitive* primitive : internal::registered_primitives()) {
    EXPECT_NO_THROW(internal::find_kernel(*primitive, Device::cuda())) << primitive->name;
  }
}

TEST_F(StandIn, TheRealLibrariesHaveEveryFunctionThatIsCalled) {
  gpu::FindFunction* const find = gpu::substitute_libraries(nullptr);
  // The toolkit's stub has the driver's names.
  EXPECT_NO_THROW(static_cast<void>(gpu::Driver{gpu::Library("stubs/libcuda.so")}));
  EXPECT_NO_THROW(gpu::Blas());
  EXPECT_NO_THROW(gpu::BlasLt());
  EXPECT_NO_THROW(gpu::Dnn());
  EXPECT_NO_THROW(gpu::Fourier());
  EXPECT_NO_THROW(gpu::Solver());
  EXPECT_TRUE(throws([] { gpu::Library("libnothing.so.1"); }, "cannot load libnothing.so.1"));
  gpu::substitute_libraries(find);
}

TEST_F(StandIn, ConformanceCasesPass) {
  std::vector<std::string> files = {"test/conformance/cases.jsonl"};
  if (const char* shared = std::getenv("LAMINA_SHARED"); shared != nullptr && *shared != 0) {
    for (const auto& file :
         std::filesystem::recursive_directory_iterator(shared + std::string("/conformance"))) {
      if (file.path().extension() == ".jsonl") files.push_back(file.path());
    }
  }
  std::sort(files.begin(), files.end());
  std::ostringstream out;
  conformance::Runner runner(out, {"eager", "compile"}, "");
  runner.run_on(Device::cuda());
  // Each plan with fused kernels is a run of g++.
  runner.sample_generated_code(100);
  for (const std::string& name : files) {
    std::ifstream file(name);
    runner.run(file, name);
  }
  EXPECT_TRUE(runner.finish()) << out.str();
}

TEST_F(StandIn, CatchesAHostReadAndAnAccessOutOfOrder) {
  const Tensor x = ones({4}, Device::cuda());
  const volatile float* const address = x.data_ptr<const float>();
  EXPECT_DEATH(static_cast<void>(*address + 1), "");
  // A death test's child is a fork, where Lamina itself refuses to work.
  const CUdeviceptr first = gpu::device_pointer(x.data_ptr<float>());
  const gpu::DeviceGuard guard(Device::cuda());
  CUstream_st* const own = gpu::active_stream().handle;
  EXPECT_DEATH(gpu::driver().cuMemsetD8Async(first, 0, 17, own), "outside any allocation");
  float value = 0;
  EXPECT_DEATH(gpu::driver().cuMemcpyDtoHAsync(&value, first, 4, stand_in::create_stream(0)),
               "another stream may still be using");
}

TEST_F(StandIn, OpsGoToTheLibrariesAndNeverWaitForTheDevice) {
  const Tensor x = there(wave({2, 2, 6, 6}, 1, DType::kFloat32));
  // A new plan may push out an old one, which does wait.
  irfft2(rfft2(x));
  const int64_t waits = calls_of("cuStreamSynchronize");
  const auto uses = [&](const char* function, const std::function<void()>& op) {
    const int64_t before = calls_of(function);
    op();
    EXPECT_GT(calls_of(function), before) << function;
  };
  uses("cublasGemmStridedBatchedEx_64", [&] { matmul(x, x.mT()); });
  uses("cublasLtMatmul", [&] { matmul(x.to(DType::kBFloat16), x.to(DType::kBFloat16)); });
  uses("cudnnConvolutionForward", [&] { avg_pool2d(x, 2); });
  const auto loss = [](const Tensors& t) { return conv2d(t[0], t[1]).sum(); };
  uses("cudnnConvolutionBackwardData", [&] { grad(loss)(Tensors{x, x}); });
  uses("cudnnConvolutionBackwardFilter", [&] { grad(loss)(Tensors{x, x}); });
  uses("lamina_cub_sort_pairs", [&] { argsort(x.flatten(), 0); });
  uses("lamina_cub_inclusive_sum", [&] { cumsum(arange(100, x.device()), 0); });
  uses("cufftXtExec", [&] { irfft2(rfft2(x)); });
  uses("cusolverDnXgeqrf", [&] { qr(x); });
  uses(LAMINA_CUDA_NAME(cuMemcpyHtoDAsync), [&] { softmax(x + there(ones({6})), -1); });
  EXPECT_EQ(calls_of("cuStreamSynchronize"), waits);
}

TEST_F(StandIn, TheLibrariesGetSixteenBitFactorsAsTheyAre) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const Tensor x = there(wave({8, 8, 4, 4}, 1, dtype)), bias = there(ones({8}, dtype));
    const auto multiplies = [&](const char* function, const std::function<void()>& op) {
      const int64_t before = calls_of(function);
      op();
      EXPECT_GT(calls_of(function), before) << function;
      EXPECT_EQ(stand_in::last_factor_bytes(), 2) << function;
    };
    const auto layer = [&](const Tensor& w) {
      return linear(x.view({8, -1}), w.view({8, -1}), bias);
    };
    multiplies("cublasLtMatmul", [&] { layer(x); });
    multiplies("cublasLtMatmul", [&] { grad([&](const Tensor& w) { return sum(layer(w)); })(x); });
    stand_in::fail_next("cublasLtMatmulAlgoGetHeuristic", CUBLAS_STATUS_NOT_SUPPORTED);
    multiplies("cublasGemmStridedBatchedEx_64", [&] { layer(x); });
    const auto loss = [](const Tensor& image, const Tensor& w) { return sum(conv2d(image, w)); };
    multiplies("cudnnConvolutionForward", [&] { conv2d(x, x, bias); });
    multiplies("cudnnConvolutionBackwardData", [&] { grad<0>(loss)(x, x); });
    multiplies("cudnnConvolutionBackwardFilter", [&] { grad<1>(loss)(x, x.slice(0, 0, 2)); });
    multiplies("cublasLtMatmul", [&] { grad<1>(loss)(x, x); });
  }
}

TEST_F(StandIn, Tf32IsUsedOnlyOnRequestEvenByAGraph) {
  const Tensor x = there(wave({1, 1, 30, 30}, 1, DType::kFloat32));
  const auto compiled = compile([](const Tensor& a) { return matmul(a, a) + 1; });
  for (const bool allowed : {false, true, false}) {
    cuda::allow_tf32(allowed);
    conv2d(x, x);
    EXPECT_EQ(stand_in::last_allowed_tf32(), allowed);
    for (int call = 0; call < 4; ++call) compiled(x);
    EXPECT_EQ(stand_in::last_allowed_tf32(), allowed);
  }
}

TEST_F(StandIn, ARepeatedCallIsOneGraphLaunch) {
  const auto f = [](const Tensor& x) { return tanh(matmul(x * 2, x.t())).sum(0); };
  const auto compiled = compile(f);
  const Tensor x = there(wave({40, 30}, 1));
  for (int call = 0; call < 4; ++call) compiled(x);
  const int64_t kernels = calls_of("cuLaunchKernel");
  const int64_t graphs = calls_of("cuGraphLaunch");
  const int64_t waits = calls_of("cuStreamSynchronize");
  const Tensor y = compiled(x);
  EXPECT_EQ(calls_of("cuLaunchKernel"), kernels);
  EXPECT_EQ(calls_of("cuGraphLaunch"), graphs + 1);
  EXPECT_EQ(calls_of("cuStreamSynchronize"), waits);
  EXPECT_TRUE(close(here(y), f(here(x))));

  // Where a graph finds no memory, the steps run by themselves.
  for (int call = 0; call < 3; ++call) compiled(x);
  const int64_t trims = calls_of("cuDeviceGraphMemTrim");
  stand_in::fail_next("cuGraphLaunch", CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(close(here(compiled(x)), here(y)));
  EXPECT_EQ(calls_of("cuDeviceGraphMemTrim"), trims + 1);

  // Where no graph can be made, the steps run as before.
  const auto other = compile(f);
  stand_in::fail_next("cuGraphInstantiateWithFlags", CUDA_ERROR_OUT_OF_MEMORY);
  for (int call = 0; call < 4; ++call) EXPECT_TRUE(close(here(other(x)), here(y)));
}

TEST_F(StandIn, AFailedCallIsAnErrorThatNamesIt) {
  const Tensor x = there(f64({{2, 1}, {1, 3}}));
  const int64_t held = cuda::memory_allocated();
  const auto fails = [](const char* function, const std::function<void()>& op) {
    stand_in::fail_next(function, 1);
    EXPECT_TRUE(throws(op, std::string(function) + " failed")) << function;
    EXPECT_NO_THROW(op()) << function;
  };
  fails("cuLaunchKernel", [&] { x + x; });
  fails("cuStreamSynchronize", [&] { here(x); });
  fails("cublasGemmStridedBatchedEx_64", [&] { matmul(x, x); });
  fails("cudnnConvolutionForward", [&] {
    conv2d(x.reshape({1, 1, 2, 2}), x.reshape({1, 1, 2, 2}));
  });
  fails("cusolverDnXsyevd", [&] { eigh(x); });
  EXPECT_EQ(cuda::memory_allocated(), held);
  // A destructor cannot throw, so the next op does.
  fails("cuMemFreeAsync", [&] {
    x + x;
    x + x;
  });
}

TEST_F(StandIn, APlanIsUnloadedThoughAFailureWaitsToBeThrown) {
  const Tensor x = there(f64({1, 2}));
  std::optional compiled = compile([](const Tensor& v) { return tanh(v) * v; });
  stand_in::fail_next("cuMemFreeAsync", 1);
  compiled.value()(x);
  const int64_t unloads = calls_of("cuModuleUnload");
  compiled.reset();
  EXPECT_EQ(calls_of("cuModuleUnload"), unloads + 1);
  EXPECT_TRUE(throws([&] { x + x; }, "cuMemFreeAsync failed"));
}

TEST_F(StandIn, CuBlasTakesWhatCuBlasLtHasNoAlgorithmFor) {
  stand_in::fail_next("cublasLtMatmulAlgoGetHeuristic", CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_TRUE(agrees([](const Tensors& x) { return Tensors{matmul(x[0], x[0].t())}; },
                     {wave({3, 5}, 1, DType::kFloat16)}));
}

TEST_F(StandIn, AConvolutionWhoseWorkspaceDoesNotFitTakesTheNextAlgorithm) {
  const auto f = [](const Tensors& x) {
    Tensors results = grad([](const Tensors& t) { return sin(conv2d(t[0], t[1])).sum(); })(x);
    results.push_back(conv2d(x[0], x[1]));
    return results;
  };
  const int64_t forwards = calls_of("cudnnConvolutionForward");
  stand_in::set_extra_workspace(size_t{1} << 35);
  EXPECT_TRUE(agrees(f, {wave({2, 2, 6, 6}, 1), wave({3, 2, 3, 3}, 2)}));
  stand_in::set_extra_workspace(0);
  EXPECT_EQ(calls_of("cudnnConvolutionForward"), forwards + 2);
}

TEST_F(StandIn, AWeightsGradientWhosePatchesDoNotFitGoesToCuDnn) {
  const Tensor x = wave({1, 2, 20, 20}, 1);
  const Tensor w = wave({4, 2, 5, 5}, 2);
  const auto slope = grad<1>([](const Tensor& a, const Tensor& b) { return conv2d(a, b).sum(); });
  const Tensors inputs = there(Tensors{x, w});
  const int64_t calls = calls_of("cudnnConvolutionBackwardFilter");
  // The patches take 102,400 bytes.
  stand_in::set_free_bytes(60000);
  const Tensor result = slope(inputs[0], inputs[1]);
  stand_in::set_free_bytes(size_t{4} << 30);
  EXPECT_TRUE(close(here(result), slope(x, w)));
  EXPECT_EQ(calls_of("cudnnConvolutionBackwardFilter"), calls + 1);
}

TEST_F(StandIn, AFactorisationsWorkspaceMayHaveMoreThanTwoToThe32Elements) {
  const Tensor x = there(f64({{2, 1}, {1, 3}}));
  const std::function<void()> ops[] = {[&] { eigh(x); }, [&] { svd(x); }, [&] { qr(x); },
                                       [&] { cholesky(x); }, [&] { solve(x, x); }};
  stand_in::set_extra_workspace(100'000'000'000);
  for (const auto& op : ops) EXPECT_TRUE(throws(op, "cannot allocate 100000000800 bytes"));
  stand_in::set_extra_workspace(0);
}

TEST_F(StandIn, ADeviceThatIsNewerThanNvrtcGetsPtx) {
  const Tensor x = wave({50}, 1);
  const auto f = [](const Tensor& v) { return erf(v) * v; };
  const int64_t before = calls_of("nvrtcGetPTX");
  EXPECT_TRUE(close(here(f(x.to(Device::cuda(1)))), f(x)));
  EXPECT_TRUE(close(here(compile(f)(x.to(Device::cuda(1)))), f(x)));
  EXPECT_GE(calls_of("nvrtcGetPTX"), before + 2);
}

TEST_F(StandIn, RunningOutOfMemoryAtAnyPointLeaksNothing) {
  const Tensor x = there(wave({20, 20}, 1));
  const Tensor rows = there(arange(20) % 7);
  // The stream's first product takes a workspace.
  matmul(x, x);
  const int64_t held = cuda::memory_allocated();
  int failures = 0;
  for (size_t room = 0; room < 40000; room += 1000) {
    stand_in::set_free_bytes(room);
    failures +=
        throws([&] { solve(index_add(x, 0, rows, x) + eye(20, x.options()), x); }, "out of memory")
            ? 1
            : 0;
    EXPECT_EQ(cuda::memory_allocated(), held);
  }
  stand_in::set_free_bytes(size_t{4} << 30);
  EXPECT_GT(failures, 5);
  EXPECT_LT(failures, 40);
}

TEST_F(StandIn, ALentStreamMayBeDestroyedBeforeItsTensors) {
  CUstream_st* const stream = stand_in::create_stream(0);
  Tensor x;
  {
    const cuda::StreamScope scope(stream);
    x = ones({3}, Device::cuda());
  }
  stand_in::destroy_stream(stream);
  EXPECT_EQ(x.sum().item<float>(), 3);
  EXPECT_TRUE(throws([] { cuda::StreamScope scope(stand_in::create_stream(1)); },
                     "does not belong to cuda:0"));
}

}  // namespace
}  // namespace lamina::test
