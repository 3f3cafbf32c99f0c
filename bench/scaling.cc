// How compile time, run time and memory grow with the number of ops and with the data.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "lamina/lamina.h"

namespace lamina {
namespace {

constexpr int64_t kWidth = 64;

// No two layers have the same code, which a plan would share.
Tensor layers(const std::vector<Tensor>& weights, Tensor x) {
  double gain = 1;
  for (const Tensor& w : weights) {
    const Tensor h = matmul(x, w);
    x = x + tanh((h - mean(h, -1, true)) * (gain += 0.01));
  }
  return mean(x * x);
}

// Ops that could all be one kernel.
Tensor chain(const std::vector<Tensor>& weights, Tensor x) {
  for (const Tensor& w : weights) x = sin(x * w[0]) + x * w[1];
  return mean(x * x);
}

template <class F>
double milliseconds(F run) {
  const auto start = std::chrono::steady_clock::now();
  run();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

double peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

using Model = Tensor (*)(const std::vector<Tensor>&, Tensor);

void measure(const char* name, Model model, int depth, int rows) {
  compile(sin)(ones({100}));  // Loads LLVM.
  const double before = peak_megabytes();
  std::vector<Tensor> weights(depth);
  for (Tensor& w : weights) w = randn({kWidth, kWidth}) / 16;
  const Tensor x = randn({rows, kWidth});
  const auto gradient = compile(grad(model));
  const double first = milliseconds([&] { gradient(weights, x); });
  double best = first;
  for (int i = 0; i < 9; ++i) best = std::min(best, milliseconds([&] { gradient(weights, x); }));
  std::printf("%-8s%7d%7d%12.1f%10.2f%8.1f\n", name, depth, rows, first - best, best,
              peak_megabytes() - before);
}

}  // namespace
}  // namespace lamina

// Each case has a process of its own, so that its peak memory is its own.
int main() {  // NOLINT(bugprone-exception-escape)
  std::printf("%-8s%7s%7s%12s%10s%8s\n", "model", "depth", "rows", "compile ms", "run ms", "MiB");
  for (const auto& [name, model] :
       {std::pair("layers", &lamina::layers), std::pair("chain", &lamina::chain)}) {
    for (const auto& [depth, rows] :
         {std::pair(30, 1000), std::pair(300, 1000), std::pair(30, 10000)}) {
      std::fflush(stdout);
      if (fork() == 0) {
        lamina::measure(name, model, depth, rows);
        return EXIT_SUCCESS;
      }
      int status = 0;
      if (wait(&status) < 0 || status != 0) return EXIT_FAILURE;
    }
  }
}
