// How compile time, run time and memory grow with the number of ops and with the data, and what an
// op costs in a very long chain.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>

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

// Prints the processor's time for each op, in ns and at the best of five, for each use of a chain.
void measure_long_chain(int ops) {
  const auto f = [ops](Tensor x) {
    for (int i = 0; i < ops / 2; ++i) x = -sin(x);
    return x;
  };
  const Tensor x = tensor(0.5, DType::kFloat64);
  const Tensor leaf = x.clone().requires_grad_();
  Tensor result;
  std::optional<decltype(make_fx(f)(x))> traced;
  // The steps with no name prepare the next.
  const std::pair<const char*, std::function<void()>> steps[] = {
      {"eager", [&] { f(x); }},
      {"grad", [&] { grad(f)(x); }},
      {"recording", [&] { result = f(leaf); }},
      {"backward", [&] { result.backward(); }},
      {nullptr, [&] { result = f(leaf); }},
      {"freeing the history", [&] { result = {}; }},
      {"make_fx", [&] { traced.emplace(make_fx(f)(x)); }},
      {"replay", [&] { (*traced)(x); }},
      {"freeing the graph", [&] { traced.reset(); }},
  };
  std::vector<std::clock_t> best(std::size(steps), std::numeric_limits<std::clock_t>::max());
  for (int round = 0; round < 5; ++round) {
    for (size_t i = 0; i < best.size(); ++i) {
      const std::clock_t start = std::clock();
      steps[i].second();
      best[i] = std::min(best[i], std::clock() - start);
    }
  }
  for (size_t i = 0; i < best.size(); ++i) {
    if (steps[i].first == nullptr) continue;
    const double seconds = static_cast<double>(best[i]) / CLOCKS_PER_SEC;
    std::printf("%-20s%9d%11.0f\n", steps[i].first, ops, seconds * 1e9 / ops);
  }
}

// Each case has a process of its own, so that its heap and its peak memory are its own.
void in_child(const std::function<void()>& run) {
  std::fflush(stdout);
  if (fork() == 0) {
    run();
    std::exit(EXIT_SUCCESS);
  }
  int status = 0;
  if (wait(&status) < 0 || status != 0) std::exit(EXIT_FAILURE);
}

void measure_all() {
  std::printf("%-8s%7s%7s%12s%10s%8s\n", "model", "depth", "rows", "compile ms", "run ms", "MiB");
  for (const auto& model : {std::pair("layers", &layers), std::pair("chain", &chain)}) {
    for (const auto& size : {std::pair(30, 1000), std::pair(300, 1000), std::pair(30, 10000)}) {
      in_child([&] { measure(model.first, model.second, size.first, size.second); });
    }
  }
  std::printf("\n%-20s%9s%11s\n", "long chain", "ops", "ns per op");
  for (const int ops : {100000, 1000000}) in_child([&] { measure_long_chain(ops); });
}

}  // namespace
}  // namespace lamina

int main() { lamina::measure_all(); }  // NOLINT(bugprone-exception-escape)
