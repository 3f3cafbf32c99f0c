// Holds a function's value and first two derivatives, by every route, against MPFR's.
// docs/accuracy.md describes the points and the measure of error.
#pragma once

#include <array>
#include <set>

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

// Of one order, over all routes.
struct Finding {
  // The worst of the finite results, in units.
  double error = 0;
  std::string where;
  // The points where a result is not finite, though the right one is in range.
  std::set<int64_t> lost_points;
  // Describes one of those, unless each has a subnormal argument or a result near the largest
  // number.
  std::string lost_inside_range;
};

std::array<Finding, 3> worst_errors(const Judged& function, const Sweep& sweep);

inline constexpr DType kSweptDTypes[] = {DType::kFloat16, DType::kFloat32, DType::kFloat64};

}  // namespace lamina::test
