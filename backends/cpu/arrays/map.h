// Runs a MapLoop over operands with any strides, broadcasting them by stride.
#pragma once

#include "absl/types/span.h"
#include "lamina/backends/cpu/loops/loops.h"
#include "lamina/core/dense.h"

namespace lamina::internal::cpu {

// A tensor, or without one, the single element in `bits`.
struct MapOperand {
  const Dense* tensor = nullptr;
  uint64_t bits = 0;
};

inline constexpr size_t kMostMapOperands = 3;

// `out` is contiguous and not empty. A `costly` loop does so much per packet that short rows are
// worth gathering into full ones.
void map(MapLoop loop, const Dense& out, absl::Span<const MapOperand> operands,
         bool costly = false);

}  // namespace lamina::internal::cpu
