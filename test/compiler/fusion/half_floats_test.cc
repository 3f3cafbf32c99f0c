// float16 and bfloat16 in fused kernels, on each instruction set.
#include <cmath>

#include "lamina/backends/cpu/loops/instruction_set.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

namespace cpu = internal::cpu;
using X = const Tensor&;

class HalfFloats : public testing::TestWithParam<std::tuple<cpu::InstructionSet, DType>> {
 protected:
  void SetUp() override {
    const cpu::InstructionSet set = std::get<0>(GetParam());
    if (set > cpu::best_instruction_set()) GTEST_SKIP() << "this CPU lacks the instructions";
    cpu::use_instruction_set(set);
  }
  void TearDown() override { cpu::use_instruction_set(before_); }

  // Every bit pattern, in an order that `step`, which is odd, decides.
  Tensor every_value(unsigned step = 1) const {
    Tensor x = zeros({65536}, dtype_);
    for (unsigned i = 0; i < 65536; ++i) bits_in(x)[i] = i * step;
    return x;
  }

  // Small integers, whose sums float32 holds exactly.
  Tensor integers(const Shape& shape, double seed) const {
    return round(wave(shape, seed) * 20).to(dtype_);
  }

  // The nearest value of the dtype, from the definition.
  double nearest(double x) const {
    if (x == 0 || !std::isfinite(x)) return x;
    const bool is_float16 = dtype_ == DType::kFloat16;
    const int unit = std::max(std::ilogb(x), is_float16 ? -14 : -126) - (is_float16 ? 10 : 7);
    const double y = std::ldexp(std::rint(std::ldexp(x, -unit)), unit);
    return std::abs(y) < (is_float16 ? 0x1p16 : 0x1p128) ? y : x * INFINITY;
  }

  const DType dtype_ = std::get<1>(GetParam());

 private:
  const cpu::InstructionSet before_ = cpu::instruction_set();
};

INSTANTIATE_TEST_SUITE_P(On, HalfFloats,
                         testing::Combine(testing::Values(cpu::InstructionSet::kBaseline,
                                                          cpu::InstructionSet::kAvx2,
                                                          cpu::InstructionSet::kAvx512),
                                          testing::Values(DType::kFloat16, DType::kBFloat16)),
                         [](const auto& test) {
                           return internal::text(cpu::name_of(std::get<0>(test.param)), "_",
                                                 std::get<1>(test.param));
                         });

testing::AssertionResult same_bits(X actual, X expected) {
  if (actual.type() != expected.type() || element_size(actual.dtype()) != 2)
    return close(actual, expected, 0);
  const Tensor a = actual.contiguous(), b = expected.contiguous();
  for (int64_t i = 0; i < a.numel(); ++i) {
    const int first = bits_in(a)[i], second = bits_in(b)[i];
    if (first != second)
      return testing::AssertionFailure()
             << "element " << i << " has the bits " << first << ", not " << second;
  }
  return testing::AssertionSuccess();
}

// Runs `f` compiled, and checks that it gives the eager call's bits with no prebuilt kernel.
Tensors fused(const ListFunction& f, const Tensors& inputs, Dynamic dynamic = Dynamic::kNever) {
  const auto compiled = compile(f, {.fullgraph = true, .dynamic = dynamic});
  Tensors actual = compiled(inputs);
  const Tensors expected = f(inputs);
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(same_bits(actual[i], expected[i])) << "result " << i;
  EXPECT_NE(compiled.explain().find("fused("), std::string::npos) << compiled.explain();
  EXPECT_NE(compiled.explain().find(" and 0 unfused ops"), std::string::npos) << compiled.explain();
  return actual;
}

bool is_same_number(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

TEST_P(HalfFloats, EachOpRoundsOnceForEveryValue) {
  const ListFunction f = [](const Tensors& x) {
    return Tensors{x[0] + x[1], x[0] - x[1], x[0] * x[1],
                   x[0] / x[1], sqrt(x[0]),  (x[0] * x[1] + 1) / 3};
  };
  // With a step of -1, a value meets one of the other sign. Which of two NaNs wins is not defined.
  for (const unsigned step : {3U, 40503U, 65535U}) {
    const Tensor x = every_value(), y = where(isnan(every_value()), 1, every_value(step));
    std::vector<std::vector<double>> results;
    for (X result : fused(f, {x, y})) results.push_back(result.to_vector<double>());
    const std::vector<double> as = x.to_vector<double>(), bs = y.to_vector<double>();
    for (size_t i = 0; i < as.size(); ++i) {
      const double a = as[i], b = bs[i];
      const double exact[] = {a + b, a - b,        a * b,
                              a / b, std::sqrt(a), nearest(nearest(a * b) + 1) / 3};
      for (size_t k = 0; k < results.size(); ++k)
        ASSERT_TRUE(is_same_number(results[k][i], nearest(exact[k])))
            << k << " of " << a << " and " << b;
    }
  }
}

TEST_P(HalfFloats, ConversionsRoundTiesToEven) {
  // Each value, the midpoint to the next, and the floats on either side of that.
  const Tensor values = every_value().to(DType::kFloat64);
  const Tensor middles = ((values + roll(values, -1, 0)) / 2).to(DType::kFloat32);
  const Tensor wide =
      cat({values.to(DType::kFloat32), middles, middles * (1 + 0x1p-23), middles * (1 - 0x1p-23),
           tensor({65519.99, 65520.0, 1e30, 0x1.ffp127, 1e-45})});
  const DType other = dtype_ == DType::kFloat16 ? DType::kBFloat16 : DType::kFloat16;
  const ListFunction f = [&](const Tensors& x) {
    const Tensor y = x[0].to(dtype_);
    return Tensors{y,       y.to(DType::kFloat64), y.to(other), y.to(DType::kInt64),
                   y > 0.1, x[1].to(dtype_)};
  };
  const std::vector<double> actual =
      fused(f, {wide, arange(-70000, 70000, 7)})[1].to_vector<double>();
  const std::vector<double> given = wide.to_vector<double>();
  for (size_t i = 0; i < given.size(); ++i)
    ASSERT_TRUE(is_same_number(actual[i], nearest(given[i]))) << given[i];
}

TEST_P(HalfFloats, ANumberIsRoundedOnlyWhereItBecomesAnElement) {
  const ListFunction f = [](const Tensors& x) {
    return Tensors{x[0] * 0.1,
                   x[0] * full_like(x[0], 0.1),
                   x[0] * 1e5,
                   where(x[0] > 0, x[0], 0.1) * 3,
                   clamp(x[0], -0.3, 0.7) * 3,
                   x[0] * x[0].size(0),
                   x[0] + full_like(x[0], x[0].size(0))};
  };
  for (const Dynamic dynamic : {Dynamic::kNever, Dynamic::kAlways})
    fused(f, {wave({2051}, 1, dtype_)}, dynamic);
}

TEST_P(HalfFloats, ViewsJoinsAndGathersMoveElements) {
  const ListFunction f = [](const Tensors& x) {
    const Tensor padded = pad(x[0] * 3, {1, 1, 1, 1});
    const Tensor written = x[0] / 3;
    written.slice(1, 1, 40) += x[0].slice(1, 0, 39);
    return Tensors{padded.slice(0, 2).slice(1, 0, -2) - flip(x[0], 1), written, x[0].t() * 3,
                   index_select(x[0], 0, x[1]) + 1,
                   cat({x[0].slice(1, 0, 9, 3), x[0].slice(1, 1, 3) * 0.7}, 1)};
  };
  fused(f, {wave({37, 45}, 1, dtype_), arange(50) * 7 % 37});
}

TEST_P(HalfFloats, SumsAreRoundedOnlyAtTheirEnd) {
  const ListFunction f = [](const Tensors& x) {
    const Tensor y = abs(x[0]);
    return Tensors{sum(y, 1),
                   sum(y, 0),
                   y - sum(y, 1, true),
                   amax(y * 0.3, 1),
                   argmin(x[0], 1),
                   cumsum(y.slice(1, 0, 12) * 11, 1),
                   sum(y.slice(1, 0, 9) * 11, 1),
                   matmul(y.slice(1, 0, 6), y.slice(0, 0, 6).slice(1, 0, 5)),
                   index_add(zeros({3, 300}, y.options()), 0, x[1], y)};
  };
  const Tensor x = integers({700, 300}, 1);
  const Tensors sums = fused(f, {x, arange(700) % 3});
  EXPECT_TRUE(same_bits(sums[1], sum(abs(x).to(DType::kInt64), 0).to(dtype_)));
}

TEST_P(HalfFloats, ALoopsCarryIsRoundedAtEachStep) {
  const ListFunction f = [](const Tensors& x) {
    const auto step = [](X carry, X u) {
      const Tensor next = carry * 0.9 + u / 3;
      return std::tuple(next, next - u);
    };
    const auto [last, all] = scan(step, x[0], x[1]);
    return Tensors{last, all};
  };
  // The first loop is one kernel, and the second calls a kernel that writes over the carry.
  for (const int64_t n : {3, 1001}) fused(f, {wave({n}, 1, dtype_), wave({20, n}, 2, dtype_)});
}

TEST_P(HalfFloats, AScalarProgramAndItsJacobianAreFused) {
  const auto chain = [](X x) {
    Tensors parts = x.unbind();
    for (size_t i = 0; i < 40; ++i) parts[i % 8] = parts[i % 8] * parts[(i + 3) % 8] / 3 + 0.5;
    return stack(parts);
  };
  const Tensor x = wave({19, 8}, 1, dtype_);
  fused([&](const Tensors& t) { return Tensors{vmap(chain)(t[0])}; }, {x});
  EXPECT_TRUE(
      close(compile(jacfwd(chain))(x[0]), jacfwd(chain)(x[0].to(DType::kFloat64)).to(dtype_)));
}

TEST_P(HalfFloats, ALayerAndItsGradientAgreeWithFloat64) {
  const auto loss = [](X x) {
    return sum(tanh(gelu(layer_norm(x, {70})) + softmax(x, 1)) * exp(x));
  };
  const Tensor x = wave({33, 70}, 1, dtype_);
  const auto compiled = compile(grad(loss));
  const double epsilon = dtype_ == DType::kFloat16 ? 0x1p-10 : 0x1p-7;
  EXPECT_TRUE(
      close(compiled(x).to(DType::kFloat64), grad(loss)(x.to(DType::kFloat64)), 4 * epsilon));
  EXPECT_NE(compiled.explain().find(" and 0 unfused ops"), std::string::npos) << compiled.explain();
}

}  // namespace
}  // namespace lamina::test
