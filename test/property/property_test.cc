#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <sstream>

#include "absl/strings/match.h"
#include "lamina/lamina.h"
#include "lamina/test/property/search.h"
#include "test/support/sweep.h"

namespace lamina::property {
namespace {

using enum Transform;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(RandomPrograms, AgreeWithLoopsAndFiniteDifferences) {
  std::ostringstream failures;
  const Tally tally = search(/*first=*/0, test::sweep(10000), /*most_failures=*/3, failures);
  EXPECT_EQ(tally.failures, 0) << failures.str();
  for (const int64_t programs : tally.by_depth) EXPECT_GT(programs, test::sweep(1500));
  EXPECT_LT(tally.unsettled, test::sweep(50));
}

TEST(RandomPrograms, UseEveryOpAndEmptyAndZeroDimInputs) {
  std::set<const Op*> used;
  int empty = 0;
  int zero_dim = 0;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    const Program program = random_experiment(seed).program;
    for (const Step& step : program.steps) used.insert(step.op);
    empty += count_of(program.inputs[0]) == 0 ? 1 : 0;
    zero_dim += program.inputs[0].empty() ? 1 : 0;
  }
  for (const Op& op : all_ops()) EXPECT_TRUE(used.contains(&op)) << op.text;
  EXPECT_GT(empty, 100);
  EXPECT_GT(zero_dim, 100);
}

TEST(Regression, AViewOfAnExpandedArgumentKeepsItsOwnDerivative) {
  const auto f = [](const Tensor& x) { return x[1]; };
  const Tensor x = tensor({2.0}).expand({3});
  for (const Tensor& slope : {grad(functionalize(f))(x), grad(compile(f))(x),
                              grad(make_fx(f)(x))(x), grad(make_fx(functionalize(f))(x))(x)}) {
    EXPECT_THAT(slope.to_vector<float>(), ElementsAre(0, 1, 0));
  }
}

TEST(Regression, ABatchThatOverflowsAsItsLoopDoesIsRight) {
  const auto f = [](const Values& x) { return Values{exp(pow(2 + sin(x[0]), x[0] / 0.137))}; };
  const Stack innermost_first = {{kVmap, "f", 2, 0, 0}, {kVmap, "f", 2, 0, 0}};
  EXPECT_EQ(fault_of(f, {Shape{2}}, /*writes_inputs=*/false, innermost_first, 466050), "");
}

TEST(Regression, AResultViewsItsInputWhateverTheStrideOfADimOfSizeOne) {
  const auto first_row = compile([](const Tensor& x) { return x[0]; });
  first_row(zeros({2, 1}).t());
  const Tensor x = zeros({1, 2});
  first_row(x).add_(1);
  EXPECT_THAT(x.to_vector<float>(), ElementsAre(1, 1));
}

TEST(Regression, AResultViewsItsInputThoughTheTracedInputsOverlapped) {
  const auto f = [](const Tensor& /*a*/, const Tensor& b) { return b[0]; };
  const Tensor a = zeros({2});
  const Tensor b = zeros({2});
  const auto compiled = compile(f);
  compiled(a, a).add_(1);
  compiled(a, b).add_(2);
  make_fx(f)(a, a)(a, b).add_(4);
  functionalize(f)(a, a).add_(8);
  EXPECT_THAT(a.to_vector<float>(), ElementsAre(9, 0));
  EXPECT_THAT(b.to_vector<float>(), ElementsAre(6, 0));
}

TEST(Regression, AViewRebuiltInsideATraceDoesNotTieTheGraphToHowItsInputsOverlap) {
  const auto f =
      functionalize([](const Tensor& a, const Tensor& b) { return std::tuple(a[0], b[1]); });
  const Tensor x = tensor({1.0, 2.0});
  const auto [first, second] = make_fx(f)(x, x)(x, tensor({3.0, 4.0}));
  EXPECT_EQ(first.item<float>(), 1);
  EXPECT_EQ(second.item<float>(), 4);
}

Subject scaling_by(double factor) {
  return {[=](const Values& x) { return Values{factor * sin(x[0])}; }, {{2, 3}}, {{2, 3}}};
}

TEST(Judge, FindsASmallErrorUnderEveryTransform) {
  for (int i = 0; i <= static_cast<int>(kCompile); ++i) {
    const Layer layer = {.transform = static_cast<Transform>(i)};
    const auto faults_with = [&](double factor) {
      int faults = 0;
      for (uint64_t seed = 0; seed < 100; ++seed) {
        const Subject claim = transformed(layer, scaling_by(factor));
        faults += judge_layer(layer, scaling_by(1), claim, seed, {}).fault.empty() ? 0 : 1;
      }
      return faults;
    };
    EXPECT_EQ(faults_with(1), 0) << source_of(layer);
    // Now and then the random direction is nearly at right angles to a gradient.
    EXPECT_GE(faults_with(1.0001), 95) << source_of(layer);
  }
}

TEST(Judge, FindsALostWriteToAnInput) {
  const auto adding = [](bool in_place) {
    return Subject{[=](const Values& x) { return Values{in_place ? x[0].add_(1) : x[0] + 1}; },
                   {Shape{2}},
                   {Shape{2}},
                   true};
  };
  EXPECT_THAT(judge_layer({kCompile}, adding(true), adding(false), 0, {}).fault,
              HasSubstr("inputs after the call"));
}

TEST(Judge, FindsAResultThatSharesMemoryWhenItShouldNotOrDoesNotWhenItShould) {
  const auto returning = [](Tensor (*f)(const Tensor&)) {
    return Subject{[=](const Values& x) { return Values{f(x[0])}; }, {Shape{2}}, {Shape{2}}};
  };
  const Subject row = {[](const Values& x) { return x; }, {Shape{}}, {Shape{}}};
  EXPECT_THAT(judge_layer({kVmap}, row, returning(contiguous), 0, {}).fault, HasSubstr("a write"));
  EXPECT_THAT(judge_layer({kCompile}, returning(contiguous), returning(clone), 0, {}).fault,
              HasSubstr("a write"));
}

TEST(Judge, ReportsAnError) {
  const auto f = [](const Values& x) { return Values{x[0] * x[0].item()}; };
  EXPECT_THAT(fault_of(f, {Shape{}}, false, {{kFunctionalize}, {kVmap}}, 0), HasSubstr("item"));
}

TEST(Shrink, LeavesOnlyWhatTheFailureNeeds) {
  const auto fails = [](const Experiment& experiment) {
    const std::string source = source_of(experiment);
    return absl::StrContains(source, "tanh") && absl::StrContains(source, "kJvp") &&
           absl::StrContains(source, "return Values{v");
  };
  uint64_t seed = 0;
  while (!fails(random_experiment(seed)) || random_experiment(seed).program.steps.size() < 5)
    ++seed;
  EXPECT_THAT(source_of(shrink(random_experiment(seed), fails)),
              HasSubstr("{\n  const Tensor v1 = tanh(x[0]);\n  return Values{v1};\n};\n"
                        "const Stack innermost_first = {{kJvp, \"f\"}};\n"
                        "EXPECT_EQ(fault_of(f, {Shape{}}, /*writes_inputs=*/false,"));
}

}  // namespace
}  // namespace lamina::property
