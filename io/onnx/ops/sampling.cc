// Ops on sampled images and signals: resizing, warping, Fourier transforms and their windows.
#include <cmath>
#include <numbers>

#include "lamina/io/onnx/op.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/complex.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/fft/fft.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/nn/resampling.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal::onnx {
namespace {

using C = const Call&;
using X = const Tensor&;

constexpr DType kExact = DType::kFloat64;

// How Resize changes one dim.
struct Stretch {
  // Where the sizes give the scale, this guards them.
  double ratio() const {
    return scale ? *scale : static_cast<double>(to) / static_cast<double>(from);
  }

  int64_t dim = 0;
  SymInt from;
  SymInt to;
  std::optional<double> scale;
  // The region of interest, as shares of the dim.
  double start = 0;
  double end = 1;
};

// {p, q} for the simple fraction that a scale was rounded from, or else {scale, 1}. In float32, 0.7
// is a little too small and 0.6 too large, which would drop a sample or pick its neighbour.
std::pair<double, int64_t> as_fraction(double scale) {
  constexpr int kLargestDenominator = 1024;
  for (int q = 1; q <= kLargestDenominator; ++q) {
    const double p = std::round(scale * q);
    if (static_cast<float>(p / q) == static_cast<float>(scale)) return {p, q};
  }
  return {scale, 1};
}

// A simple fraction leaves the size symbolic.
SymInt scaled_size(SymInt size, double scale) {
  constexpr double kLargest = 0x1p30;
  if (!(scale >= 1 / kLargest && scale <= kLargest)) fail("the scale ", scale, " is out of range");
  const auto [p, q] = as_fraction(scale);
  if (p == std::floor(p)) return size * static_cast<int64_t>(p) / q;
  return Scalar(static_cast<double>(size) * scale).to<SymInt>();
}

void keep_aspect_ratio(C c, std::vector<Stretch>& all) {
  const std::string_view policy =
      c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || all.empty()) return;
  double scale = all[0].ratio();
  for (const Stretch& s : all)
    scale = policy == "not_larger" ? std::min(scale, s.ratio()) : std::max(scale, s.ratio());
  for (Stretch& s : all) {
    s.scale = scale;
    s.to = Scalar(std::round(scale * static_cast<double>(s.from))).to<SymInt>();
  }
}

std::string_view coordinate_mode(C c) {
  return c.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_crop_and_resize"});
}

std::vector<Stretch> stretches_of(C c, X x) {
  const Shape axes = c.integers("axes", dims_between(0, x.dim()));
  const size_t count = axes.size();
  const Shape sizes = c.has(3) ? c.value(3).read_sizes() : Shape();
  const std::vector<double> scales =
      sizes.empty() ? c.value(2).read_numbers() : std::vector<double>();
  if (sizes.size() + scales.size() != count)
    fail("needs a size or a scale for each of ", count, " axes");
  const bool crops = coordinate_mode(c) == "tf_crop_and_resize";
  const std::vector<double> region = crops ? c.value(1).read_numbers() : std::vector<double>();
  if (crops && region.size() != 2 * count)
    fail("the region of interest must have ", 2 * count, " numbers");
  std::vector<Stretch> all(count);
  for (size_t i = 0; i < count; ++i) {
    Stretch& s = all[i];
    s.dim = dim_of(axes[i], x.dim());
    s.from = x.size(s.dim);
    if (sizes.empty()) s.scale = scales[i];
    s.to = s.scale ? scaled_size(s.from, *s.scale) : sizes[i];
    if (crops) std::tie(s.start, s.end) = std::pair(region[i], region[count + i]);
  }
  if (!sizes.empty()) keep_aspect_ratio(c, all);
  return all;
}

// Where each new sample lies among the old ones.
Tensor source_coordinates(std::string_view mode, const Stretch& s) {
  Tensor i = arange(s.to, kExact);
  const auto unscaled = [&](X at) {
    if (!s.scale) return at * s.from / s.to;
    const auto [p, q] = as_fraction(*s.scale);
    return at * q / p;
  };
  if (mode == "asymmetric") return unscaled(i);
  if (mode == "align_corners") return i * (s.from - 1) / sym_max(s.to - 1, 1);
  if (mode == "tf_crop_and_resize") {
    const Tensor spread = s.to == 1 ? (i + 0.5) * (s.end - s.start) * (s.from - 1)
                                    : i * (s.end - s.start) * (s.from - 1) / (s.to - 1);
    return spread + s.start * static_cast<double>(s.from - 1);
  }
  if (mode == "pytorch_half_pixel" && s.to == 1) return i;
  Tensor centres = unscaled(i + 0.5) - 0.5;
  if (mode != "half_pixel_symmetric" || !s.scale) return centres;
  return centres + (static_cast<double>(s.from) - static_cast<double>(s.to) / *s.scale) / 2;
}

Tensor nearest_samples(C c, X x, X at, const Stretch& s) {
  const std::string_view mode =
      c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  const double shift = mode.starts_with("round") ? 0.5 : 0;
  const Tensor index =
      mode == "floor" || mode == "round_prefer_ceil" ? floor(at + shift) : ceil(at - shift);
  return x.index_select(s.dim, clamp(index.to(DType::kInt64), 0, s.from - 1));
}

// Keys' cubic filter at these distances.
Tensor cubic_filter(X d, double a) {
  return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1,
               where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0));
}

Tensor filtered_samples(C c, X x, X at, const Stretch& s, bool cubic) {
  const double squeeze = c.flag("antialias") && s.to != 0 ? std::min(s.ratio(), 1.0) : 1.0;
  const SymInt reach = Scalar(std::ceil((cubic ? 2 : 1) / squeeze)).to<SymInt>();
  const Tensor taps = floor(at).unsqueeze(1) + arange(1 - reach, reach + 1, kExact);
  const Tensor distances = abs(taps - at.unsqueeze(1)) * squeeze;
  Tensor weights =
      cubic ? cubic_filter(distances, c.number("cubic_coeff_a", -0.75)) : relu(1 - distances);
  if (c.flag("exclude_outside")) weights = where((taps < 0) | (taps >= s.from), 0, weights);
  const Tensor total = weights.sum(1, true);
  weights = (weights / where(total == 0, 1, total)).to(x.dtype());
  const Tensor samples =
      x.index_select(s.dim, clamp(taps.to(DType::kInt64), 0, s.from - 1).flatten());
  const Shape placed = joined(taps.shape(), Shape(x.dim() - s.dim - 1, 1));
  return (samples.unflatten(s.dim, taps.shape()) * weights.reshape(placed)).sum(s.dim + 1);
}

Tensor resize(C c) {
  const Tensor x = c[0];
  const std::string_view filter = c.choice("mode", {"nearest", "linear", "cubic"});
  const std::string_view mode = coordinate_mode(c);
  const bool rounds = filter != "nearest" && !x.is_floating_point();
  Tensor y = rounds ? x.to(kExact) : wide(x);
  for (const Stretch& s : stretches_of(c, x)) {
    if (identical(s.from, s.to) && s.scale.value_or(1) == 1 && s.start == 0 && s.end == 1) continue;
    const Tensor at = source_coordinates(mode, s);
    y = filter == "nearest" ? nearest_samples(c, y, at, s)
                            : filtered_samples(c, y, at, s, filter == "cubic");
    if (mode != "tf_crop_and_resize") continue;
    y = where(along_dim((at < 0) | (at > s.from - 1), s.dim, y.dim()),
              c.number("extrapolation_value", 0), y);
  }
  const auto [least, greatest] = extremes_of(x.dtype());
  return (rounds ? clamp(round(y), least, greatest) : y).to(x.dtype());
}

Tensor grid_sample_op(C c) {
  const Tensor x = c[0];
  const std::string_view mode =
      c.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  if (x.dim() != 4 && (x.dim() != 5 || mode.ends_with("cubic"))) {
    refuse(text("the mode \"", mode, "\" for the input ", x.type()));
  }
  const GridSampleOptions options = {
      mode == "nearest" ? mode : (mode.ends_with("cubic") ? "bicubic" : "bilinear"),
      c.choice("padding_mode", {"zeros", "border", "reflection"}), c.flag("align_corners")};
  const Tensor grid = wide(c[1]);
  return grid_sample(x.to(grid.dtype()), grid, options).to(x.dtype());
}

Tensor affine_grid(C c) {
  const Tensor theta = c.ranked(0, 3, 3);
  const Shape all = c.value(1).read_sizes();
  if (rank(all) != theta.size(1) + 2)
    fail("the size ", all, " does not fit the matrices ", theta.type());
  const Shape sizes = subshape(all, 2, rank(all));
  std::vector<Tensor> coordinates;
  for (int64_t dim = rank(sizes) - 1; dim >= 0; --dim) {
    const Tensor line = c.flag("align_corners")
                            ? linspace(-1, 1, sizes[dim], kExact)
                            : (2 * arange(sizes[dim], kExact) + 1) / sizes[dim] - 1;
    coordinates.push_back(along_dim(line, dim, rank(sizes)).expand(sizes).flatten());
  }
  coordinates.push_back(ones({product(sizes)}, kExact));
  return matmul(stack(coordinates, 1).to(theta.dtype()), theta.mT()).unflatten(1, sizes);
}

// ONNX holds a real signal with a last dim of size 1, and a complex one with a last dim of size 2.
// Its tests hold the smallest bins to an error that only float64 reaches.
Tensor signal_of(X parts) {
  const Tensor x = parts.to(kExact);
  if (x.size(-1) != 1 && x.size(-1) != 2)
    fail("the last size of ", parts.type(), " must be 1 or 2");
  return x.size(-1) == 1 ? x.select(-1, 0) : complex(x.select(-1, 0), x.select(-1, 1));
}

Tensor dft(C c) {
  const Tensor parts = c.ranked(0, 2);
  const Tensor x = signal_of(parts);
  const int64_t given =
      c.has(2) ? int64_t{c.value(2).read_size()} : c.integer("axis", c.node.opset < 20 ? 1 : -2);
  const int64_t axis = dim_of(given, parts.dim());
  const std::optional<SymInt> length =
      c.has(1) ? std::optional(c.value(1).read_size()) : std::nullopt;
  const auto transform =
      c.flag("inverse") ? (c.flag("onesided") ? irfft : ifft) : (c.flag("onesided") ? rfft : fft);
  const Tensor y = transform(x, length, axis, "backward");
  return (y.is_complex() ? view_as_real(y) : y.unsqueeze(-1)).to(parts.dtype());
}

Tensor stft(C c) {
  const Tensor x = signal_of(c.ranked(0, 3, 3));
  const SymInt length = c.has(3) ? c.value(3).read_size() : (c.has(2) ? c[2].size(0) : x.size(1));
  Tensor frames = x.unfold(1, length, c.value(1).read_size());
  if (c.has(2)) frames = frames * c[2].to(kExact);
  return view_as_real(c.flag("onesided", true) ? rfft(frames) : fft(frames)).to(c[0].dtype());
}

// a - b cos(t) + d cos(2t), over one turn.
Tensor cosine_window(C c, double a, double b, double d) {
  const SymInt size = c.value(0).read_size();
  const Tensor t =
      arange(size, kExact) * (2 * std::numbers::pi) / (c.flag("periodic", true) ? size : size - 1);
  return (a - b * cos(t) + d * cos(2 * t)).to(c.dtype("output_datatype", DType::kFloat32));
}

Tensor hamming_window(C c) {
  if (c.node.opset < 29) return cosine_window(c, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(c, c.number("alpha", 0.54F), c.number("beta", 0.46F), 0);
}

}  // namespace

std::vector<Op> sampling_ops() {
  return {
      Op("Resize", 11, resize).with_settings(1, 2),
      {"GridSample", 16, grid_sample_op},
      {"AffineGrid", 20, affine_grid},
      {"DFT", 17, dft},
      Op("STFT", 17, stft).with_settings(2, 2),
      {"HannWindow", 17, [](C c) { return cosine_window(c, 0.5, 0.5, 0); }},
      {"BlackmanWindow", 17, [](C c) { return cosine_window(c, 0.42, 0.5, 0.08); }},
      {"HammingWindow", 17, hamming_window},
  };
}

}  // namespace lamina::internal::onnx
