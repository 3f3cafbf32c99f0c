// Pooling over windows of the last two dims of [N, C, H, W] or [C, H, W]. A size or option that is
// a list has one entry per dim, or one for both.
#pragma once

#include <optional>
#include <tuple>

#include "lamina/core/tensor.h"

namespace lamina {

// The options of `avg_pool2d`.
struct AvgPoolOptions {
  // If empty, the kernel's size.
  Dims stride;
  // Zeros on each side: at most half the kernel's size.
  Dims padding = 0;
  // Keep a last window that hangs over the end.
  bool ceil_mode = false;
  // Whether the padding counts towards a window's size.
  bool count_include_pad = true;
  // Divide each sum by this, not by the window's size.
  std::optional<int64_t> divisor_override;
};

// The mean of each window.
Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});

// The options of `max_pool2d`.
struct MaxPoolOptions {
  // If empty, the kernel's size.
  Dims stride;
  // Ignored positions on each side: at most half the kernel's size.
  Dims padding = 0;
  // The step within a window.
  Dims dilation = 1;
  // Keep a last window that hangs over the end.
  bool ceil_mode = false;
};

// The maximum of each window. NaN wins, and a window's first maximum gets the whole derivative.
Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});
// {values, positions}, where a position is row * W + column.
std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& x, const Dims& kernel_size,
                                                   const MaxPoolOptions& options = {});

}  // namespace lamina
