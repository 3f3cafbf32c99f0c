// Checks of the arguments that modules and optimisers are made with. NaN fails each.
#pragma once

#include <cmath>

#include "lamina/core/base/error.h"

namespace lamina::internal {

template <class Number>
void require_at_least(const char* op, const char* name, Number value, int least = 0) {
  if (value >= least && std::isfinite(value)) return;
  fail(op, ": ", name, " must be at least ", least, std::isinf(value) ? " and finite" : "",
       ", and is ", value);
}

inline void require_positive(const char* op, const char* name, double value) {
  if (!(value > 0)) fail(op, ": ", name, " must be positive, and is ", value);
}

inline void require_below_one(const char* op, const char* name, double value) {
  if (!(value >= 0 && value < 1)) fail(op, ": ", name, " must lie in [0, 1), and is ", value);
}

}  // namespace lamina::internal
