// Measures the worst error and the speed of the generated elementary functions, on each instruction
// set, and prints the table of docs/maths.md.
//
//   accuracy [STRIDE [DRAWS [FUNCTION]]]
//
// It tries every STRIDEth float32 (1 tries all) and DRAWS random arguments of each type.
#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdio>
#include <string_view>

#include "absl/strings/numbers.h"
#include "lamina/test/compiler/ir/maths_kernel.h"

namespace lamina::internal::ir {
namespace {

// The arrays fit the first cache.
constexpr int64_t kSize = 1024;

struct Effort {
  int64_t stride = 61;
  int64_t draws = 10'000'000;
};

template <class T>
double nanoseconds_per_element(const MathsFunction& function, const MathsKernel<T>& kernel) {
  constexpr int kCalls = 50;
  alignas(64) T x[kSize];
  alignas(64) T y[kSize];
  alignas(64) T out[kSize];
  std::mt19937_64 random(1);
  std::uniform_real_distribution<T> usual(function.low, function.high);
  std::generate_n(x, kSize, [&] { return usual(random); });
  std::generate_n(y, kSize, [&] { return usual(random); });
  std::chrono::duration<double, std::nano> best = std::chrono::hours(1);
  for (int round = 0; round < 200; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCalls; ++call) kernel.run(x, y, out);
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count() / (kCalls * kSize);
}

// Prints two cells. Returns whether the error is within its bound.
template <class T>
bool measure(const MathsFunction& function, Effort effort) {
  const MathsKernel<T> kernel(function.function, kSize);
  std::vector<T> x(kSize);
  std::vector<T> y(kSize);
  std::vector<T> out(kSize);
  struct {
    double error = 0;
    double x = 0;
    double y = 0;
  } worst;
  const auto check = [&] {
    kernel.run(x.data(), y.data(), out.data());
    for (int64_t i = 0; i < kSize; ++i) {
      const double error = error_of(function, x[i], y[i], out[i]);
      if (error > worst.error) worst = {error, x[i], y[i]};
    }
  };
  std::mt19937_64 random(1);
  for (int64_t drawn = 0; drawn < effort.draws; drawn += kSize) {
    draw_arguments(function, random, x, y);
    check();
  }
  if constexpr (sizeof(T) == 4) {
    for (int64_t bits = 0; bits <= UINT32_MAX;) {
      for (T& value : x) {
        value = std::bit_cast<float>(static_cast<uint32_t>(bits));
        bits += effort.stride;
      }
      check();
    }
  }
  std::printf(" %.2f | %.2f |", worst.error, nanoseconds_per_element(function, kernel));
  if (worst.error <= function.ulps) return true;
  std::printf(" (too large, at %a, %a)", worst.x, worst.y);
  return false;
}

int run(int argc, char** argv) {
  Effort effort;
  const std::string_view only = argc > 3 ? argv[3] : "";
  std::vector<MathsFunction> functions = maths_functions();
  std::erase_if(functions, [&](const auto& f) { return argc > 3 && only != name_of(f.function); });
  if (argc > 4 || functions.empty() || (argc > 1 && !absl::SimpleAtoi(argv[1], &effort.stride)) ||
      (argc > 2 && !absl::SimpleAtoi(argv[2], &effort.draws)) || effort.stride < 1 ||
      effort.stride > UINT32_MAX || effort.draws < 1) {
    std::fputs("usage: accuracy [STRIDE [DRAWS [FUNCTION]]], such as: accuracy 1 1000000 tanh\n",
               stderr);
    return 2;
  }
  std::puts("| Function | Instruction set | float32 ULP | ns | float64 ULP | ns |");
  std::puts("|---|---|---:|---:|---:|---:|");
  bool within_bounds = true;
  for (const MathsFunction& function : functions) {
    for (const cpu::InstructionSet set : available_instruction_sets()) {
      cpu::use_instruction_set(set);
      std::printf("| `%s` | %s |", name_of(function.function).c_str(), cpu::name_of(set));
      within_bounds &= measure<float>(function, effort);
      within_bounds &= measure<double>(function, effort);
      std::puts("");
      std::fflush(stdout);
    }
  }
  return within_bounds ? 0 : 1;
}

}  // namespace
}  // namespace lamina::internal::ir

int main(int argc, char** argv) { return lamina::internal::ir::run(argc, argv); }
