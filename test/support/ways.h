// The ways to run a function that must all give what it gives eagerly.
#pragma once

#include <string>

#include "test/support/support.h"

namespace lamina::test {

enum class Way {
  kEager,
  kFunctionalize,
  kRealTrace,
  kFakeTrace,
  kSymbolicTrace,
  kCompile,
  kCompileEager
};

// A suite that derives from this runs each of its tests in each way.
class EveryWay : public testing::TestWithParam<Way> {
 protected:
  // Traces on other values than those it runs on, so that none can pass for a constant.
  static Tensors run(const ListFunction& f, const Tensors& inputs);
  static Tensor run(const Function& f, const Tensor& x);

  // The derivative of `f` at `x` is `expected`, in both modes.
  static testing::AssertionResult has_jacobian(const Function& f, const Tensor& x,
                                               const Tensor& expected);
  // The same for the second derivative, in all four pairings.
  static testing::AssertionResult has_hessian(const Function& f, const Tensor& x,
                                              const Tensor& expected);
};

std::string way_name(const testing::TestParamInfo<Way>& info);

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a class.
#define LAMINA_IN_EVERY_WAY(Suite)                                                        \
  class Suite : public EveryWay {};                                                       \
  INSTANTIATE_TEST_SUITE_P(                                                               \
      , Suite,                                                                            \
      testing::Values(Way::kEager, Way::kFunctionalize, Way::kRealTrace, Way::kFakeTrace, \
                      Way::kSymbolicTrace, Way::kCompile, Way::kCompileEager),            \
      way_name)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace lamina::test
