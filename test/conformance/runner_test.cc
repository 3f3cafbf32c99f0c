#include "lamina/test/conformance/runner.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lamina/lamina.h"
#include "lamina/test/conformance/inputs.h"
#include "lamina/test/conformance/trial.h"

namespace lamina::conformance {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

std::string all_cases() {
  std::ostringstream text;
  text << std::ifstream("test/conformance/cases.jsonl").rdbuf();
  return text.str();
}

std::string report(const std::string& cases, const std::string& filter = "",
                   const std::vector<std::string>& modes = {}) {
  std::istringstream lines(cases);
  std::ostringstream out;
  Runner runner(out, modes, filter);
  runner.run(lines, "cases");
  const bool passed = runner.finish();
  return out.str() + (passed ? "yes" : "no");
}

// The report on one case, after an edit to the file's text.
std::string report_edited(const std::string& id, const std::string& from, const std::string& to,
                          const std::vector<std::string>& modes = {}) {
  return report(absl::StrReplaceAll(all_cases(), {{from, to}}), id, modes);
}

auto fails_with(const std::string& text) {
  return AllOf(HasSubstr(text), EndsWith("passed 0 of 1\nno"));
}

TEST(Runner, PassesRightCases) { EXPECT_THAT(report(all_cases()), EndsWith("passed 8 of 8\nyes")); }

TEST(Runner, DoesNotPassOnNoCases) {
  EXPECT_EQ(report(all_cases(), "absent"), "passed 0 of 0\nno");
}

TEST(Runner, FindsAWrongNinthDigitInEveryModeThatHasValues) {
  const std::string text = report_edited("sin", "0.4794255386", "0.4794255396");
  for (const char* mode : {"eager", "functionalize", "make_fx", "make_fx_fake", "compile"}) {
    EXPECT_THAT(text, fails_with(absl::StrCat("FAIL sin [", mode, "]")));
  }
}

TEST(Runner, FindsEachWrongDerivative) {
  EXPECT_THAT(report_edited("sin", "0.7384602626", "0.73846"), fails_with("[compile.jvp]"));
  EXPECT_THAT(report_edited("sin", "0.39668994835", "0.4"), fails_with("[make_fx.vjp]"));
  EXPECT_THAT(report_edited("sin", "-0.18235745454", "-0.2"),
              AllOf(fails_with("[eager.hvp]"), fails_with("[eager.hvp_reverse]")));
}

TEST(Runner, FindsAWrongDTypeOrShapeOnFakeTensors) {
  const std::string type = R"("float32", "shape": [2, 1])";
  EXPECT_THAT(report_edited("keywords", type, R"("float64", "shape": [2, 1])"),
              fails_with("[fake]"));
  EXPECT_THAT(report_edited("keywords", type, R"("float32", "shape": [2])"), fails_with("[fake]"));
}

TEST(Runner, MatchesNaNAndInfinityOnlyWithThemselves) {
  EXPECT_THAT(report_edited("special", R"("nan")", "0.0"), fails_with("nan, not 0"));
  EXPECT_THAT(report_edited("special", R"("-inf")", R"("nan")"), fails_with("is -inf, not nan"));
  EXPECT_THAT(report_edited("special", R"("-inf")", R"("inf")"), fails_with("is -inf, not inf"));
}

TEST(Runner, NeedsAnExpectedErrorToBeThrown) {
  EXPECT_THAT(report_edited("shape_error", R"("dot")", R"("outer")"), fails_with("did not throw"));
}

TEST(Runner, NeverTakesABadCallForTheExpectedError) {
  const auto calling = [](const std::string& call) {
    return report_edited("shape_error", R"("dot", "args": [)", call);
  };
  EXPECT_THAT(calling(R"("dote", "args": [)"), fails_with("unknown op dote"));
  EXPECT_THAT(calling(R"("dot", "args": [1, )"), fails_with("fit no signature"));
  EXPECT_THAT(calling(R"("dot", "kwargs": {"dim": 0}, "args": [)"), fails_with("fit no signature"));
  EXPECT_THAT(calling(R"("dot", "kwargs": {"input": {"ref": 0}}, "args": [)"),
              fails_with("fit no signature"));
  EXPECT_THAT(calling(R"("softmax", "args": [)"), fails_with("fit no signature"));
}

TEST(Runner, CountsAMalformedLineAsAFailure) {
  EXPECT_THAT(report("\n{\"id\": 3\n"), fails_with("FAIL cases:2 malformed"));
}

TEST(Runner, RunsOnlyTheChosenModes) {
  EXPECT_THAT(report_edited("sin", "0.7384602626", "1", {"compile"}),
              AllOf(fails_with("[compile.jvp]"), Not(HasSubstr("[eager"))));
  EXPECT_THAT(report_edited("sin", "0.7384602626", "1", {"vjp"}), EndsWith("yes"));
  EXPECT_THROW(report("", "", {"jit"}), Failure);
}

TEST(Examples, DifferFromOneAnotherWithIndicesStillInRange) {
  const Case test = parse_case(
      R"({"id": "", "error": true, "steps": [{"op": "gather", "args": [{"ref": 0}, 0, {"ref": 1}]}],
          "inputs": [{"dtype": "float64", "shape": [3], "data": [1, 1, 1]},
                     {"dtype": "int64", "shape": [1], "data": [2]}]})");
  const Values first = varied(Program(test), test.inputs, 1);
  const Values second = varied(Program(test), test.inputs, 2);
  EXPECT_FALSE(equal(first[0], test.inputs[0]));
  EXPECT_FALSE(equal(first[0], second[0]));
  EXPECT_EQ(first[1].item<int64_t>(), 1);
  EXPECT_EQ(second[1].item<int64_t>(), 0);
}

Trial trial_of(const ListFunction& function) {
  const Values own = {tensor({1.0, 2.0})};
  return {.function = function, .examples = {own, {tensor({3.0, 5.0})}}, .expected = function(own)};
}

TEST(Checks, DoNotLetAFallbackOrARefusalPassUnasked) {
  const Trial trial = trial_of([](const Values& x) { return Values{x[0] * x[0][0].item()}; });
  check_eager(trial);
  EXPECT_THROW(check_compile(trial), Error);
  EXPECT_THROW(check_fake_trace(trial), Error);
  EXPECT_THROW(check_vmap(trial), Failure);
}

TEST(Checks, NeedARefusalToNameTheWayOut) {
  Trial trial = trial_of([](const Values& x) { return Values{nonzero(x[0])}; });
  for (const auto check : {check_real_trace, check_fake_trace, check_fake, check_vmap}) {
    trial.data_dependence = {.inputs = {0}, .way_out = "nonzero_static"};
    check(trial);
    trial.data_dependence->way_out = "output_size";
    EXPECT_THROW(check(trial), Failure);
  }
}

TEST(Checks, NeedASymbolicGraphToHoldASizeThatDependsOnData) {
  Trial trial = trial_of([](const Values& x) { return Values{nonzero(x[0] > 1.5)}; });
  trial.data_dependence = {.inputs = {0}, .way_out = "to_vector"};
  check_symbolic_trace(trial);
  check_compile(trial);
  trial.function = [](const Values& x) {
    return Values{nonzero(tensor(x[0].to_vector<float>()) > 1.5)};
  };
  EXPECT_THROW(check_symbolic_trace(trial), Error);
  EXPECT_THROW(check_compile(trial), Error);
}

TEST(Checks, CountTheSizesThatAGraphServesAndFindOneThatItGetsWrong) {
  const auto replay = [](const ListFunction& function) {
    Replays replays;
    Trial trial = trial_of(function);
    trial.resized = resized(trial.examples.front());
    trial.replays = &replays;
    check_symbolic_trace(trial);
    return std::pair<int, int>(replays.served, replays.refused.size());
  };
  // The other sizes are 0, 1, 3 and 4.
  EXPECT_EQ(replay([](const Values& x) { return Values{x[0] * x[0].size(0)}; }), std::pair(4, 0));
  EXPECT_EQ(replay([](const Values& x) { return Values{x[0][1]}; }), std::pair(2, 0));
  EXPECT_EQ(replay([](const Values& x) { return unbind(x[0]); }), std::pair(0, 4));
  // Printing a size adds no guard.
  const auto printed = [](const Values& x) {
    return Values{x[0] * std::stoi((std::ostringstream() << x[0].size(0)).str())};
  };
  EXPECT_THROW(replay(printed), Failure);
}

TEST(Checks, FindABatchThatDiffersFromTheLoop) {
  int calls = 0;
  EXPECT_THROW(check_vmap(trial_of([&](const Values& x) { return Values{x[0] + ++calls}; })),
               Failure);
}

}  // namespace
}  // namespace lamina::conformance
