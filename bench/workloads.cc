// The reference workloads of workloads.py, op for op, each timed eager and compiled. Beside Google
// Benchmark's flags it takes --device=cuda, where each call is timed until the GPU has finished it.
#include <benchmark/benchmark.h>

#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <numbers>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "lamina/backends/cuda/cuda.h"
#include "lamina/lamina.h"

namespace lamina {
namespace {

using Weights = std::vector<Tensor>;

constexpr DType kFloat64 = DType::kFloat64;

// From --device.
Device device;

// A GPU returns before its work is done.
void finish() {
  if (device != Device::cpu()) cuda::synchronize(device);
}

// Element i, row-major, is scale * sin(seed + 0.37 i + 0.001 (i*i mod 1009)), in float64.
Tensor wave(const Shape& shape, int seed, double scale = 1, DType dtype = DType::kFloat32) {
  const Tensor result = empty(shape, kFloat64);
  auto* const elements = result.data_ptr<double>();
  for (int64_t i = 0; i < result.numel(); ++i) {
    elements[i] = scale * std::sin(seed + 0.37 * static_cast<double>(i) +
                                   0.001 * static_cast<double>(i * i % 1009));
  }
  return result.to({dtype, device});
}

// The sum of the absolute values.
double checksum(const Tensor& x) { return x.to(kFloat64).abs().sum().item<double>(); }

double checksum(const std::vector<Tensor>& tensors) {
  double total = 0;
  for (const Tensor& x : tensors) total += checksum(x);
  return total;
}

template <class F, class... Arguments>
void measure(benchmark::State& state, const F& f, const Arguments&... arguments) {
  // This first call is also the one that compiles.
  const auto start = std::chrono::steady_clock::now();
  auto first = f(arguments...);
  finish();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  state.counters["first_call_ms"] = time.count();
  state.counters["checksum"] = checksum(std::exchange(first, {}));
  for (auto _ : state) {
    auto outputs = f(arguments...);
    benchmark::DoNotOptimize(outputs);
    finish();
  }
}

// `build` gives a tuple of the function and its arguments. It runs only if the workload does.
template <class Build>
void add_workload(const std::string& name, Build build) {
  const auto eager = [build](benchmark::State& state) {
    std::apply([&](const auto&... program) { measure(state, program...); }, build());
  };
  const auto compiled = [build](benchmark::State& state) {
    std::apply(
        [&](const auto& f, const auto&... arguments) {
          measure(state, compile(f, {.fullgraph = true}), arguments...);
        },
        build());
  };
  benchmark::RegisterBenchmark((name + "/eager").c_str(), eager)->Unit(benchmark::kMicrosecond);
  benchmark::RegisterBenchmark((name + "/compiled").c_str(), compiled)
      ->Unit(benchmark::kMicrosecond);
}

auto add16() {
  return std::tuple([](const Tensor& x, const Tensor& y) { return x + y; }, wave({16}, 1),
                    wave({16}, 2));
}

auto scale_jacobian() {
  return std::tuple(jacfwd([](const Tensor& x) { return 2.0 * x; }), wave({3}, 1, 1, kFloat64));
}

auto chain_grad() {
  const auto chain = [](Tensor x) {
    for (int i = 0; i < 25; ++i) x = sin(x) * 0.9 + x * 0.1;
    return x.sum();
  };
  return std::tuple(grad(chain), wave({16}, 1));
}

auto arm_jacobian() {
  const auto tip = [](const Tensor& q) {
    Tensor x = 0.0 * q[0];
    Tensor y = 0.0 * q[0];
    Tensor z = 0.0 * q[0] + 0.1;
    for (int j = 6; j >= 0; --j) {
      const Tensor c = cos(q[j]);
      const Tensor s = sin(q[j]);
      if (j % 2 == 0) {
        std::tie(x, y) = std::pair(c * x - s * y, s * x + c * y);
      } else {
        std::tie(x, z) = std::pair(c * x + s * z, c * z - s * x);
      }
      z = z + 0.2;
    }
    return stack({x, y, z});
  };
  return std::tuple(jacfwd(tip), wave({7}, 1, 1, kFloat64));
}

auto rosenbrock_hessian() {
  const auto rosenbrock = [](const Tensor& x) {
    return (100.0 * pow(x.slice(0, 1) - pow(x.slice(0, 0, -1), 2), 2) +
            pow(1.0 - x.slice(0, 0, -1), 2))
        .sum();
  };
  return std::tuple(hessian(rosenbrock), wave({32}, 1, 1, kFloat64));
}

auto reprojection_jacobians() {
  const auto project = [](const Tensor& p) {
    const Tensor axis = p.slice(0, 0, 3);
    const Tensor shift = p.slice(0, 3, 6);
    const Tensor point = p.slice(0, 9, 12);
    const Tensor angle = sqrt((axis * axis).sum() + 1e-3);
    const Tensor k = axis / angle;
    const Tensor turned = point * cos(angle) + cross(k, point) * sin(angle) +
                          k * (k * point).sum() * (1.0 - cos(angle));
    const Tensor seen = turned + shift;
    const Tensor uv = seen.slice(0, 0, 2) / (seen[2] + 5.0);
    const Tensor r2 = (uv * uv).sum();
    return p[6] * (1.0 + r2 * (p[7] + r2 * p[8])) * uv;
  };
  return std::tuple(vmap(jacfwd(project)), wave({10000, 12}, 1, 1, kFloat64));
}

Tensor energy(const Weights& weights, const Tensor& positions, const Tensor& source,
              const Tensor& target) {
  constexpr double kFrequency = std::numbers::pi / 2.5;
  const Tensor d = positions[target] - positions[source];
  const Tensor r = sqrt((d * d).sum(-1)).unsqueeze(1);
  const Tensor basis =
      sin(arange(1, 9, r.options()) * kFrequency * r) / r * (0.5 * cos(r * kFrequency) + 0.5);
  Tensor h = weights[0];
  for (const size_t layer : {2, 4}) {
    const Tensor rows = h[source] * matmul(basis, weights[layer]);
    const Tensor sums = zeros({512, rows.size(1)}, rows.options()).index_add(0, target, rows);
    const Tensor gathered = matmul(sums, weights[layer + 1]);
    h = h + gathered * sigmoid(gathered);
  }
  return matmul(h, weights[1]).sum();
}

// The arguments of `energy`: 8 x 8 x 8 atoms, with 26 neighbours and no wrap-around.
auto lattice() {
  const Tensor atoms = arange(512, device);
  const Tensor cells = stack(
      {floor_divide(atoms, 64), remainder(floor_divide(atoms, 8), 8), remainder(atoms, 8)}, 1);
  const Tensor pairs = nonzero((cells.unsqueeze(1) - cells).abs().amax(-1) == 1);
  Weights weights = {wave({512, 32}, 2, 0.5), wave({32}, 3, 0.2)};
  for (int layer = 0; layer < 2; ++layer) {
    weights.push_back(wave({8, 32}, 4 + layer, 0.3));
    weights.push_back(wave({32, 32}, 6 + layer, 0.15));
  }
  return std::tuple(weights, cells + wave({512, 3}, 1, 0.1), pairs.select(1, 0).contiguous(),
                    pairs.select(1, 1).contiguous());
}

auto potential_forces() { return std::tuple_cat(std::tuple(grad<1>(energy)), lattice()); }

auto potential_training() {
  const auto loss = [](const Weights& weights, const Tensor& positions, const Tensor& source,
                       const Tensor& target) {
    return pow(grad<1>(energy)(weights, positions, source, target), 2).mean();
  };
  return std::tuple_cat(std::tuple(grad(loss)), lattice());
}

auto per_sample_grads() {
  const auto loss = [](const Weights& weights, const Tensor& x, const Tensor& y) {
    return pow(matmul(tanh(matmul(tanh(matmul(x, weights[0])), weights[1])), weights[2]) - y, 2)
        .sum();
  };
  return std::tuple(
      vmap(grad(loss), {.in_dims = {std::nullopt, 0, 0}}),
      Weights{wave({64, 128}, 1, 0.1), wave({128, 128}, 2, 0.1), wave({128, 10}, 3, 0.1)},
      wave({64, 64}, 4), wave({64, 10}, 5));
}

Tensor normalise(const Tensor& x) {
  const Tensor centred = x - x.mean(-1).unsqueeze(-1);
  return centred / sqrt((centred * centred).mean(-1).unsqueeze(-1) + 1e-5);
}

Tensor tanh_gelu(const Tensor& x) {
  return 0.5 * x * (1.0 + tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)));
}

auto norm_gelu_grad() {
  const auto loss = [](const Tensor& x, const Tensor& w) {
    return (tanh_gelu(normalise(x)) * w).sum();
  };
  return std::tuple(grad(loss), wave({2048, 1024}, 1), wave({1024}, 2));
}

auto matmul1024() {
  return std::tuple([](const Tensor& a, const Tensor& b) { return matmul(a, b); },
                    wave({1024, 1024}, 1), wave({1024, 1024}, 2));
}

auto transformer_grad() {
  const auto loss = [](const Weights& weights, Tensor x) {
    const Tensor n = normalise(x);
    const auto heads = [&](const Tensor& w) {
      return matmul(n, w).reshape({4, 128, 4, 64}).transpose(1, 2);
    };
    const Tensor q = heads(weights[0]);
    const Tensor k = heads(weights[1]);
    const Tensor v = heads(weights[2]);
    const Tensor attended = matmul(softmax(matmul(q, k.transpose(2, 3)) / 8.0, -1), v);
    x = x + matmul(attended.transpose(1, 2).reshape({4, 128, 256}), weights[3]);
    x = x + matmul(tanh_gelu(matmul(normalise(x), weights[4])), weights[5]);
    return (x * x).mean();
  };
  Weights weights;
  for (int seed = 1; seed <= 4; ++seed) weights.push_back(wave({256, 256}, seed, 0.02));
  weights.push_back(wave({256, 1024}, 5, 0.02));
  weights.push_back(wave({1024, 256}, 6, 0.02));
  return std::tuple(grad(loss), weights, wave({4, 128, 256}, 9));
}

auto conv_grad() {
  const auto loss = [](const Weights& weights, const Tensor& x) {
    const Tensor hidden = tanh(conv2d(x, weights[0], {}, {.padding = 1}));
    return pow(conv2d(hidden, weights[1], {}, {.padding = 1}), 2).mean();
  };
  return std::tuple(grad(loss), Weights{wave({32, 16, 3, 3}, 1, 0.1), wave({32, 32, 3, 3}, 2, 0.1)},
                    wave({16, 16, 32, 32}, 3));
}

void add_workloads() {
  add_workload("add16", add16);
  add_workload("scale_jacobian", scale_jacobian);
  add_workload("chain_grad", chain_grad);
  add_workload("arm_jacobian", arm_jacobian);
  add_workload("rosenbrock_hessian", rosenbrock_hessian);
  add_workload("reprojection_jacobians", reprojection_jacobians);
  add_workload("potential_forces", potential_forces);
  add_workload("potential_training", potential_training);
  add_workload("per_sample_grads", per_sample_grads);
  add_workload("norm_gelu_grad", norm_gelu_grad);
  add_workload("matmul1024", matmul1024);
  add_workload("transformer_grad", transformer_grad);
  add_workload("conv_grad", conv_grad);
}

}  // namespace
}  // namespace lamina

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  std::vector<char*> others;
  for (char* const word : std::vector<char*>(argv, argv + argc)) {
    if (const std::string flag = word; flag == "--device=cuda" || flag == "--device=cpu") {
      lamina::device = flag == "--device=cuda" ? lamina::Device::cuda() : lamina::Device::cpu();
    } else {
      others.push_back(word);
    }
  }
  if (benchmark::ReportUnrecognizedArguments(static_cast<int>(others.size()), others.data())) {
    return EXIT_FAILURE;
  }
  lamina::finish();
  lamina::add_workloads();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
} catch (const lamina::Error& error) {
  std::cerr << error.what() << "\n";
  return EXIT_FAILURE;
}
