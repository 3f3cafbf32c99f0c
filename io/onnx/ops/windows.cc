// Convolutions and pooling, of x [N, C, ...].
#include "lamina/io/onnx/ops/shared.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/linalg/norms.h"
#include "lamina/ops/nn/activations.h"
#include "lamina/ops/nn/convolution.h"
#include "lamina/ops/nn/pooling.h"
#include "lamina/ops/reductions.h"

namespace lamina::internal::onnx {
namespace {

using C = const Call&;
using X = const Tensor&;

Shape spatial_sizes(X x) {
  if (x.dim() < 3) fail("needs [N, C, ...] with a spatial dim, and got ", x.type());
  return subshape(x.shape(), 2, x.dim());
}

// The one of three functions that serves this many spatial dims.
template <class F>
F for_rank(size_t spatial, F one, F two, F three) {
  if (spatial > 3) refuse("convolutions of more than three spatial dims");
  return spatial == 1 ? one : (spatial == 2 ? two : three);
}

Shape per_dim(C c, const char* name, size_t count, int64_t least) {
  Shape list = c.integers(name, Shape(count, least));
  if (list.size() != count ||
      std::any_of(list.begin(), list.end(), [&](SymInt x) { return x < least; })) {
    fail("the ", name, " must be ", count, " numbers of at least ", least, ", and are ", list);
  }
  return list;
}

// A node's windows, with an entry in each list for each spatial dim.
struct Windows {
  Windows(C c, const Shape& kernel_shape, size_t spatial)
      : kernel(kernel_shape),
        stride(per_dim(c, "strides", spatial, 1)),
        dilation(per_dim(c, "dilations", spatial, 1)),
        auto_pad(c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""})),
        ceil_mode(c.flag("ceil_mode") && (auto_pad == "NOTSET" || auto_pad.empty())) {
    if (kernel.size() != spatial ||
        std::any_of(kernel.begin(), kernel.end(), [](SymInt k) { return k < 1; })) {
      fail("the kernel ", kernel, " does not fit ", spatial, " spatial dims");
    }
    const Shape pads = per_dim(c, "pads", 2 * spatial, 0);
    before = subshape(pads, 0, rank(kernel));
    after = subshape(pads, rank(kernel), rank(pads));
  }

  // The windows over an input of these sizes.
  static Windows over(C c, const Shape& sizes, const Shape& kernel_shape) {
    Windows w(c, kernel_shape, sizes.size());
    for (size_t i = 0; w.is_same() && i < sizes.size(); ++i) {
      const SymInt last_start = floordiv(sizes[i] - 1, w.stride[i]) * w.stride[i];
      w.share_padding(i, sym_max(last_start + w.span(i) - sizes[i], 0));
    }
    return w;
  }

  bool is_same() const { return auto_pad.starts_with("SAME"); }
  SymInt span(size_t i) const { return (kernel[i] - 1) * dilation[i] + 1; }

  void share_padding(size_t i, SymInt total) {
    before[i] = auto_pad == "SAME_UPPER" ? floordiv(total, 2) : total - floordiv(total, 2);
    after[i] = total - before[i];
  }

  bool is_symmetric() const { return identical(before, after) && !has_symbols(before); }

  // Whether Lamina's own pooling ops take them.
  bool suit_pooling() const {
    for (size_t i = 0; is_symmetric() && i < kernel.size(); ++i) {
      if (before[i] > kernel[i] / 2) return false;
    }
    return is_symmetric() && kernel.size() <= 3;
  }

  Tensor padded(Tensor x, const Scalar& value) const {
    for (int64_t i = 0; i < rank(kernel); ++i)
      x = padded_along(x, i + 2, before[i], after[i], value);
    return x;
  }

  // [N, C, windows..., the elements of a window]. `overhang` is what lies beyond the padding.
  Tensor unfolded(X x, const Scalar& padding, const Scalar& overhang) const {
    Tensor y = padded(x, padding);
    for (int64_t i = 0; i < rank(kernel); ++i) {
      const SymInt room = y.size(i + 2) - span(i);
      // No window starts in the padding at the end.
      const SymInt steps =
          sym_min(-floordiv(-room, stride[i]), floordiv(x.size(i + 2) + before[i] - 1, stride[i]));
      if (ceil_mode) y = padded_along(y, i + 2, 0, steps * stride[i] - room, overhang);
      y = y.unfold(i + 2, span(i), stride[i]).slice(-1, 0, {}, dilation[i]);
    }
    return y.flatten(x.dim());
  }

  Shape kernel;
  Shape stride;
  Shape dilation;
  Shape before;
  Shape after;
  std::string_view auto_pad;
  bool ceil_mode;
};

Windows pooling_windows(C c, X x) {
  return Windows::over(c, spatial_sizes(x), c.integers("kernel_shape"));
}

Tensor conv_transpose(C c) {
  const Tensor x = c[0];
  const Shape sizes = spatial_sizes(x);
  Windows w(c, spatial_sizes(c[1]), sizes.size());
  Tensor y = for_rank(sizes.size(), conv_transpose1d, conv_transpose2d, conv_transpose3d)(
      x, c[1], {}, {.stride = w.stride, .groups = c.integer("group", 1), .dilation = w.dilation});
  const Shape extra = per_dim(c, "output_padding", sizes.size(), 0);
  const bool is_given = c.find("output_shape") != nullptr;
  const Shape wanted = per_dim(c, "output_shape", sizes.size(), 0);
  for (int64_t i = 0; i < rank(sizes); ++i) {
    if (is_given || w.is_same()) {
      w.share_padding(i,
                      y.size(i + 2) + extra[i] - (is_given ? wanted[i] : sizes[i] * w.stride[i]));
    }
    y = padded_along(y, i + 2, -w.before[i], extra[i] - w.after[i]);
  }
  return c.has(2) ? y + along_dim(c[2], 1, y.dim()) : y;
}

Values causal_conv(C c) {
  const Tensor x = c.ranked(0, 3, 3);
  const Tensor weight = c.ranked(1, 3, 3);
  const int64_t dilation = c.integer("dilation", 1);
  const SymInt history = (weight.size(2) - 1) * dilation;
  const Tensor all = c.has(3) ? cat({c[3], x}, 2) : padded_along(x, 2, history, 0);
  const Tensor state = all.narrow(2, x.size(2), history);
  if (x.size(2) == 0) return {x, state};
  const Tensor y = conv1d(all, weight, c.optional(2), {.dilation = dilation, .groups = x.size(1)});
  return {c.choice("activation", {"none", "silu", "swish"}) == "none" ? y : silu(y), state};
}

// The position of each element in the flattened `x`, or with `column_major`, with the order of the
// spatial dims reversed.
Tensor positions_in(X x, bool column_major) {
  Dims order = {0, 1};
  Shape shape = subshape(x.shape(), 0, 2);
  for (int64_t dim = 2; dim < x.dim(); ++dim) {
    order.push_back(column_major ? x.dim() + 1 - dim : dim);
    shape.push_back(x.size(order.back()));
  }
  return arange(x.numel()).reshape(shape).permute(order);
}

Values max_pool(C c) {
  const Tensor x = c[0];
  const Windows w = pooling_windows(c, x);
  if (w.suit_pooling() && !c.wants(1)) {
    return {for_rank(w.kernel.size(), max_pool1d, max_pool2d, max_pool3d)(
        x, w.kernel, {w.stride, w.before, w.dilation, w.ceil_mode})};
  }
  const Scalar lowest = extremes_of(x.dtype()).first;
  const Tensor values = w.unfolded(x, lowest, lowest);
  const Tensor positions = w.unfolded(positions_in(x, c.flag("storage_order")), -1, -1);
  const Tensor wins = ((values == amax(values, -1, true)) | isnan(values)) & (positions >= 0);
  const Tensor first = argmax(wins.to(DType::kInt32), -1, true);
  return {gather(values, -1, first).squeeze(-1), gather(positions, -1, first).squeeze(-1)};
}

Tensor average_pool(C c) {
  const Tensor x = c[0];
  const Windows w = pooling_windows(c, x);
  const bool counts_padding = c.flag("count_include_pad");
  if (w.suit_pooling() && product(w.dilation) == 1) {
    return for_rank(w.kernel.size(), avg_pool1d, avg_pool2d, avg_pool3d)(
        x, w.kernel, {w.stride, w.before, w.ceil_mode, counts_padding});
  }
  // ONNX counts what hangs over the padding too, and PyTorch, which has no dilated average, does
  // not.
  const bool counts_overhang = counts_padding && product(w.dilation) != 1;
  const Tensor plane = ones(joined({1, 1}, spatial_sizes(x)), DType::kInt64);
  const Tensor counts = w.unfolded(plane, counts_padding, counts_overhang).sum(-1);
  return (w.unfolded(wide(x), 0, 0).sum(-1) / counts).to(x.dtype());
}

Tensor lp_norms(C c, X windows) {
  return vector_norm(windows, static_cast<double>(c.integer("p", 2)), -1);
}

// One window that holds all of each channel.
Tensor whole_window(X x) {
  const Shape sizes = subshape(x.shape(), 2, x.dim());
  return x.reshape(
      joined(joined(subshape(x.shape(), 0, 2), Shape(sizes.size(), 1)), {product(sizes)}));
}

Tensor max_unpool(C c) {
  const Tensor x = c[0];
  const Windows w(c, c.integers("kernel_shape"), spatial_sizes(x).size());
  Shape shape = x.shape();
  for (size_t i = 0; i < w.kernel.size(); ++i)
    shape[i + 2] = (shape[i + 2] - 1) * w.stride[i] + w.kernel[i] - w.before[i] - w.after[i];
  if (c.has(2)) shape = c.value(2).read_sizes();
  return scatter(zeros({product(shape)}, x.options()), 0, c[1].flatten(), x.flatten())
      .reshape(shape);
}

Tensor col_to_image(C c) {
  const Tensor columns = c.ranked(0, 3, 3);
  const Shape sizes = c.value(1).read_sizes();
  const Windows w(c, c.value(2).read_sizes(), sizes.size());
  const SymInt area = product(sizes);
  const SymInt block = product(w.kernel);
  const Shape planes = {columns.size(0), columns.size(1) / block};
  // What falls on the padding goes to one more position, which is dropped.
  const Tensor positions =
      w.unfolded(arange(area).reshape(joined({1, 1}, sizes)), area, area).movedim(-1, 0).flatten();
  const Tensor sums = index_add(zeros(joined(planes, {area + 1}), columns.options()), 2, positions,
                                columns.reshape(joined(planes, {block * columns.size(2)})));
  return sums.narrow(2, 0, area).reshape(joined(planes, sizes));
}

}  // namespace

Tensor convolved(C c, X x, X weight, X bias) {
  const Windows w = Windows::over(c, spatial_sizes(x), spatial_sizes(weight));
  const ConvOptions options = {w.stride, w.is_symmetric() ? Dims(w.before) : Dims(0), w.dilation,
                               c.integer("group", 1)};
  return for_rank(w.kernel.size(), conv1d, conv2d, conv3d)(w.is_symmetric() ? x : w.padded(x, 0),
                                                           weight, bias, options);
}

std::vector<Op> window_ops() {
  return {
      {"Conv", 1, [](C c) { return convolved(c, c[0], c[1], c.optional(2)); }},
      {"ConvTranspose", 11, conv_transpose},
      {"CausalConvWithState", 27, causal_conv},
      {"MaxPool", 1, max_pool},
      {"AveragePool", 1, average_pool},
      {"LpPool", 2, [](C c) { return lp_norms(c, pooling_windows(c, c[0]).unfolded(c[0], 0, 0)); }},
      {"GlobalMaxPool", 1, [](C c) { return whole_window(c.ranked(0, 2)).amax(-1); }},
      {"GlobalAveragePool", 1, [](C c) { return whole_window(c.ranked(0, 2)).mean(-1); }},
      {"GlobalLpPool", 2, [](C c) { return lp_norms(c, whole_window(c.ranked(0, 2))); }},
      {"MaxUnpool", 9, max_unpool},
      {"Col2Im", 18, col_to_image},
  };
}

}  // namespace lamina::internal::onnx
