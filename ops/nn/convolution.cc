#include "lamina/ops/nn/convolution.h"

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/nn/primitives.h"
#include "lamina/ops/nn/support.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

// Where the windows lie, along the depth, the rows and the columns.
struct Placement {
  ConvAttributes in_plane() const {
    return {{size[1], size[2]},
            {stride[1], stride[2]},
            {padding[1], padding[2]},
            {dilation[1], dilation[2]},
            groups};
  }

  // For each window and each layer of the kernel: its position in the padded depth.
  Tensor depths(SymInt windows, SymInt layers, Device device) const {
    return along(arange(windows, device) * stride[0], 0, 2) + arange(layers, device) * dilation[0];
  }

  PerAxis stride;
  PerAxis padding;
  PerAxis dilation;
  int64_t groups;
  // Of the output.
  std::array<SymInt, kAxes> size = {};
};

// The primitives know only images. In a volume, the layers under a window count as more channels.
Tensor convolve_volumes(const Tensor& x, const Tensor& weight, const Placement& at) {
  const SymInt layers = weight.size(2);
  const SymInt depth = (at.size[0] - 1) * at.stride[0] + kernel_span(layers, at.dilation[0]);
  const Tensor padded = pad(x, {0, 0, 0, 0, at.padding[0], depth - at.padding[0] - x.size(2)});
  const Tensor table =
      reshaped(at.depths(at.size[0], layers, x.device()), {1, at.size[0], 1, layers, 1, 1});
  const Tensor images =
      reshaped(gather_along(unsqueeze(padded, 1), 3, table),
               {x.size(0) * at.size[0], x.size(1) * layers, x.size(3), x.size(4)});
  const Tensor filters =
      reshaped(weight, {weight.size(0), weight.size(1) * layers, weight.size(3), weight.size(4)});
  const Tensor y = dispatch(kConv, {images, filters}, at.in_plane());
  return clone(transpose(
      reshaped(y, {x.size(0), at.size[0], weight.size(0), at.size[1], at.size[2]}), 1, 2));
}

// The transpose of that.
Tensor spread_volumes(const Tensor& x, const Tensor& weight, const Placement& at) {
  const SymInt layers = weight.size(2);
  const SymInt outputs = weight.size(1) * at.groups;
  const Tensor images =
      reshaped(transpose(x, 1, 2), {x.size(0) * x.size(2), x.size(1), x.size(3), x.size(4)});
  const Tensor filters =
      reshaped(weight, {weight.size(0), weight.size(1) * layers, weight.size(3), weight.size(4)});
  const SymInt area = at.size[1] * at.size[2];
  const Tensor parts = reshaped(dispatch(kConvInput, {images, filters}, at.in_plane()),
                                {x.size(0), x.size(2), outputs, layers, area});
  const Scatter sums = {
      kScatterAdd, 2, along(at.depths(x.size(2), layers, x.device()), 2, 4),
      reshaped(transpose(parts, 1, 2), {x.size(0), outputs, x.size(2) * layers, area})};
  const Tensor padded =
      sums.into(zeros({x.size(0), outputs, at.size[0] + 2 * at.padding[0], area}, x.options()));
  return reshaped(clone(sliced(padded, 2, at.padding[0], at.size[0])),
                  {x.size(0), outputs, at.size[0], at.size[1], at.size[2]});
}

// The tensors of a convolution over `spatial` dims, checked. An axis that they lack has size 1.
class Convolution {
 public:
  Convolution(const char* op, int64_t spatial, const Tensor& x, const Tensor& weight,
              const Tensor& bias, int64_t groups)
      : op_(op), spatial_(spatial), x_(x), weight_(weight), bias_(bias) {
    if (x.dim() != spatial + 1 && x.dim() != spatial + 2) {
      refuse("the input must have ", spatial + 2, " dims, or ", spatial + 1, " for one example");
    }
    if (weight.dim() != spatial + 2) refuse("the weight must have ", spatial + 2, " dims");
    for (const Tensor* other : {&weight, &bias}) {
      if (!other->defined()) continue;
      check_same_dtype(op, x, *other);
      check_same_device(op, x, *other);
    }
    if (groups < 1) refuse("groups must be positive, and is ", groups);
    if (weight.size(0) % groups != 0) {
      refuse(groups, " groups do not divide the weight's first size");
    }
    if (kernel(0) == 0 || kernel(1) == 0 || kernel(2) == 0) refuse("the kernel is empty");
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... why) const {
    fail(op_, ": cannot apply the weight ", weight_.type(), " to ", x_.type(), ": ", why...);
  }

  SymInt size(int axis) const { return extent(x_, axis); }
  SymInt kernel(int axis) const { return extent(weight_, axis); }
  PerAxis option(const char* name, const Dims& given, int64_t least) const {
    return spatial_option(op_, name, given, spatial_, least);
  }

  Tensor run(const Primitive& primitive, const Placement& at, SymInt inputs, SymInt outputs) const {
    if (x_.size(-spatial_ - 1) != inputs) {
      refuse("the input must have ", inputs, " channels for groups = ", at.groups);
    }
    if (bias_.defined() && bias_.shape() != Shape{outputs}) {
      refuse("the bias must have the shape [", outputs, "], and is ", bias_.type());
    }
    const Shape batch = subshape(x_.shape(), 0, -spatial_ - 1);
    // A GPU's tensor cores take 16-bit operands as they are. The transposed convolution of a volume
    // adds up several of the primitive's results, so those must not be rounded.
    const bool stays_narrow = x_.device() != Device::cpu() && x_.is_floating_point() &&
                              element_size(x_.dtype()) == 2 &&
                              (spatial_ < 3 || &primitive == &kConv);
    const auto operand = [&](const Tensor& x) {
      return stays_narrow ? x : widened_for_convolution(op_, x);
    };
    const Tensor images = reshaped(operand(x_), with_extents({product(batch), inputs}, x_));
    const Tensor filters =
        reshaped(operand(weight_), with_extents({weight_.size(0), weight_.size(1)}, weight_));
    Tensor y = spatial_ < 3           ? dispatch(primitive, {images, filters}, at.in_plane())
               : &primitive == &kConv ? convolve_volumes(images, filters, at)
                                      : spread_volumes(images, filters, at);
    if (bias_.defined()) y = y + per_channel(bias_.to(y.dtype()), y.dim());
    return reshaped(y.to(x_.dtype()),
                    joined(joined(batch, outputs), subshape(y.shape(), -spatial_, y.dim())));
  }

 private:
  SymInt extent(const Tensor& x, int axis) const {
    return axis < kAxes - spatial_ ? SymInt(1) : x.size(axis - kAxes);
  }
  // Adds the sizes of an image or a volume. A signal is an image of one row.
  Shape with_extents(Shape shape, const Tensor& x) const {
    for (int axis = spatial_ < 3 ? 1 : 0; axis < kAxes; ++axis) shape.push_back(extent(x, axis));
    return shape;
  }

  const char* op_;
  int64_t spatial_;
  const Tensor& x_;
  const Tensor& weight_;
  const Tensor& bias_;
};

Tensor convolve(const char* op, int64_t spatial, const Tensor& x, const Tensor& weight,
                const Tensor& bias, const ConvOptions& options) {
  const Convolution conv(op, spatial, x, weight, bias, options.groups);
  Placement at = {.stride = conv.option("stride", options.stride, 1),
                  .padding = conv.option("padding", options.padding.amounts(), 0),
                  .dilation = conv.option("dilation", options.dilation, 1),
                  .groups = options.groups};
  for (const int axis : {0, 1, 2}) {
    const SymInt span = kernel_span(conv.kernel(axis), at.dilation[axis]);
    if (options.padding.is_same()) {
      if (at.stride[axis] != 1) conv.refuse(R"(the padding "same" needs a stride of 1)");
      at.padding[axis] = (span - 1) / 2;
      at.size[axis] = conv.size(axis);
      continue;
    }
    const SymInt padded = conv.size(axis) + 2 * at.padding[axis];
    if (padded < span) {
      conv.refuse("the kernel spans ", span, " elements, and the padded input only ", padded);
    }
    at.size[axis] = (padded - span) / at.stride[axis] + 1;
  }
  return conv.run(kConv, at, weight.size(1) * options.groups, weight.size(0));
}

Tensor convolve_transposed(const char* op, int64_t spatial, const Tensor& x, const Tensor& weight,
                           const Tensor& bias, const ConvTransposeOptions& options) {
  const Convolution conv(op, spatial, x, weight, bias, options.groups);
  Placement at = {.stride = conv.option("stride", options.stride, 1),
                  .padding = conv.option("padding", options.padding, 0),
                  .dilation = conv.option("dilation", options.dilation, 1),
                  .groups = options.groups};
  const PerAxis extra = conv.option("output_padding", options.output_padding, 0);
  for (const int axis : {0, 1, 2}) {
    if (extra[axis] >= at.stride[axis] && extra[axis] >= at.dilation[axis]) {
      conv.refuse("output_padding must be less than the stride or the dilation, and is ",
                  options.output_padding);
    }
    const SymInt size = (conv.size(axis) - 1) * at.stride[axis] + extra[axis] +
                        kernel_span(conv.kernel(axis), at.dilation[axis]) - 2 * at.padding[axis];
    if (size < 1) conv.refuse("the output would have a size of ", size);
    at.size[axis] = size;
  }
  return conv.run(kConvInput, at, weight.size(0), weight.size(1) * options.groups);
}

}  // namespace

ConvPadding::ConvPadding(std::string_view mode) : same_(mode == "same") {
  if (!same_ && mode != "valid") {
    fail(R"(conv: the padding must be numbers, "same" or "valid", and is ")", mode, "\"");
  }
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolve("conv1d", 1, x, weight, bias, options);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolve("conv2d", 2, x, weight, bias, options);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const ConvOptions& options) {
  return convolve("conv3d", 3, x, weight, bias, options);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve_transposed("conv_transpose1d", 1, x, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve_transposed("conv_transpose2d", 2, x, weight, bias, options);
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve_transposed("conv_transpose3d", 3, x, weight, bias, options);
}

}  // namespace lamina
