// Two of the workloads on Ceres' dual numbers. They write into memory that they already have.
#if __has_include(<ceres/jet.h>)
#include <benchmark/benchmark.h>
#include <ceres/jet.h>

#include "bench/rivals/wave.h"

namespace {

using Arm = ceres::Jet<double, 7>;
using Camera = ceres::Jet<double, 12>;

void arm(const double* angles, double* jacobian) {
  const Arm first(angles[0], 0);
  Arm p[3] = {0.0 * first, 0.0 * first, 0.0 * first + 0.1};
  for (int j = 6; j >= 0; --j) {
    const Arm q(angles[j], j);
    const Arm c = cos(q);
    const Arm s = sin(q);
    const Arm x = p[0];
    if (j % 2 == 0) {
      p[0] = c * x - s * p[1];
      p[1] = s * x + c * p[1];
    } else {
      p[0] = c * x + s * p[2];
      p[2] = c * p[2] - s * x;
    }
    p[2] += 0.2;
  }
  for (const Arm& row : p) jacobian = std::copy_n(row.v.data(), 7, jacobian);
}

void project(const double* parameters, double* jacobian) {
  Camera p[12];
  for (int i = 0; i < 12; ++i) p[i] = Camera(parameters[i], i);
  const Camera* point = p + 9;
  const Camera angle = sqrt(p[0] * p[0] + p[1] * p[1] + p[2] * p[2] + 1e-3);
  const Camera k[3] = {p[0] / angle, p[1] / angle, p[2] / angle};
  const Camera c = cos(angle);
  const Camera s = sin(angle);
  const Camera along = (k[0] * point[0] + k[1] * point[1] + k[2] * point[2]) * (1.0 - c);
  Camera seen[3];
  for (int i = 0; i < 3; ++i) {
    const int a = (i + 1) % 3;
    const int b = (i + 2) % 3;
    seen[i] = point[i] * c + (k[a] * point[b] - k[b] * point[a]) * s + k[i] * along + p[3 + i];
  }
  const Camera uv[2] = {seen[0] / (seen[2] + 5.0), seen[1] / (seen[2] + 5.0)};
  const Camera r2 = uv[0] * uv[0] + uv[1] * uv[1];
  const Camera gain = p[6] * (1.0 + r2 * (p[7] + r2 * p[8]));
  for (const Camera& coordinate : uv) {
    const Camera pixel = gain * coordinate;
    jacobian = std::copy_n(pixel.v.data(), 12, jacobian);
  }
}

template <void (*kJacobian)(const double*, double*)>
void measure(benchmark::State& state, int64_t count, int64_t inputs, int64_t outputs) {
  std::vector<double> x = wave(count * inputs, 1);
  std::vector<double> y(count * inputs * outputs);
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(x.data());
    for (int64_t i = 0; i < count; ++i) kJacobian(&x[i * inputs], &y[i * inputs * outputs]);
    benchmark::DoNotOptimize(y.data());
    benchmark::ClobberMemory();
  }
  double total = 0;
  for (const double element : y) total += std::abs(element);
  state.counters["checksum"] = total;
}

void arm_jacobian(benchmark::State& state) { measure<arm>(state, 1, 7, 3); }
void reprojection_jacobians(benchmark::State& state) { measure<project>(state, 10000, 12, 2); }

BENCHMARK(arm_jacobian)->Name("arm_jacobian/ceres");
BENCHMARK(reprojection_jacobians)->Name("reprojection_jacobians/ceres");

}  // namespace

BENCHMARK_MAIN();
#endif
