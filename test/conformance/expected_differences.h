// Where Lamina is not held to PyTorch's answer in full, and why. No case is left out.
//
// A shape that depends on data (nonzero, masks, repeat counts) is a symbol, so only a symbolic
// trace and compile can hold it. Other traces, fake tensors and vmap may refuse such a case, with
// an error that names the way out: see DataDependence.
//
// The rest are errors in PyTorch's answers, which Lamina does not copy. test/ops/special_test.cc
// and arrays_test.cc hold these ops to exact references.
#pragma once

#include <string_view>

#include "lamina/test/conformance/case.h"

namespace lamina::conformance {

// An op whose answers have an absolute error, and not one in proportion to each element. Beyond
// rounding, its values and its derivatives may be this far from the truth, relative to the largest.
struct InexactAnswer {
  std::string_view op;
  double value = 0;
  double derivative = 0;
};

inline constexpr InexactAnswer kInexactAnswers[] = {
    // These are series that pass through zero, and trigamma has only nine digits: at 1 it is
    // 7.9e-10 away from pi^2 / 6.
    {"lgamma", 0, 2e-9},
    {"digamma", 0, 2e-9},
    {"polygamma", 0, 2e-9},
    // PyTorch rounds pi x, x / (1 - x) and 1 + erf(x), so sinc(1) and ndtr(-9) have no right digit.
    {"sinc"},
    {"logit"},
    {"ndtr"},
    // In float32 these are off by ten units and more.
    {"log_ndtr"},
    {"i1e"},
    // They are off by up to 4e-7 between 5 and 25, in float64 too.
    {"bessel_j0", 4e-7},
    {"bessel_j1", 5e-7},
    // Its forward mode adds 1e-13 to a divisor that can be as small as 1e-8.
    {"logcumsumexp", 0, 1e-5},
};

// Null if the case's answers are as good as their dtype allows.
inline const InexactAnswer* inexact_answer(const Case& test) {
  // PyTorch multiplies the two kinds of weights in their own dtype, even for float64 data.
  static constexpr InexactAnswer kWeights = {"cov", 1e-7, 1e-7};
  for (const Step& step : test.steps) {
    if (step.op == "cov" && test.inputs.size() == 3) return &kWeights;
    for (const InexactAnswer& inexact : kInexactAnswers) {
      if (inexact.op == step.op) return &inexact;
    }
  }
  return nullptr;
}

}  // namespace lamina::conformance
