// Writing a result over an operand that nothing else can see.
#include "lamina/dispatch/dispatch.h"
#include "lamina/ops/primitives.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

using internal::dispatch_reusing;
using internal::kAdd;

TEST(Reuse, TakesTheOperandThatHasTheResultsType) {
  const Tensor row = tensor({1.0, 2.0});
  const Tensor matrix = ones({2, 2});
  const Tensor sum = dispatch_reusing(kAdd, {row, matrix});
  EXPECT_EQ(sum.data_ptr<const float>(), matrix.data_ptr<const float>());
  EXPECT_TRUE(close(sum, tensor({{2.0, 3.0}, {2.0, 3.0}})));
}

TEST(Reuse, LeavesSharedViewedAndBorrowedMemory) {
  float memory[] = {1, 1};
  const std::vector<Tensor> shared(2, ones({2}));
  const Tensor viewed = ones({2});
  const Tensor view = viewed[0];
  const Tensor borrowed = from_blob(memory, {2});
  for (const Tensor* x : {shared.data(), &viewed, &borrowed}) {
    EXPECT_TRUE(close(dispatch_reusing(kAdd, {*x, 1}), full({2}, 2.0)));
    EXPECT_TRUE(close(*x, ones({2})));
  }
}

TEST(Reuse, SparesAPullbacksCotangentAndWhatItSaved) {
  const Tensor x = wave({2000}, 1);
  const Tensor cotangent = wave({2000}, 2);
  const auto [y, pullback] = vjp([](const Tensor& v) { return -exp(v * v); }, x);
  for (int call = 0; call < 2; ++call) {
    EXPECT_TRUE(close(pullback(cotangent), -2 * x * exp(x * x) * wave({2000}, 2)));
  }
  EXPECT_TRUE(close(x, wave({2000}, 1)));
  EXPECT_TRUE(close(y, -exp(x * x)));
}

}  // namespace
}  // namespace lamina::test
