#include <gmock/gmock.h>

#include <cmath>

#include "test/support/support.h"

namespace lamina::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(NanCheck, NamesTheOpOfTheForwardPass) {
  const auto f = [](const Tensor& x) { return sum(exp(log(x - 2))); };
  const auto fast = compile(f);
  const Tensor x = f64({1, 3});
  for (int call = 0; call < 3; ++call) fast(x);
  const NanCheck check;
  EXPECT_TRUE(close(f(x + 2), f64(4)));
  const char* message = "log made NaN in 1 of the 2 elements of float64[2], from (float64[2])";
  EXPECT_TRUE(throws([&] { f(x); }, message));
  EXPECT_TRUE(throws([&] { fast(x); }, message));
  EXPECT_TRUE(throws([&] { vmap(grad(f))(x); }, message));
  EXPECT_TRUE(throws([&] { f(x.clone().requires_grad_()); }, message));
  EXPECT_TRUE(throws([] { f64(NAN) * 2; }, "NaN"));
}

TEST(NanCheck, NamesTheOpWhoseDerivativeIsNan) {
  // The value is 0. The infinite slope of the root meets a zero in a matrix product.
  const auto f = [](const Tensor& x) { return sum(sqrt(matmul(eye(2, x.options()), x))); };
  const Tensor x = f64({0, 0});
  const NanCheck check;
  EXPECT_TRUE(close(f(x), f64(0)));
  EXPECT_TRUE(throws([&] { grad(f)(x); }, "with inf"));
  EXPECT_TRUE(throws([&] { grad(f)(x); }, "in the derivative of matmul\n  inside the backward"));
  EXPECT_TRUE(throws([&] { f(x.clone().requires_grad_()).backward(); }, "derivative of matmul"));
  const auto difference = [](const Tensor& y) { return sqrt(y) - sqrt(y); };
  EXPECT_TRUE(throws([&] { jvp(difference, x, x + 1); }, "in the derivative of sub"));
}

TEST(NanCheck, CanListTheOpsAndGoOn) {
  const Tensor x = f64({-1, 4});
  {
    const NanCheck check({.throws = false});
    EXPECT_TRUE(close(where(x > 0, 2 * sqrt(x) + asin(x / 4) * 0, log(-x)), f64({0, 4})));
    EXPECT_THAT(check.reports(),
                testing::UnorderedElementsAre(HasSubstr("sqrt made"), HasSubstr("log made")));
  }
  const Tensor given = sqrt(x);
  const NanCheck check({.throws = false});
  exp(given + 1);
  EXPECT_THAT(check.reports(), ElementsAre(HasSubstr("add passed on NaN")));
}

}  // namespace
}  // namespace lamina::test
