// Reductions of arrays.
#pragma once

#include "lamina/backends/cuda/arrays/array.h"

namespace lamina::internal::gpu {

enum class Reduction : uint8_t { kSum, kProduct, kMaximum, kMinimum, kArgmax, kArgmin };

// `out` is contiguous, and has an element for each point of the other dims. `dims` are not
// negative.
void reduce(Reduction how, const Array& out, const Array& in, const Dims& dims);

// As `reduce`, into a new array of the same dtype in which `dims` have size 1.
Array reduced(Reduction how, const Array& in, const Dims& dims);

}  // namespace lamina::internal::gpu
