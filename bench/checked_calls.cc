// What it costs to check a compiled call. Each program is timed trusted and checked, in turns, and
// `ns_per_op` is the difference over the ops that its own code asks for.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "lamina/lamina.h"

namespace lamina {
namespace {

using X = const Tensor&;
constexpr DType kDouble = DType::kFloat64;

template <class F>
double nanoseconds_per_call(const F& f, X x) {
  constexpr int kCalls = 20;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCalls; ++i) benchmark::DoNotOptimize(f(x));
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return time.count() / kCalls;
}

template <class F>
void compare(benchmark::State& state, int ops, const F& f, X x, Dynamic dynamic = Dynamic::kAuto) {
  const auto trusted = compile(f, {.dynamic = dynamic, .captures = Captures::kTrusted});
  const auto checked = compile(f, {.dynamic = dynamic, .captures = Captures::kChecked});
  double least_trusted = INFINITY;
  double least_checked = INFINITY;
  trusted(x);
  checked(x);
  while (state.KeepRunning()) {
    least_trusted = std::min(least_trusted, nanoseconds_per_call(trusted, x));
    least_checked = std::min(least_checked, nanoseconds_per_call(checked, x));
  }
  state.counters["ops"] = ops;
  state.counters["trusted_ns"] = least_trusted;
  state.counters["checked_ns"] = least_checked;
  state.counters["ns_per_op"] = (least_checked - least_trusted) / ops;
}

constexpr int kRounds = 50;

Tensor chain(Tensor x) {
  for (int i = 0; i < kRounds; ++i) x = sin(x * x) * 0.5 + x;
  return x;
}
constexpr int kChainOps = 4 * kRounds;

void one_op(benchmark::State& state) {
  compare(
      state, 1, [](X x) { return x * 2; }, ones({4}, kDouble));
}

void arithmetic(benchmark::State& state) { compare(state, kChainOps, chain, ones({4}, kDouble)); }

void symbolic_sizes(benchmark::State& state) {
  compare(state, kChainOps, chain, ones({4}, kDouble), Dynamic::kAlways);
}

void gradient(benchmark::State& state) {
  compare(state, kChainOps + 1, grad([](X x) { return sum(chain(x)); }), ones({4}, kDouble));
}

void batched_jacobian(benchmark::State& state) {
  compare(state, kChainOps, vmap(jacfwd(chain)), ones({2, 2}, kDouble));
}

void loop(benchmark::State& state) {
  const auto f = [](X xs) {
    const auto step = [](X carry, X x) { return std::tuple(chain(carry) + x, std::tuple()); };
    return std::get<0>(scan(step, xs[0], xs));
  };
  compare(state, kChainOps + 3, f, ones({2, 2}, kDouble));
}

void elements(benchmark::State& state) {
  const auto f = [](X x) {
    Tensor total = x[0];
    for (int i = 0; i < kRounds; ++i) total = total + x[i % 4] * x[(i + 1) % 4];
    return total;
  };
  compare(state, 4 * kRounds + 1, f, ones({4}, kDouble));
}

void writes(benchmark::State& state) {
  const auto f = [](X x) {
    Tensor y = x.clone();
    for (int i = 0; i < kRounds; ++i) y[i % 4] += 1;
    return y;
  };
  compare(state, 3 * kRounds + 1, f, ones({4}, kDouble));
}

// Each layer has two tensors of its own, which the check binds.
void captured_layers(benchmark::State& state) {
  std::vector<std::pair<Tensor, Tensor>> layers;
  layers.reserve(kRounds);
  for (int i = 0; i < kRounds; ++i)
    layers.emplace_back(randn({4, 4}, kDouble), randn({4}, kDouble));
  const auto f = [&](Tensor x) {
    for (const auto& [weight, bias] : layers) x = tanh(matmul(x, weight) + bias);
    return x;
  };
  compare(state, 3 * kRounds, f, ones({2, 4}, kDouble));
}

BENCHMARK(one_op);
BENCHMARK(arithmetic);
BENCHMARK(symbolic_sizes);
BENCHMARK(gradient);
BENCHMARK(batched_jacobian);
BENCHMARK(loop);
BENCHMARK(elements);
BENCHMARK(writes);
BENCHMARK(captured_layers);

}  // namespace
}  // namespace lamina

BENCHMARK_MAIN();
