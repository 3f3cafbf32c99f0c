// How the cost of a scan grows with its length: tracing it, and its gradient's time and memory.
#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include "lamina/lamina.h"

namespace lamina {
namespace {

constexpr int64_t kWidth = 64;

Tensor loss(const Tensor& w, const Tensor& xs) {
  const auto step = [&](const Tensor& h, const Tensor& x) {
    return std::tuple(tanh(matmul(w, h) + x), std::tuple());
  };
  return sum(std::get<0>(scan(step, zeros({kWidth}), xs)));
}

double peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

void trace(benchmark::State& state) {
  const Tensor w = ones({kWidth, kWidth});
  const Tensor xs = ones({kWidth}).expand({state.range(0), kWidth});
  while (state.KeepRunning()) make_fx(grad(loss), {.mode = TraceMode::kFake})(w, xs);
}

// The peak is the process's, so it means something only while the lengths ascend.
void gradient(benchmark::State& state) {
  static const double before = peak_megabytes();
  const Tensor w = randn({kWidth, kWidth}) / 8;
  const Tensor xs = randn({kWidth}).expand({state.range(0), kWidth});
  while (state.KeepRunning()) grad(loss)(w, xs);
  state.counters["peak_MiB"] = peak_megabytes() - before;
}

BENCHMARK(trace)->Arg(1)->Arg(10'000)->Unit(benchmark::kMicrosecond);
BENCHMARK(gradient)->Arg(1'000)->Arg(10'000)->Arg(100'000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace lamina

BENCHMARK_MAIN();
