// Tensors as text.
#pragma once

#include <string>

#include "lamina/core/dense.h"

namespace lamina::internal {

inline constexpr int64_t kLargestShownWhole = 1000;

// Nested brackets with aligned columns, as NumPy has them, for a tensor on the CPU. Lines after the
// first are indented by `indent`. Past that many elements, only three are shown at each end of a
// dim.
std::string format_values(const Dense& values, size_t indent);

}  // namespace lamina::internal
