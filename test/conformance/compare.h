// Holds results against answers.
#pragma once

#include "lamina/test/conformance/case.h"

namespace lamina::conformance {

// What the rounding error of an element is measured against.
enum class Scale {
  // The element itself. Right for a function of single elements, however small its value.
  kElement,
  // The largest element of the tensor, or 1. Right where terms may have cancelled.
  kTensor,
};

// Both throw Failure with the first difference.
void expect_same_types(const Values& actual, const Values& expected);
// Integers must be equal. NaN matches only NaN, and an infinity only itself. `answer_error` is
// allowed besides rounding, relative to the scale.
void expect_close(const Values& actual, const Values& expected, Scale scale,
                  double answer_error = 0);

}  // namespace lamina::conformance
