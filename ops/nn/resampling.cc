// Each result is a weighted sum of gathers. Its filter is separable, so it has taps for each dim.
#include "lamina/ops/nn/resampling.h"

#include <cmath>

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/nn/support.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

enum class Filter : uint8_t { kNearest, kLinear, kCubic };

// A whole coordinate as floating point, and its weight. An undefined weight is 1.
struct Tap {
  Tensor position;
  Tensor weight;
};
using Taps = std::vector<Tap>;

// Keys's cubic with the parameter `a`, at a distance of up to 1 and from 1 to 2.
Tensor inner_cubic(const Tensor& d, double a) { return ((a + 2) * d - (a + 3)) * d * d + 1; }
Tensor outer_cubic(const Tensor& d, double a) { return a * (d - 1) * (d - 2) * (d - 2); }

Taps taps_around(const Tensor& coordinate, Filter filter) {
  if (filter == Filter::kNearest) return {{round(coordinate), {}}};
  const Tensor below = floor(coordinate);
  const Tensor t = coordinate - below;
  if (filter == Filter::kLinear) return {{below, 1 - t}, {below + 1, t}};
  constexpr double kA = -0.75;
  return {{below - 1, outer_cubic(t + 1, kA)},
          {below, inner_cubic(t, kA)},
          {below + 1, inner_cubic(1 - t, kA)},
          {below + 2, outer_cubic(2 - t, kA)}};
}

// The nearest valid index. NaN gives 0.
Tensor index_of(const Tensor& position, SymInt size) {
  return minimum(maximum(position.to(DType::kInt64), 0), size - 1);
}

Tensor weighted(const Tensor& x, const Tensor& weight) {
  return weight.defined() ? scale(x, weight.to(x.dtype())) : x;
}

// ---- Resizing.

// The filters of the Python Imaging Library, which widen with `step` and skip what lies outside.
Taps antialiased_taps(const Tensor& centre, double step, SymInt size, Filter filter) {
  const double stretch = std::max(step, 1.0);
  const double reach = stretch * (filter == Filter::kCubic ? 2 : 1);
  const Tensor first = floor(centre - reach + 0.5);
  Taps taps;
  Tensor total;
  for (int64_t k = 0; k < static_cast<int64_t>(std::ceil(2 * reach)); ++k) {
    const Tensor position = first + k;
    const Tensor d = abs(position + 0.5 - centre) / stretch;
    const Tensor weight = filter == Filter::kLinear ? relu(1 - d)
                                                    : where(d < 1, inner_cubic(d, -0.5),
                                                            outer_cubic(minimum(d, 2), -0.5));
    taps.push_back({position, where((position >= 0) & (position < size), weight, 0)});
    total = add_tangents(total, taps.back().weight);
  }
  for (Tap& tap : taps) tap.weight = tap.weight / total;
  return taps;
}

// `factor` is the scale, unless the sizes give that.
Taps resizing_taps(SymInt from, SymInt to, std::optional<double> factor, Filter filter,
                   const InterpolateOptions& options, Device device) {
  const Tensor steps = arange(to, device).to(DType::kFloat64);
  const bool aligns = options.align_corners.value_or(false);
  const auto scaled = [&](const Tensor& x) {
    if (aligns) return x * (from - 1) / sym_max(to - 1, 1);
    return factor ? x / *factor : x * from / to;
  };
  if (filter == Filter::kNearest) {
    // The margin keeps a quotient that is whole on paper from rounding down.
    const Tensor coordinate = scaled(options.mode == "nearest" ? steps : steps + 0.5);
    return {{floor(coordinate * (1 + 0x1p-48)), {}}};
  }
  if (options.antialias) {
    double step = factor ? 1 / *factor : static_cast<double>(from) / static_cast<double>(to);
    if (aligns) step = to == 1 ? 0 : static_cast<double>(from - 1) / static_cast<double>(to - 1);
    return antialiased_taps((steps + 0.5) * step, step, from, filter);
  }
  return taps_around(aligns ? scaled(steps) : scaled(steps + 0.5) - 0.5, filter);
}

Filter resizing_filter(const Tensor& x, const InterpolateOptions& options) {
  const std::string_view mode = options.mode;
  if (mode == "nearest" || mode == "nearest-exact" || mode == "area") {
    if (options.align_corners || options.antialias)
      fail("interpolate: the mode \"", mode, "\" takes neither align_corners nor antialias");
    return Filter::kNearest;
  }
  const char* const linear[] = {"linear", "bilinear", "trilinear"};
  if (mode == linear[x.dim() - 3]) return Filter::kLinear;
  if (mode == "bicubic" && x.dim() == 4) return Filter::kCubic;
  fail("interpolate: for ", x.type(), R"(, the mode must be "nearest", "nearest-exact", "area", )",
       x.dim() == 4 ? R"("bicubic" )" : "", "or \"", linear[x.dim() - 3], "\", and is \"", mode,
       "\"");
}

SymInt scaled_size(SymInt size, double factor) {
  if (!(factor > 0 && factor < 0x1p31)) fail("interpolate: a scale_factor is ", factor);
  if (factor == std::floor(factor)) return size * static_cast<int64_t>(factor);
  return convert_element<int64_t>(static_cast<double>(size) * factor);
}

// ---- Warping.

// A coordinate in pixels, moved inside unless the padding is zeros.
Tensor padded_coordinate(const Tensor& coordinate, SymInt size, const GridSampleOptions& options) {
  if (options.padding_mode == "zeros") return Tensor(coordinate);
  Tensor inside = coordinate;
  if (options.padding_mode == "reflection") {
    const double low = options.align_corners ? 0 : -0.5;
    const SymInt span = options.align_corners ? sym_max(size - 1, 1) : size;
    const Tensor phase = remainder(coordinate - low, 2 * span);
    inside = where(phase < span, phase, 2 * span - phase) + low;
  }
  return where(inside <= 0, 0, where(inside >= size - 1, size - 1, inside));
}

class Warp {
 public:
  Warp(const Tensor& x, const Tensor& grid, Filter filter, const GridSampleOptions& options)
      : sizes_(subshape(x.shape(), 2, x.dim())),
        has_zeros_(options.padding_mode == "zeros"),
        flat_(reshaped(widened(x), {x.size(0), x.size(1), product(sizes_)})) {
    const Tensor points = reshaped(
        widened(grid), {x.size(0), 1, product(subshape(grid.shape(), 1, -1)), rank(sizes_)});
    for (int64_t d = 0; d < rank(sizes_); ++d) {
      const SymInt size = sizes_[d];
      const Tensor unit = select(points, 3, rank(sizes_) - 1 - d) + 1;
      const Tensor pixel = options.align_corners ? unit / 2 * (size - 1) : (unit * size - 1) / 2;
      // A cubic pads each tap, and the others the point itself.
      const bool is_cubic = filter == Filter::kCubic;
      taps_.push_back(
          taps_around(is_cubic ? pixel : padded_coordinate(pixel, size, options), filter));
      for (Tap& tap : taps_.back()) {
        if (is_cubic) tap.position = padded_coordinate(tap.position, size, options);
      }
    }
    is_nan_ = isnan(select(points, 3, 0));
    for (int64_t d = 1; d < rank(sizes_); ++d) is_nan_ = is_nan_ | isnan(select(points, 3, d));
  }

  Tensor sample() const { return where(is_nan_, NAN, sum_from(0, {})); }

 private:
  // The sum over the taps of the dims from `d` on, where `offset` is the position in the others.
  Tensor sum_from(int64_t d, const Tensor& offset) const {
    if (d == rank(sizes_)) return gather_along(flat_, 2, offset);
    Tensor total;
    for (const Tap& tap : taps_[d]) {
      const Tensor index = index_of(tap.position, sizes_[d]);
      const Tensor values = sum_from(d + 1, d == 0 ? index : offset * sizes_[d] + index);
      const Tensor term = tap.weight.defined() ? values * tap.weight : values;
      total = add_tangents(total, has_zeros_ ? where(index == tap.position, term, 0) : term);
    }
    return total;
  }

  const Shape sizes_;
  const bool has_zeros_;
  const Tensor flat_;
  std::vector<Taps> taps_;
  Tensor is_nan_;
};

// Splits the last three dims into `parts`, and merges those in a new order.
Tensor rearranged(const Tensor& x, const Shape& parts, const Dims& order, const Shape& merged) {
  const Shape batch = subshape(x.shape(), 0, -3);
  const Tensor split = reshaped(x, with_dim(parts, 0, product(batch)));
  return reshape(clone(permute(split, order)), joined(batch, merged));
}

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  const char* op = "interpolate";
  if (x.dim() < 3 || x.dim() > 5 || product(subshape(x.shape(), 2, x.dim())) == 0)
    fail(op, ": needs [N, C, ...] with one to three spatial dims that are not empty, and got ",
         x.type());
  const size_t spatial = x.dim() - 2;
  const size_t given = options.size.size() + options.scale_factor.size();
  if (options.size.empty() == options.scale_factor.empty() || (given != 1 && given != spatial))
    fail(op, ": set either size or scale_factor, with one entry or one for each spatial dim of ",
         x.type());
  const Filter filter = resizing_filter(x, options);
  const bool copies = filter == Filter::kNearest && options.mode != "area";
  if (!copies) check_floating(op, x);

  Tensor result = copies ? x : widened(x);
  for (int64_t dim = 2; dim < x.dim(); ++dim) {
    const size_t entry = given == 1 ? 0 : dim - 2;
    std::optional<double> factor;
    if (options.size.empty()) factor = options.scale_factor[entry];
    const SymInt from = x.size(dim);
    const SymInt to = factor ? scaled_size(from, *factor) : options.size[entry];
    if (to < 1) fail(op, ": dim ", dim, " of ", x.type(), " would get a size of ", to);
    // As in PyTorch, a linear filter copies a dim that keeps its size.
    if (options.recompute_scale_factor ||
        (filter == Filter::kLinear && !options.antialias && factor && from == to)) {
      factor.reset();
    }
    if (options.mode == "area") {
      result = adaptive_means(result, dim, to);
      continue;
    }
    Tensor total;
    for (const Tap& tap : resizing_taps(from, to, factor, filter, options, x.device())) {
      const Tensor values =
          gather_along(result, dim, along(index_of(tap.position, from), dim, x.dim()));
      total = add_tangents(total,
                           weighted(values, copies ? Tensor() : along(tap.weight, dim, x.dim())));
    }
    result = total;
  }
  return result.to(x.dtype());
}

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  const char* op = "grid_sample";
  check_floating(op, x);
  check_same_dtype(op, x, grid);
  check_same_device(op, x, grid);
  if ((x.dim() != 4 && x.dim() != 5) || grid.dim() != x.dim() || grid.size(0) != x.size(0) ||
      grid.size(-1) != x.dim() - 2 || product(subshape(x.shape(), 2, x.dim())) == 0) {
    fail(op, ": needs [N, C, H, W] and a grid [N, H', W', 2], or the same with a depth and 3,",
         " and got ", x.type(), " and ", grid.type());
  }
  const std::string_view mode = options.mode;
  if (mode != "bilinear" && mode != "nearest" && (mode != "bicubic" || x.dim() != 4))
    fail(op, R"(: the mode must be "bilinear", "nearest" or for images "bicubic", and is ")", mode,
         "\"");
  const std::string_view padding = options.padding_mode;
  if (padding != "zeros" && padding != "border" && padding != "reflection")
    fail(op, R"(: padding_mode must be "zeros", "border" or "reflection", and is ")", padding,
         "\"");
  const Filter filter = mode == "bilinear"  ? Filter::kLinear
                        : mode == "nearest" ? Filter::kNearest
                                            : Filter::kCubic;
  return reshaped(Warp(x, grid, filter, options).sample().to(x.dtype()),
                  joined(subshape(x.shape(), 0, 2), subshape(grid.shape(), 1, -1)));
}

Tensor pixel_shuffle(const Tensor& x, int64_t upscale_factor) {
  const SymInt r = upscale_factor;
  if (x.dim() < 3 || r < 1 || x.size(-3) % (r * r) != 0) {
    fail("pixel_shuffle: needs [..., C r², H, W] for a positive factor r, and got ", x.type(),
         " and ", r);
  }
  const SymInt channels = x.size(-3) / (r * r);
  return rearranged(x, {channels, r, r, x.size(-2), x.size(-1)}, {0, 1, 4, 2, 5, 3},
                    {channels, x.size(-2) * r, x.size(-1) * r});
}

Tensor pixel_unshuffle(const Tensor& x, int64_t downscale_factor) {
  const SymInt r = downscale_factor;
  if (x.dim() < 3 || r < 1 || x.size(-2) % r != 0 || x.size(-1) % r != 0) {
    fail("pixel_unshuffle: needs [..., C, H r, W r] for a positive factor r, and got ", x.type(),
         " and ", r);
  }
  const SymInt rows = x.size(-2) / r;
  const SymInt columns = x.size(-1) / r;
  return rearranged(x, {x.size(-3), rows, r, columns, r}, {0, 1, 3, 5, 2, 4},
                    {x.size(-3) * r * r, rows, columns});
}

}  // namespace lamina
