// The distribution that most parameters start from.
#pragma once

#include <cmath>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/random.h"

namespace lamina::internal {

// Uniform within 1 / sqrt(fan) of zero, or zeros for a fan of 0.
inline Tensor uniform_for_fan(const Shape& shape, double fan) {
  const double bound = fan > 0 ? 1 / std::sqrt(fan) : 0;
  return rand(shape).mul_(2 * bound).sub_(bound);
}

}  // namespace lamina::internal
