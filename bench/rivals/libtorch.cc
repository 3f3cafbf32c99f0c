// The cost of one dispatch in PyTorch's C++ library.
#if __has_include(<ATen/ops/add.h>)
#include <ATen/core/Tensor.h>
#include <ATen/ops/tensor.h>
#include <benchmark/benchmark.h>

#include "bench/rivals/wave.h"

namespace {

void add16(benchmark::State& state) {
  const at::Tensor x = at::tensor(wave(16, 1), at::kDouble).to(at::kFloat);
  const at::Tensor y = at::tensor(wave(16, 2), at::kDouble).to(at::kFloat);
  while (state.KeepRunning()) benchmark::DoNotOptimize(x.add(y));
  state.counters["checksum"] = x.add(y).abs().sum().item<double>();
}

BENCHMARK(add16)->Name("add16/libtorch");

}  // namespace

BENCHMARK_MAIN();
#endif
