#include "test/accuracy/oracle.h"

#include "gtest/gtest.h"

namespace lamina::test {
namespace {

class Oracle : public testing::TestWithParam<size_t> {};

TEST_P(Oracle, ValuesAndDerivativesAreWithinAFewUnits) {
  const Judged& function = judged_functions()[GetParam()];
  for (const DType dtype : kSweptDTypes) {
    // These take long to compile, and only round their float64 results for the other dtypes.
    if ((function.domain == Judged::kGamma || function.domain == Judged::kBeta) &&
        dtype != DType::kFloat64) {
      continue;
    }
    const std::array<Finding, 3> worst =
        worst_errors(function, Sweep(function, dtype, 64, /*seed=*/1));
    for (size_t order = 0; order < 3; ++order) {
      EXPECT_LE(worst[order].error, 4 << order) << dtype << ": " << worst[order].where;
      EXPECT_EQ(worst[order].lost_inside_range, "") << dtype;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Oracle, testing::Range(size_t{0}, judged_functions().size()),
                         [](const auto& info) {
                           std::string name = judged_functions()[info.param].name;
                           std::replace_if(
                               name.begin(), name.end(),
                               [](char c) { return c == '.' || c == '-'; }, '_');
                           return name;
                         });

TEST(TheOracle, FindsATailThatCancels) {
  Judged naive = *std::find_if(judged_functions().begin(), judged_functions().end(),
                               [](const Judged& function) { return function.name == "expm1"; });
  naive.lamina = [](const Tensor& x) { return x[0].exp().sub(1); };
  EXPECT_GT(worst_errors(naive, Sweep(naive, DType::kFloat32, 64, /*seed=*/1))[0].error, 1000);
}

}  // namespace
}  // namespace lamina::test
