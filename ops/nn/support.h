// What the network ops share.
#pragma once

#include <array>

#include "lamina/ops/support/promotion.h"

namespace lamina::internal {

// Like `widened`, for the convolution primitives, which take integers as int64. Bool is an error.
Tensor widened_for_convolution(const char* op, const Tensor& x);

// A vector with one entry per channel, shaped to broadcast along dim 1 of `rank` dims.
Tensor per_channel(const Tensor& values, int64_t rank);

// An option of an op over `count` spatial dims, as the values for the depth, the rows and the
// columns. With fewer dims, `least`, the smallest valid value, stands for the first axes.
inline constexpr int64_t kAxes = 3;
using PerAxis = std::array<int64_t, kAxes>;
PerAxis spatial_option(const char* op, const char* name, const Dims& given, int64_t count,
                       int64_t least);

// The means of the `count` windows of adaptive pooling along `dim`, which is not negative.
Tensor adaptive_means(const Tensor& x, int64_t dim, SymInt count);

// From the first to the last element under a dilated kernel.
inline SymInt kernel_span(SymInt size, int64_t dilation) { return (size - 1) * dilation + 1; }

}  // namespace lamina::internal
