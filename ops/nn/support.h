// What the network ops share.
#pragma once

#include <array>

#include "lamina/ops/support/promotion.h"

namespace lamina::internal {

// Like `widened`, for the convolution primitives, which take integers as int64. Bool is an error.
Tensor widened_for_convolution(const char* op, const Tensor& x);

// A vector with one entry per channel, shaped to broadcast along dim 1 of `rank` dims.
Tensor per_channel(const Tensor& values, int64_t rank);

// An option of an op over `count` spatial dims, 1 or 2, as the values for the rows and the columns.
// One dim counts as columns, and `least`, the smallest valid value, then stands for the rows.
using Pair = std::array<int64_t, 2>;
Pair spatial_option(const char* op, const char* name, const Dims& given, int64_t count,
                    int64_t least);

// From the first to the last element under a dilated kernel.
inline SymInt kernel_span(SymInt size, int64_t dilation) { return (size - 1) * dilation + 1; }

}  // namespace lamina::internal
