// Compiled arithmetic has the bits of eager arithmetic, unless contraction is asked for.
#include <random>

#include "test/accuracy/routes.h"

namespace lamina::test {
namespace {

TEST(Rounding, WhatCancelsEagerlyCancelsCompiled) {
  for (const int64_t count : {1, 1000}) {
    const Tensor a = wave({count, 3}, 1, DType::kFloat32) * 1234567;
    const Function f = [](X v) {
      return stack({amax(abs(cross(v, v))), amax(sqrt(v * v - (-v) * (-v)))});
    };
    EXPECT_TRUE(has_value(f, a, {0, 0}));
  }
}

TEST(Rounding, RandomArithmeticHasEagersBits) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const auto arithmetic = [seed](X a, X b) {
      std::mt19937_64 random(seed);
      Tensors values = {a, b};
      for (int i = 0; i < 20; ++i) {
        const Tensor x = values[random() % values.size()];
        const Tensor y = values[random() % values.size()];
        const std::function<Tensor()> choices[] = {[&] { return x * y + a; },
                                                   [&] { return b - x * y; },
                                                   [&] { return x / (y * y + 0.3); },
                                                   [&] { return x * 0.1 - y; },
                                                   [&] { return x / 7; },
                                                   [&] { return sqrt(square(x) + 1); }};
        values.push_back(choices[random() % std::size(choices)]());
      }
      return stack(values);
    };
    // Every other one runs inside a loop.
    const auto f = [&](X a, X b) {
      if (seed % 2 == 0) return arithmetic(a, b);
      return std::get<1>(
          scan([&](X carry, X row) { return std::tuple(carry, arithmetic(carry, row)); }, a,
               stack({b, a})));
    };
    const DType dtype = seed % 3 == 0 ? DType::kFloat64 : DType::kFloat32;
    const Shape shape = {seed % 5 == 0 ? 300 : 3};
    const Tensor a = wave(shape, 1, dtype);
    const Tensor b = wave(shape, 2, dtype);
    EXPECT_TRUE(close(compile(f, {.fullgraph = true})(a, b), f(a, b), 0)) << seed;
  }
}

TEST(Rounding, ContractionIsAnOption) {
  const auto f = [](X a, X b) { return a * a - b; };
  const auto traced = make_fx(f)(ones({3}), ones({3}));
  const auto count_fused = [&](bool contract) {
    const std::string source = export_cpp(traced, "f", {.fma = true, .contract = contract}).source;
    size_t count = 0;
    for (size_t at = 0; (at = source.find("fma(", at)) != std::string::npos; ++at) ++count;
    return count;
  };
  EXPECT_GT(count_fused(true), count_fused(false));
  // A processor without the instruction rounds twice.
  const Tensor a = f64(1 + 0x1p-30);
  const auto rest = compile(f, {.contract = true})(a, a * a).item<double>();
  EXPECT_TRUE(rest == 0x1p-60 || rest == 0);
}

}  // namespace
}  // namespace lamina::test
