// Times workloads; harness.py is its twin. `PROGRAM [NAME...]` runs those named, or all. Each
// prints its name, the microseconds of a call, the sum of |outputs|, the first call's milliseconds,
// and the MiB that this call added.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <string>
#include <vector>

#include "lamina/lamina.h"

namespace lamina {

using None = std::tuple<>;

inline constexpr DType f32 = DType::kFloat32, f64 = DType::kFloat64;
inline std::vector<std::string> chosen;

inline void start(int argc, char** argv) {
  set_num_threads(1);
  chosen.assign(argv + 1, argv + argc);
  // Loads the code generator, so that no workload is charged for it.
  compile([](const Tensor& x) { return sin(x) * x; })(ones({100}));
}

inline bool wanted(const std::string& name) {
  return chosen.empty() || std::ranges::count(chosen, name) > 0;
}

inline double cpu_seconds() {
  timespec t;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &t);
  return static_cast<double>(t.tv_sec) + 1e-9 * static_cast<double>(t.tv_nsec);
}

inline double status_mib(const std::string& key) {
  std::ifstream in("/proc/self/status");
  for (std::string line; std::getline(in, line);)
    if (line.starts_with(key)) return std::stod(line.substr(key.size() + 1)) / 1024;
  return 0;
}

// Uniform in [-1, 1), with the same bits as harness.py's.
inline Tensor noise(const Shape& shape, uint64_t seed, DType dtype = f32) {
  Tensor out = zeros(shape, f64);
  double* p = out.data_ptr<double>();
  for (uint64_t i = 0, n = int64_t(out.numel()); i < n; ++i) {
    uint64_t z = (i + (seed << 32) + 1) * 0x9E3779B97F4A7C15ull;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ull;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBull;
    p[i] = static_cast<double>((z ^ (z >> 31)) >> 11) * 0x1p-52 - 1;
  }
  return out.to(dtype).clone();
}

inline double checksum(double total) { return std::abs(total); }
template <class Tree>
double checksum(const Tree& tree) {
  double total = 0;
  for (const Tensor& t : tree_leaves(tree)) total += sum(abs(t).to(f64)).item<double>();
  return total;
}

template <class F>
void bench(const std::string& name, F f) {
  if (!wanted(name)) return;
  std::ofstream("/proc/self/clear_refs") << "5";
  const double before = status_mib("VmRSS");
  double t = cpu_seconds();
  auto result = f();
  const double first = cpu_seconds() - t, peak = status_mib("VmHWM") - before,
               total = checksum(result);
  t = cpu_seconds();
  result = f();
  double best = cpu_seconds() - t;
  const int calls = static_cast<int>(std::clamp(0.02 / best, 1.0, 1e4)),
            batches = best > 0.2 ? 2 : 7;
  for (int b = 0; b < batches; ++b) {
    t = cpu_seconds();
    for (int i = 0; i < calls; ++i) {
      result = f();
      asm volatile("" : : "r"(&result) : "memory");
    }
    best = std::min(best, (cpu_seconds() - t) / calls);
  }
  std::printf("%s %.3f %.9e %.1f %.0f\n", name.c_str(), best * 1e6, total, first * 1e3, peak);
  std::fflush(stdout);
}

// `f` compiled with the options that a user gets by default.
template <class F, class... Args>
void bench_compiled(const std::string& name, F f, const Args&... args) {
  const auto fast = compile(f, {.fullgraph = true});
  bench(name, [&] { return fast(args...); });
}

}  // namespace lamina
