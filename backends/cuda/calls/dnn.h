// Convolution and its two gradients by cuDNN.
#pragma once

#include "lamina/backends/cuda/arrays/array.h"
#include "lamina/backends/cuda/calls/translation.h"

namespace lamina::internal::gpu {

// The tensor that is computed from the other two.
enum class ConvOutput : uint8_t { kX, kW, kY };

// On contiguous arrays of floats of 16 bits or more. Sums are taken in at least float32. Returns
// false if cuDNN has no suitable algorithm whose workspace fits in memory.
bool convolve_by_dnn(const DnnConvolution& c, ConvOutput output, const Array& x, const Array& w,
                     const Array& y);

}  // namespace lamina::internal::gpu
