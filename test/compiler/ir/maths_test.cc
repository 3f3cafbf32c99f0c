#include "lamina/compiler/ir/maths.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "lamina/test/compiler/ir/maths_kernel.h"

namespace lamina::internal::ir {
namespace {

class Maths : public testing::TestWithParam<cpu::InstructionSet> {
 protected:
  void SetUp() override { cpu::use_instruction_set(GetParam()); }
  void TearDown() override { cpu::use_instruction_set(before_); }

 private:
  cpu::InstructionSet before_ = cpu::instruction_set();
};

INSTANTIATE_TEST_SUITE_P(On, Maths, testing::ValuesIn(available_instruction_sets()),
                         [](const auto& test) { return cpu::name_of(test.param); });

template <class T>
testing::AssertionResult is_close(const MathsFunction& function, T x, T y, T result) {
  const double error = error_of(function, x, y, result);
  if (error <= function.ulps) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "float" << 8 * sizeof(T) << " " << name_of(function.function) << "(" << x << ", " << y
         << ") gave " << result << ", which is off by " << error << " ULP";
}

template <class T>
void check_random_arguments(const MathsFunction& function) {
  constexpr int64_t kSize = 1001;
  const MathsKernel<T> kernel(function.function, kSize);
  std::mt19937_64 random(7);
  std::vector<T> x(kSize);
  std::vector<T> y(kSize);
  std::vector<T> out(kSize);
  for (int round = 0; round < 100; ++round) {
    draw_arguments(function, random, x, y);
    kernel.run(x.data(), y.data(), out.data());
    for (int64_t i = 0; i < kSize; ++i) ASSERT_TRUE(is_close(function, x[i], y[i], out[i]));
  }
}

TEST_P(Maths, StaysWithinItsBound) {
  for (const MathsFunction& function : maths_functions()) {
    check_random_arguments<float>(function);
    check_random_arguments<double>(function);
  }
}

// With their negatives and their neighbours.
template <class T>
std::vector<T> landmarks() {
  using Limits = std::numeric_limits<T>;
  const T unit = 1 / Limits::epsilon();
  std::vector<T> values;
  for (const T value : std::initializer_list<T>{0,
                                                0.5,
                                                1,
                                                1.5,
                                                2,
                                                3,
                                                4,
                                                6,
                                                20,
                                                1000,
                                                1001,
                                                unit / 2,
                                                unit,
                                                2 * unit,
                                                4 * unit,
                                                std::numbers::pi_v<T> / 2,
                                                std::numbers::pi_v<T>,
                                                std::numbers::sqrt2_v<T>,
                                                Limits::epsilon(),
                                                Limits::min(),
                                                Limits::max(),
                                                std::log(Limits::max()),
                                                std::log(Limits::min()),
                                                std::log(Limits::denorm_min()),
                                                Limits::quiet_NaN()}) {
    for (const T towards : {-Limits::infinity(), value, Limits::infinity()}) {
      values.push_back(std::nextafter(value, towards));
      values.push_back(-values.back());
    }
  }
  return values;
}

// Each argument has a call to itself, so that no other sends it to the exact form.
template <class T>
void check_landmarks(const MathsFunction& function, int64_t size) {
  const MathsKernel<T> kernel(function.function, size);
  const std::vector<T> seconds =
      function.function == Library::kPow ? landmarks<T>() : std::vector<T>{0};
  std::vector<T> out(size);
  for (const T x : landmarks<T>()) {
    for (const T y : seconds) {
      kernel.run(std::vector<T>(size, x).data(), std::vector<T>(size, y).data(), out.data());
      ASSERT_TRUE(is_close(function, x, y, out.back()));
      if (x == 0 || std::isinf(x) || (seconds.size() > 1 && (y == 0 || std::isinf(y) || x == 1))) {
        const auto exact = static_cast<T>(function.in_long_double(x, y));
        const bool is_limit = exact == 0 || std::abs(exact) == 1 || std::isinf(exact);
        ASSERT_TRUE(!is_limit || out.back() == exact)
            << name_of(function.function) << "(" << x << ", " << y << ") gave " << out.back();
      }
    }
  }
}

TEST_P(Maths, HasTheSpecialValuesOfTheCLibrary) {
  for (const MathsFunction& function : maths_functions()) {
    for (const int64_t size : {1, 16}) {
      check_landmarks<float>(function, size);
      check_landmarks<double>(function, size);
    }
  }
}

template <class T>
void check_fast_form(Library function) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  const std::vector<T> x = {NAN, kInfinity, -kInfinity, -1e5, 1e5, -2, 0, 1e-40};
  const std::vector<T> y(x.size(), 3);
  std::vector<T> out(x.size());
  const MathsKernel<T> kernel(function, std::ssize(x));
  EXPECT_FALSE(kernel.run(x.data(), y.data(), out.data())) << name_of(function);
  for (const Instruction& instruction : kernel.fast_form()) {
    EXPECT_NE(instruction.op, Op::kLibrary) << name_of(function);
  }
}

TEST_P(Maths, NeedsNoLibraryForCommonSpecialValues) {
  for (const MathsFunction& function : maths_functions()) {
    check_fast_form<float>(function.function);
    check_fast_form<double>(function.function);
  }
}

template <class T>
void check_whole_powers() {
  const MathsKernel<T> kernel(Library::kPow, 1);
  for (int base = -100; base <= 100; ++base) {
    const T x = base;
    T power = x;
    for (T y = 1; y < 60 && std::abs(power) * std::numeric_limits<T>::epsilon() < 1; ++y) {
      T out = 0;
      kernel.run(&x, &y, &out);
      ASSERT_EQ(out, power) << x << " to the " << y;
      power *= x;
    }
  }
}

TEST_P(Maths, GivesSmallWholePowersExactly) {
  check_whole_powers<float>();
  check_whole_powers<double>();
}

TEST_P(Maths, ReducesTheDoublesNearestToMultiplesOfHalfPi) {
  // 29 pi / 2 is within 7e-19 of a double, and doubling keeps the relative distance.
  for (const MathsFunction& function : maths_functions()) {
    if (function.function != Library::kSin && function.function != Library::kCos) continue;
    const MathsKernel<double> kernel(function.function, 1);
    for (int power = 0; power < 50; ++power) {
      const auto x =
          static_cast<double>(std::ldexp(29 * std::numbers::pi_v<long double>, power - 1));
      double out = 0;
      kernel.run(&x, &x, &out);
      EXPECT_TRUE(is_close(function, x, x, out));
    }
  }
}

TEST_P(Maths, SharesTheArithmeticOfSineAndCosine) {
  const auto products = [](const std::function<Ref(Ref, Ref)>& body) {
    const MathsKernel<float> kernel(body, 1);
    return std::ranges::count_if(kernel.fast_form(), [](const Instruction& instruction) {
      return instruction.op == Op::kMul || instruction.op == Op::kFma;
    });
  };
  const auto sine = [](Ref x, Ref) { return elementary(Library::kSin, x); };
  const auto both = [&](Ref x, Ref y) { return sine(x, y) + elementary(Library::kCos, x); };
  EXPECT_EQ(products(both), products(sine));
}

}  // namespace
}  // namespace lamina::internal::ir
