#include <gtest/gtest.h>

#include <sstream>

#include "lamina/examples/float8/training.h"

namespace examples {
namespace {

using lamina::tensor;
using lamina::Tensor;

// 1 becomes 448 / 7 = 64, and 1.1 becomes 70.4, whose nearest float8_e4m3fn is 72.
TEST(ScaledCast, RoundsTheValueAndTheGradient) {
  const Tensor x = tensor({7.0, 1.0, 1.1});
  const auto [value, pullback] = lamina::vjp(through_float8, x);
  EXPECT_TRUE(allclose(value, tensor({7.0, 1.0, 1.125})));
  EXPECT_TRUE(allclose(pullback(x), tensor({7.0, 1.0, 1.0})));
}

TEST(Training, LearnsTheSpiralsInFloat8) {
  std::ostringstream log;
  EXPECT_LT(train(/*in_float8=*/true, 1, log).accuracy, 0.8);
  EXPECT_GT(train(/*in_float8=*/true, 600, log).accuracy, 0.98);
}

}  // namespace
}  // namespace examples
