// An average is a convolution with ones. A maximum is made of gathers and selections, which carry
// its derivative.
#include "lamina/ops/nn/pooling.h"

#include <algorithm>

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

  SymInt size = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  SymInt count = 1;
};
using AllWindows = absl::InlinedVector<Windows, 3>;

void check_input(const char* op, const Tensor& x, int64_t spatial) {
  if ((x.dim() == spatial + 1 || x.dim() == spatial + 2) &&
      product(subshape(x.shape(), -spatial - 1, x.dim())) != 0) {
    return;
  }
  const char* const dims[] = {"L", "H, W", "D, H, W"};
  fail(op, ": needs [N, C, ", dims[spatial - 1], "] or [C, ", dims[spatial - 1],
       "], where only N may be 0, and got ", x.type());
}

AllWindows place_windows(const char* op, int64_t spatial, const Tensor& x, const Dims& kernel_size,
                         const MaxPoolOptions& options) {
  const PerAxis kernel = spatial_option(op, "kernel_size", kernel_size, spatial, 1);
  const PerAxis stride =
      options.stride.empty() ? kernel : spatial_option(op, "stride", options.stride, spatial, 1);
  const PerAxis padding = spatial_option(op, "padding", options.padding, spatial, 0);
  const PerAxis dilation = spatial_option(op, "dilation", options.dilation, spatial, 1);
  check_input(op, x, spatial);
  AllWindows result;
  for (int64_t axis = kAxes - spatial; axis < kAxes; ++axis) {
    if (padding[axis] > kernel[axis] / 2) {
      fail(op, ": the padding ", options.padding, " is more than half of the kernel ", kernel_size);
    }
    const SymInt size = x.size(axis - kAxes);
    const SymInt room = size + 2 * padding[axis] - kernel_span(kernel[axis], dilation[axis]);
    SymInt count = floordiv(options.ceil_mode ? room + stride[axis] - 1 : room, stride[axis]) + 1;
    // No window starts in the padding at the end.
    if (options.ceil_mode)
      count = sym_min(count, floordiv(size + padding[axis] - 1, stride[axis]) + 1);
    if (count < 1) fail(op, ": no window of the size ", kernel_size, " fits in ", x.type());
    result.push_back({size, kernel[axis], stride[axis], padding[axis], dilation[axis], count});
  }
  return result;
}

// ---- Averages.

// Over the last two dims of `x`, seen as this many planes.
Tensor window_sums(const Tensor& x, SymInt count, const Windows& rows, const Windows& columns) {
  const Tensor planes = reshaped(x, {count, 1, rows.size, columns.size});
  if (rows.is_whole() && columns.is_whole()) return sum(planes, {2, 3}, true);
  return dispatch(kConv, {planes, ones({1, 1, rows.kernel, columns.kernel}, planes.options())},
                  ConvAttributes{.size = {rows.count, columns.count},
                                 .stride = {rows.stride, columns.stride},
                                 .padding = {rows.padding, columns.padding},
                                 .dilation = {1, 1},
                                 .groups = 1});
}

Tensor window_sums(const Tensor& x, SymInt count, const AllWindows& all) {
  if (all.size() < 3)
    return window_sums(x, count, all.size() == 2 ? all[0] : Windows(), all.back());
  const SymInt area = all[1].count * all[2].count;
  return window_sums(window_sums(x, count * all[0].size, all[1], all[2]), count, all[0],
                     {.size = area, .count = area});
}

// How many elements each window averages.
Tensor window_sizes(const Windows& windows, bool with_padding, Device device) {
  const int64_t margin = with_padding ? windows.padding : 0;
  const Tensor starts = windows.starts(device);
  return minimum(starts + windows.kernel, windows.size + margin) - maximum(starts, -margin);
}

Tensor pool_means(const char* op, int64_t spatial, const Tensor& x, const Dims& kernel_size,
                  const AvgPoolOptions& options) {
  const AllWindows all = place_windows(
      op, spatial, x, kernel_size,
      {.stride = options.stride, .padding = options.padding, .ceil_mode = options.ceil_mode});
  if (options.divisor_override == 0) fail(op, ": divisor_override cannot be zero");
  Shape shape = subshape(x.shape(), 0, -spatial);
  const Tensor planes = window_sums(widened_for_convolution(op, x), product(shape), all);
  SymInt volume = 1;
  bool is_even = !options.ceil_mode;
  for (const Windows& windows : all) {
    shape.push_back(windows.count);
    volume *= windows.kernel;
    is_even = is_even && (options.count_include_pad || windows.padding == 0);
  }
  const auto over = [&, sums = reshaped(planes, shape)](const Operand& size) {
    return (x.is_floating_point() ? div(sums, size) : div(sums, size, "trunc")).to(x.dtype());
  };
  if (options.divisor_override) return over(*options.divisor_override);
  if (is_even) return over(volume);
  Tensor sizes;
  for (const Windows& windows : all) {
    const Tensor along_dim = window_sizes(windows, options.count_include_pad, x.device());
    sizes = sizes.defined() ? unsqueeze(sizes, -1) * along_dim : along_dim;
  }
  return over(sizes);
}

// ---- Maxima. Each spatial dim has a table [count, kernel] of the positions under its windows.

// A position outside the input is replaced by the window's nearest inside it, which changes neither
// the maximum nor where that is first found.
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

TensorList window_tables(const char* op, int64_t spatial, const Tensor& x, const Dims& kernel_size,
                         const MaxPoolOptions& options) {
  TensorList tables;
  for (const Windows& windows : place_windows(op, spatial, x, kernel_size, options))
    tables.push_back(window_positions(op, windows, x));
  return tables;
}

std::tuple<Tensor, Tensor> located_maxima(const Tensor& x, Tensors tables) {
  const int64_t first = x.dim() - std::ssize(tables);
  Shape shape = subshape(x.shape(), 0, first);
  const SymInt planes = product(shape);
  Tensor table = tables[0];
  shape.push_back(table.size(0));
  for (size_t i = 1; i < tables.size(); ++i) {
    const Tensor& next = tables[i];
    const Tensor outer =
        reshaped(table * x.shape()[first + i], {table.size(0), 1, table.size(1), 1});
    table = reshaped(outer + reshaped(next, {next.size(0), 1, next.size(1)}),
                     {table.size(0) * next.size(0), table.size(1) * next.size(1)});
    shape.push_back(next.size(0));
  }
  const SymInt count = table.size(0);
  table = reshaped(table, with_dim(table.shape(), 0, 1));

  // Gather the candidates in the shape that argmax reduces, so that compile never stores them.
  const Tensor flat = reshaped(x, {planes, product(subshape(x.shape(), first, x.dim()))});
  const Tensor candidates =
      gather_along(reshaped(dispatch(kDetach, {flat}), joined(flat.shape(), {1})), 1, table);
  const Tensor winners = dispatch(kArgmax, {candidates}, DimAttributes{2});
  const Tensor positions =
      reshaped(gather_along(table, 2, reshaped(winners, {planes, count, 1})), {planes, count});
  return {reshaped(gather_along(flat, 1, positions), shape), reshaped(positions, shape)};
}

// One pass for each dim is several times faster than an argmax, but records ops for every tap.
Tensor maxima(const Tensor& x, Tensors tables) {
  constexpr int64_t kMostRecordedTaps = 32;
  const bool plain = is_plain({kClone, {x}, {}});
  const auto is_long = [](const Tensor& table) { return table.size(1) > kMostRecordedTaps; };
  if (is_narrow(x.dtype()) || (!plain && std::any_of(tables.begin(), tables.end(), is_long)))
    return std::get<0>(located_maxima(x, tables));
  Tensor result = x;
  const int64_t count = std::ssize(tables);
  for (int64_t pass = 0; pass < count; ++pass) {
    // Whole rows are the fastest to start with. But a derivative goes to the first maximum in
    // row-major order, which is found from the last dim outwards.
    const int64_t axis = plain ? pass : count - 1 - pass;
    const int64_t dim = x.dim() - count + axis;
    const Shape line = with_size(Shape(x.dim(), 1), dim, tables[axis].size(0));
    const auto tap = [&](int64_t i) {
      return gather_along(result, dim, reshaped(sliced(tables[axis], 1, i, 1), line));
    };
    Tensor best = tap(0);
    for (int64_t i = 1; i < tables[axis].size(1); ++i) {
      const Tensor next = tap(i);
      best = plain ? maximum(best, next) : where((best >= next) | isnan(best), best, next);
    }
    result = best;
  }
  return result;
}

// ---- Adaptive windows. Of `count` along a dim of `size`, window i runs from
// floor(i size / count) up to ceil((i + 1) size / count).

struct AdaptiveWindows {
  AdaptiveWindows(SymInt size, SymInt count, Device device) {
    const SymInt divisor = sym_max(count, 1);
    const Tensor steps = reshaped(arange(count, device), {count, 1}) * size;
    const Tensor starts = dispatch(kQuotient, {steps, divisor});
    lengths = dispatch(kQuotient, {steps + (size + divisor - 1), divisor}) - starts;
    offsets = arange(floordiv(size + 2 * divisor - 2, divisor), device);
    positions = starts + minimum(offsets, lengths - 1);
  }

  // [count, 1], [the longest length], and a table in which a short window repeats its last entry.
  Tensor lengths;
  Tensor offsets;
  Tensor positions;
};

Shape adaptive_sizes(const char* op, int64_t spatial, const Tensor& x, const Shape& output_size) {
  check_input(op, x, spatial);
  if (rank(output_size) != 1 && rank(output_size) != spatial) {
    fail(op, ": output_size must be one number, or one for each of ", spatial,
         " spatial dims, and is ", output_size);
  }
  check_sizes(op, output_size);
  return rank(output_size) == spatial ? output_size : Shape(spatial, output_size[0]);
}

Tensor adaptive_pool_means(const char* op, int64_t spatial, const Tensor& x,
                           const Shape& output_size) {
  check_floating(op, x);
  const Shape sizes = adaptive_sizes(op, spatial, x, output_size);
  const Dims dims = dims_between(x.dim() - spatial, x.dim());
  if (identical(sizes, Shape(spatial, 1))) return mean(x, dims, /*keepdim=*/true);
  Tensor result = widened(x);
  for (int64_t i = 0; i < spatial; ++i) result = adaptive_means(result, dims[i], sizes[i]);
  return result.to(x.dtype());
}

std::tuple<Tensor, Tensor> adaptive_maxima(const char* op, int64_t spatial, const Tensor& x,
                                           const Shape& output_size) {
  const Shape sizes = adaptive_sizes(op, spatial, x, output_size);
  TensorList tables;
  for (int64_t i = 0; i < spatial; ++i)
    tables.push_back(AdaptiveWindows(x.size(i - spatial), sizes[i], x.device()).positions);
  return located_maxima(x, tables);
}

}  // namespace

Tensor internal::adaptive_means(const Tensor& x, int64_t dim, SymInt count) {
  if (count > 0 && x.size(dim) % count == 0)
    return mean(unflatten(x, dim, {count, x.size(dim) / count}), dim + 1);
  const AdaptiveWindows windows(x.size(dim), count, x.device());
  // A table as a tensor that broadcasts against `x` with `dim` split in two.
  const auto placed = [&](const Tensor& table) {
    return reshaped(table, joined(table.shape(), Shape(x.dim() - dim - 1, 1)));
  };
  const Shape split = with_dim(with_size(x.shape(), dim, windows.offsets.numel()), dim, count);
  const Tensor members =
      reshaped(gather_along(x, dim, along(windows.positions, dim, x.dim())), split);
  const Tensor sums =
      sum(where(placed(windows.offsets < windows.lengths), members, 0), dim + 1, /*keepdim=*/true);
  return reshaped(sums / placed(windows.lengths), with_size(x.shape(), dim, count));
}

#define LAMINA_POOLS(n)                                                                            \
  Tensor avg_pool##n##d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options) { \
    return pool_means(__func__, n, x, kernel_size, options);                                       \
  }                                                                                                \
  Tensor max_pool##n##d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options) { \
    return maxima(x, window_tables(__func__, n, x, kernel_size, options));                         \
  }                                                                                                \
  std::tuple<Tensor, Tensor> max_pool##n##d_with_indices(const Tensor& x, const Dims& kernel_size, \
                                                         const MaxPoolOptions& options) {          \
    return located_maxima(x, window_tables(__func__, n, x, kernel_size, options));                 \
  }                                                                                                \
  Tensor adaptive_avg_pool##n##d(const Tensor& x, const Shape& output_size) {                      \
    return adaptive_pool_means(__func__, n, x, output_size);                                       \
  }                                                                                                \
  Tensor adaptive_max_pool##n##d(const Tensor& x, const Shape& output_size) {                      \
    return std::get<0>(adaptive_maxima(__func__, n, x, output_size));                              \
  }                                                                                                \
  std::tuple<Tensor, Tensor> adaptive_max_pool##n##d_with_indices(const Tensor& x,                 \
                                                                  const Shape& output_size) {      \
    return adaptive_maxima(__func__, n, x, output_size);                                           \
  }
LAMINA_POOLS(1)
LAMINA_POOLS(2)
LAMINA_POOLS(3)
#undef LAMINA_POOLS

}  // namespace lamina
