// Holds a function's value and first two derivatives, by every route, against MPFR's.
// docs/accuracy.md describes the points and the measure of error.
#pragma once

#include <array>

#include "test/accuracy/functions.h"

namespace lamina::test {

// Points, and the right answers there. The tensors are float64, with a row for each point.
struct Sweep {
  // `count` is even. The first half of the points are moderate, and the rest span the dtype's
  // range.
  Sweep(const Judged& function, DType dtype, int count, uint64_t seed);

  DType dtype;
  Tensor points;
  // By order of derivative: the entries, which are NaN where they are not judged, and the error in
  // each that counts as 1.
  std::array<Tensor, 3> exact;
  std::array<Tensor, 3> units;
};

// The worst entry of one order, over all routes.
struct Finding {
  // In units. It is infinite for a result that should be finite and is not.
  double error = 0;
  std::string where;
};

std::array<Finding, 3> worst_errors(const Judged& function, const Sweep& sweep);

inline constexpr DType kSweptDTypes[] = {DType::kFloat16, DType::kFloat32, DType::kFloat64};

}  // namespace lamina::test
