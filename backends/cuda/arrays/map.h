// Element-wise work on arrays.
#pragma once

#include <optional>
#include <string_view>

#include "lamina/backends/cuda/arrays/array.h"

namespace lamina::internal::gpu {

// Up to three arrays, which broadcast.
using Inputs = absl::Span<const Array>;

// Sets each element of `out` to a C++ expression, converted to its dtype. In the expression, `a`,
// `b` and `c` are the inputs in the types that they are computed in, `i` is the element's row-major
// position, and `fault` is the word of runtime/fault.h. device/map.cuh has the functions that it
// may call.
void map(std::string_view expression, const Array& out, Inputs inputs);

// As `map`, into a new array.
Array mapped(std::string_view expression, DType dtype, Inputs inputs);

// Converts and broadcasts as needed.
void copy(const Array& to, const Array& from);

// `x` itself if it is contiguous, and has the dtype.
Array contiguous(const Array& x, std::optional<DType> dtype = std::nullopt);

void fill(const Array& out, const Scalar& value);

// int64 0, 1, 2, ... in row-major order.
Array positions(const Dims& shape);

// The row-major position of the first true element. It waits for the device.
std::optional<int64_t> first_true(const Array& flags);

}  // namespace lamina::internal::gpu
