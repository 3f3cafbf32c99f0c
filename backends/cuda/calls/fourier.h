// cuFFT.
#pragma once

#include "lamina/backends/cuda/arrays/array.h"
#include "lamina/ops/fft/primitives.h"

namespace lamina::internal::gpu {

// Transforms of `length` points along the last dim of `in`, which is the one before the pairs if it
// is complex. They are not scaled, and a real side fixes the sign, whatever `inverse` says.
//
// Both arrays are whole allocations, since cuFFT needs them aligned and may overwrite its input.
// For kToReal, the imaginary parts that symmetry forbids must be zero.
void transform_lines(const Array& out, const Array& in, FftAttributes::Kind kind, int64_t length,
                     bool inverse);

}  // namespace lamina::internal::gpu
