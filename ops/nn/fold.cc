// im2col and its transpose: a gather and a scatter through one table of positions.
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/nn/convolution.h"
#include "lamina/ops/nn/support.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

namespace {

// The windows of an image. Axis 1 is its rows, and axis 2 its columns.
class Windows {
 public:
  Windows(const char* op, const Shape& image, const Dims& kernel_size, const FoldOptions& options)
      : padding(spatial_option(op, "padding", options.padding, 2, 0)),
        kernel_(spatial_option(op, "kernel_size", kernel_size, 2, 1)),
        dilation_(spatial_option(op, "dilation", options.dilation, 2, 1)),
        stride_(spatial_option(op, "stride", options.stride, 2, 1)) {
    for (const int axis : {1, 2}) {
      padded[axis] = image[axis - 1] + 2 * padding[axis];
      const SymInt span = kernel_span(kernel_[axis], dilation_[axis]);
      if (padded[axis] < span) {
        fail(op, ": the kernel spans ", span, " elements, and the padded image only ",
             padded[axis]);
      }
      counts_[axis] = (padded[axis] - span) / stride_[axis] + 1;
    }
  }

  int64_t area() const { return kernel_[1] * kernel_[2]; }
  SymInt count() const { return counts_[1] * counts_[2]; }

  // For each element of the kernel and each window: its place in the flattened, padded image.
  Tensor positions(int64_t rank, Device device) const {
    const auto coordinate = [&](int axis) {
      return along(arange(kernel_[axis], device) * dilation_[axis], axis - 1, 4) +
             along(arange(counts_[axis], device) * stride_[axis], axis + 1, 4);
    };
    const Tensor rows = coordinate(1) * padded[2];
    return along(rows + coordinate(2), rank - 1, rank);
  }

  const PerAxis padding;
  std::array<SymInt, kAxes> padded = {};

 private:
  const PerAxis kernel_;
  const PerAxis dilation_;
  const PerAxis stride_;
  std::array<SymInt, kAxes> counts_ = {};
};

}  // namespace

Tensor im2col(const Tensor& x, const Dims& kernel_size, const FoldOptions& options) {
  if (x.dim() != 3 && x.dim() != 4)
    fail("im2col: the input must be [N, C, H, W] or [C, H, W], and is ", x.type());
  const Windows windows("im2col", subshape(x.shape(), -2, x.dim()), kernel_size, options);
  const PerAxis& padding = windows.padding;
  const Tensor planes =
      reshaped(constant_pad_nd(x, {padding[2], padding[2], padding[1], padding[1]}),
               joined(subshape(x.shape(), 0, -2), windows.padded[1] * windows.padded[2]));
  return shaped(gather_along(planes, planes.dim() - 1, windows.positions(planes.dim(), x.device())),
                joined(subshape(x.shape(), 0, -3), {x.size(-3) * windows.area(), windows.count()}));
}

Tensor fold(const Tensor& x, const Shape& output_size, const Dims& kernel_size,
            const FoldOptions& options) {
  if (x.dim() != 2 && x.dim() != 3)
    fail("fold: the input must be [N, C * kernel area, L], or lack N, and is ", x.type());
  if (output_size.size() != 1 && output_size.size() != 2)
    fail("fold: output_size must be one number or two, and is ", output_size);
  const Shape image = {output_size.front(), output_size.back()};
  check_sizes("fold", image);
  const Windows windows("fold", image, kernel_size, options);
  if (x.size(-2) % windows.area() != 0 || x.size(-1) != windows.count()) {
    fail("fold: the input ", x.type(), " must have a multiple of ", windows.area(),
         " rows, and a column for each of the ", windows.count(), " windows");
  }
  const Shape planes = joined(subshape(x.shape(), 0, -2), x.size(-2) / windows.area());
  const Scatter sums = {kScatterAdd, x.dim() - 1, windows.positions(x.dim(), x.device()),
                        reshaped(x, joined(planes, windows.area() * windows.count()))};
  const auto& [depth, height, width] = windows.padded;
  const Tensor whole = shaped(sums.into(zeros(joined(planes, height * width), x.options())),
                              joined(planes, {height, width}));
  const PerAxis& padding = windows.padding;
  return constant_pad_nd(whole, {-padding[2], -padding[2], -padding[1], -padding[1]});
}

}  // namespace lamina
