// Resizing and warping images, volumes and signals [N, C, ...], with one to three spatial dims.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina {

// The options of `interpolate`. Set either `size` or `scale_factor`, with one entry for each
// spatial dim or one for all.
struct InterpolateOptions {
  Shape size;
  // The new size is the old one times this, rounded down.
  std::vector<double> scale_factor;
  // "nearest", "nearest-exact", "area", "linear" for one spatial dim, "bilinear" or "bicubic" for
  // two, or "trilinear" for three.
  std::string_view mode = "nearest";
  // For the linear and cubic modes: align the centres of the corner pixels, not their outer edges.
  std::optional<bool> align_corners;
  // Take the scale from the two sizes, and not from `scale_factor`.
  bool recompute_scale_factor = false;
  // For those modes: widen the filter when the size shrinks.
  bool antialias = false;
};

// `x` resampled to a new size. Only the nearest modes take bool and integers.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);

// The options of `grid_sample`.
struct GridSampleOptions {
  // "bilinear", which is trilinear in a volume, "nearest", or for images, "bicubic".
  std::string_view mode = "bilinear";
  // What lies outside: "zeros", the "border", or a "reflection" of the inside.
  std::string_view padding_mode = "zeros";
  // Whether -1 and 1 are the centres of the corner pixels, not their outer edges.
  bool align_corners = false;
};

// Samples x [N, C, H, W] at the points grid [N, H', W', 2], or x [N, C, D, H, W] at
// grid [N, D', H', W', 3]. A point is (x, y) or (x, y, z), so its first coordinate runs along W,
// and [-1, 1] spans the input. A point that is NaN gives NaN.
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

// [..., C r², H, W] as [..., C, H r, W r], where r is the factor, and the inverse of that.
Tensor pixel_shuffle(const Tensor& x, int64_t upscale_factor);
Tensor pixel_unshuffle(const Tensor& x, int64_t downscale_factor);

}  // namespace lamina
