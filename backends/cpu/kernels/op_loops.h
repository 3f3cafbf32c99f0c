// Finds the inner loops of a dtype.
#pragma once

#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/core/types/dtype.h"

namespace lamina::internal::cpu {

// For bool and the integers, which have one build.
const OpLoops& integer_loops(DType dtype);

// For any dtype but the 8-bit and 16-bit floats.
inline const OpLoops& op_loops(DType dtype) {
  if (dtype == DType::kFloat32) return loops<float>();
  if (dtype == DType::kFloat64) return loops<double>();
  return integer_loops(dtype);
}

}  // namespace lamina::internal::cpu
