// Pooling over windows of the last one, two or three dims. `x` is [N, C, ...] or, for one example,
// [C, ...]. A size or option that is a list has one entry per spatial dim, or one for all.
#pragma once

#include <optional>
#include <tuple>

#include "lamina/core/tensor.h"

namespace lamina {

// The options of average pooling.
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
Tensor avg_pool1d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool3d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});

// The options of max pooling.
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
Tensor max_pool1d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool3d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});
// {values, positions}. A position counts through the spatial dims, as row * W + column does.
std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& x, const Dims& kernel_size,
                                                   const MaxPoolOptions& options = {});
std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& x, const Dims& kernel_size,
                                                   const MaxPoolOptions& options = {});
std::tuple<Tensor, Tensor> max_pool3d_with_indices(const Tensor& x, const Dims& kernel_size,
                                                   const MaxPoolOptions& options = {});

// The means of the windows that give `output_size`. Of m windows along a dim of size n, window i
// runs from floor(i n / m) up to ceil((i + 1) n / m).
Tensor adaptive_avg_pool1d(const Tensor& x, const Shape& output_size);
Tensor adaptive_avg_pool2d(const Tensor& x, const Shape& output_size);
Tensor adaptive_avg_pool3d(const Tensor& x, const Shape& output_size);
// The maxima of those windows.
Tensor adaptive_max_pool1d(const Tensor& x, const Shape& output_size);
Tensor adaptive_max_pool2d(const Tensor& x, const Shape& output_size);
Tensor adaptive_max_pool3d(const Tensor& x, const Shape& output_size);
// {values, positions}, as for `max_pool2d_with_indices`.
std::tuple<Tensor, Tensor> adaptive_max_pool1d_with_indices(const Tensor& x,
                                                            const Shape& output_size);
std::tuple<Tensor, Tensor> adaptive_max_pool2d_with_indices(const Tensor& x,
                                                            const Shape& output_size);
std::tuple<Tensor, Tensor> adaptive_max_pool3d_with_indices(const Tensor& x,
                                                            const Shape& output_size);

}  // namespace lamina
