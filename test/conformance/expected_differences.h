// Where Lamina is not held to PyTorch's answer in full, and why. No case is left out.
//
// - A shape that depends on data (nonzero, masks, repeat counts) is a symbol, so only a symbolic
//   trace and compile can hold it. Other traces, fake tensors and vmap may refuse such a case, with
//   an error that names the way out: see DataDependence.
// - PyTorch's trigamma, which is in the derivatives of lgamma and digamma, has only nine digits:
//   at 1 it is 7.9e-10 away from pi^2 / 6.
#pragma once

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "lamina/test/conformance/case.h"

namespace lamina::conformance {

// How far the case's derivatives may be from the truth, relative to the largest.
inline double derivative_answer_error(const Case& test) {
  const auto is_gamma = [](const Step& step) { return absl::EndsWith(step.op, "gamma"); };
  return absl::c_any_of(test.steps, is_gamma) ? 2e-9 : 0;
}

}  // namespace lamina::conformance
