// An average is a convolution with ones. A maximum is a gather at positions that have no
// derivative.
#include "lamina/ops/nn/pooling.h"

#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/nn/primitives.h"
#include "lamina/ops/nn/support.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

// The windows along one dim.
struct Windows {
  // Where each begins. The padding before the input has negative positions.
  Tensor starts(Device device) const { return arange(count, device) * stride - padding; }
  bool is_whole() const { return identical(size, kernel) && padding == 0 && count == 1; }

  SymInt size;
  int64_t kernel;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
  SymInt count;
};

std::array<Windows, 2> place_windows(const char* op, const Tensor& x, const Dims& kernel_size,
                                     const MaxPoolOptions& options) {
  const Pair kernel = spatial_option(op, "kernel_size", kernel_size, 2, 1);
  const Pair stride =
      options.stride.empty() ? kernel : spatial_option(op, "stride", options.stride, 2, 1);
  const Pair padding = spatial_option(op, "padding", options.padding, 2, 0);
  const Pair dilation = spatial_option(op, "dilation", options.dilation, 2, 1);
  if ((x.dim() != 3 && x.dim() != 4) || product(subshape(x.shape(), -3, x.dim())) == 0) {
    fail(op, ": needs [N, C, H, W] or [C, H, W], where only N may be 0, and got ", x.type());
  }
  std::array<Windows, 2> result;
  for (const int axis : {0, 1}) {
    if (padding[axis] > kernel[axis] / 2) {
      fail(op, ": the padding ", options.padding, " is more than half of the kernel ", kernel_size);
    }
    const SymInt size = x.size(axis - 2);
    const SymInt room = size + 2 * padding[axis] - kernel_span(kernel[axis], dilation[axis]);
    SymInt count = floordiv(options.ceil_mode ? room + stride[axis] - 1 : room, stride[axis]) + 1;
    // No window starts in the padding at the end.
    if (options.ceil_mode)
      count = sym_min(count, floordiv(size + padding[axis] - 1, stride[axis]) + 1);
    if (count < 1) fail(op, ": no window of the size ", kernel_size, " fits in ", x.type());
    result[axis] = {size, kernel[axis], stride[axis], padding[axis], dilation[axis], count};
  }
  return result;
}

// For planes [count, 1, H, W].
Tensor window_sums(const Tensor& planes, const Windows& rows, const Windows& columns) {
  if (rows.is_whole() && columns.is_whole()) return sum(planes, {2, 3}, true);
  return dispatch(kConv, {planes, ones({1, 1, rows.kernel, columns.kernel}, planes.options())},
                  ConvAttributes{.size = {rows.count, columns.count},
                                 .stride = {rows.stride, columns.stride},
                                 .padding = {rows.padding, columns.padding},
                                 .dilation = {1, 1},
                                 .groups = 1});
}

// How many elements each window averages.
Tensor window_sizes(const Windows& windows, bool with_padding, Device device) {
  const int64_t margin = with_padding ? windows.padding : 0;
  const Tensor starts = windows.starts(device);
  return minimum(starts + windows.kernel, windows.size + margin) - maximum(starts, -margin);
}

// [count, kernel]: the positions under each window. One outside the input is replaced by the
// window's nearest inside it, which changes neither the maximum nor where that is first found.
Tensor window_positions(const char* op, const Windows& windows, const Tensor& x) {
  for (SymInt i = 0; windows.dilation > windows.size && i < windows.count; ++i) {
    if (mod(i * windows.stride - windows.padding, windows.dilation) >= windows.size) {
      fail(op, ": with a dilation of ", windows.dilation, ", a window holds no element of ",
           x.type());
    }
  }
  const Tensor starts = reshaped(windows.starts(x.device()), {windows.count, 1});
  const SymInt last = windows.size - 1;
  return clamp(starts + arange(windows.kernel, x.device()) * windows.dilation,
               starts % windows.dilation, last - (last - starts) % windows.dilation);
}

std::tuple<Tensor, Tensor> pool_maxima(const char* op, const Tensor& x, const Dims& kernel_size,
                                       const MaxPoolOptions& options) {
  const auto [rows, columns] = place_windows(op, x, kernel_size, options);
  const Shape leading = subshape(x.shape(), 0, -2);
  const SymInt planes = product(leading);
  const SymInt count = rows.count * columns.count;
  const SymInt area = SymInt(rows.kernel) * columns.kernel;
  const Tensor table = reshaped(
      reshaped(window_positions(op, rows, x) * columns.size, {rows.count, 1, rows.kernel, 1}) +
          reshaped(window_positions(op, columns, x), {columns.count, 1, columns.kernel}),
      {1, count, area});

  // Gather the candidates in the shape that argmax reduces, so that compile never stores them.
  const Tensor flat = reshaped(x, {planes, rows.size * columns.size});
  const Tensor candidates =
      gather_along(reshaped(dispatch(kDetach, {flat}), joined(flat.shape(), {1})), 1, table);
  const Tensor winners = dispatch(kArgmax, {candidates}, DimAttributes{2});
  const Tensor positions =
      reshaped(gather_along(table, 2, reshaped(winners, {planes, count, 1})), {planes, count});
  const Shape shape = joined(leading, {rows.count, columns.count});
  return {reshaped(gather_along(flat, 1, positions), shape), reshaped(positions, shape)};
}

// The maxima of the windows along one dim. Where no level needs their positions, one such pass per
// dim is several times faster than an argmax.
Tensor maxima_along(const Tensor& x, int64_t dim, const Tensor& positions) {
  const auto tap = [&](int64_t i) {
    return gather_along(x, dim, along(positions.select(1, i), dim, x.dim()));
  };
  Tensor best = tap(0);
  for (int64_t i = 1; i < positions.size(1); ++i) best = maximum(best, tap(i));
  return best;
}

}  // namespace

Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options) {
  const char* op = "avg_pool2d";
  const auto [rows, columns] = place_windows(
      op, x, kernel_size,
      {.stride = options.stride, .padding = options.padding, .ceil_mode = options.ceil_mode});
  if (options.divisor_override == 0) fail(op, ": divisor_override cannot be zero");
  const Shape leading = subshape(x.shape(), 0, -2);
  const Tensor planes =
      reshaped(widened_for_convolution(op, x), {product(leading), 1, rows.size, columns.size});
  const Tensor sums = window_sums(planes, rows, columns);
  const auto over = [&, shape = joined(leading, {rows.count, columns.count})](const Operand& size) {
    const Tensor means = x.is_floating_point() ? div(sums, size) : div(sums, size, "trunc");
    return reshaped(means.to(x.dtype()), shape);
  };
  if (options.divisor_override) return over(*options.divisor_override);
  const bool padded = rows.padding != 0 || columns.padding != 0;
  if (!options.ceil_mode && (options.count_include_pad || !padded)) {
    return over(rows.kernel * columns.kernel);
  }
  return over(along(window_sizes(rows, options.count_include_pad, x.device()), 0, 2) *
              window_sizes(columns, options.count_include_pad, x.device()));
}

Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options) {
  const char* op = "max_pool2d";
  if (!is_plain({kClone, {x}, {}}) || compute_dtype(x.dtype()) != x.dtype()) {
    return std::get<0>(pool_maxima(op, x, kernel_size, options));
  }
  const auto [rows, columns] = place_windows(op, x, kernel_size, options);
  const Tensor shorter = maxima_along(x, x.dim() - 2, window_positions(op, rows, x));
  return maxima_along(shorter, x.dim() - 1, window_positions(op, columns, x));
}

std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& x, const Dims& kernel_size,
                                                   const MaxPoolOptions& options) {
  return pool_maxima("max_pool2d_with_indices", x, kernel_size, options);
}

}  // namespace lamina
