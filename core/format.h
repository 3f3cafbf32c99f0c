// Tensors as text.
#pragma once

#include <string>

#include "lamina/core/dense.h"

namespace lamina::internal {

inline constexpr int64_t kLargestShownWhole = 1000;

// Nested brackets with aligned columns, as in NumPy, for a CPU tensor. Later lines are indented by
// `indent`. Past kLargestShownWhole elements, only three entries are shown at each end of a dim.
std::string format_values(const Dense& values, size_t indent);

}  // namespace lamina::internal
