// Matrix products by cuBLAS and cuBLASLt.
#pragma once

#include "lamina/backends/cuda/arrays/array.h"

struct cublasContext;  // NOLINT(readability-identifier-naming)

namespace lamina::internal::gpu {

// On the active stream.
cublasContext* blas_handle();

// `out` is contiguous and not empty, and the factors' leading dims broadcast to those of `out`. The
// factors have one dtype, a float of 16 bits or more. `out` has that too, or for 16 bits, float32.
void multiply(const Array& out, const Array& left, const Array& right);

}  // namespace lamina::internal::gpu
