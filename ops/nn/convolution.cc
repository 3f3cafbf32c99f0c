#include "lamina/ops/nn/convolution.h"

#include "lamina/ops/elementwise.h"
#include "lamina/ops/nn/primitives.h"
#include "lamina/ops/nn/support.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

namespace {

// The tensors of a convolution over `spatial` dims, checked, and seen as the primitives see them: a
// batch of images, which for one spatial dim have one row.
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
    if (kernel(0) == 0 || kernel(1) == 0) refuse("the kernel is empty");
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... why) const {
    fail(op_, ": cannot apply the weight ", weight_.type(), " to ", x_.type(), ": ", why...);
  }

  SymInt size(int axis) const { return extent(x_, axis); }
  SymInt kernel(int axis) const { return extent(weight_, axis); }
  Pair option(const char* name, const Dims& given, int64_t least) const {
    return spatial_option(op_, name, given, spatial_, least);
  }

  Tensor run(const Primitive& primitive, const ConvAttributes& attributes, SymInt inputs,
             SymInt outputs) const {
    if (x_.size(-spatial_ - 1) != inputs) {
      refuse("the input must have ", inputs, " channels for groups = ", attributes.groups);
    }
    if (bias_.defined() && bias_.shape() != Shape{outputs}) {
      refuse("the bias must have the shape [", outputs, "], and is ", bias_.type());
    }
    const Shape batch = subshape(x_.shape(), 0, -spatial_ - 1);
    const Tensor images =
        reshaped(widened_for_convolution(op_, x_), {product(batch), inputs, size(0), size(1)});
    const Tensor filters = reshaped(widened_for_convolution(op_, weight_),
                                    {weight_.size(0), weight_.size(1), kernel(0), kernel(1)});
    Tensor y = dispatch(primitive, {images, filters}, attributes);
    if (bias_.defined()) y = y + per_channel(bias_.to(y.dtype()), 4);
    return reshaped(y.to(x_.dtype()),
                    joined(joined(batch, outputs), subshape(y.shape(), -spatial_, 4)));
  }

 private:
  SymInt extent(const Tensor& x, int axis) const {
    return axis == 0 && spatial_ == 1 ? SymInt(1) : x.size(axis - 2);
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
  ConvAttributes attributes = {.stride = conv.option("stride", options.stride, 1),
                               .padding = conv.option("padding", options.padding.amounts(), 0),
                               .dilation = conv.option("dilation", options.dilation, 1),
                               .groups = options.groups};
  for (const int axis : {0, 1}) {
    const SymInt span = kernel_span(conv.kernel(axis), attributes.dilation[axis]);
    if (options.padding.is_same()) {
      if (attributes.stride[axis] != 1) conv.refuse(R"(the padding "same" needs a stride of 1)");
      attributes.padding[axis] = (span - 1) / 2;
      attributes.size[axis] = conv.size(axis);
      continue;
    }
    const SymInt padded = conv.size(axis) + 2 * attributes.padding[axis];
    if (padded < span) {
      conv.refuse("the kernel spans ", span, " elements, and the padded input only ", padded);
    }
    attributes.size[axis] = (padded - span) / attributes.stride[axis] + 1;
  }
  return conv.run(kConv, attributes, weight.size(1) * options.groups, weight.size(0));
}

Tensor convolve_transposed(const char* op, int64_t spatial, const Tensor& x, const Tensor& weight,
                           const Tensor& bias, const ConvTransposeOptions& options) {
  const Convolution conv(op, spatial, x, weight, bias, options.groups);
  ConvAttributes attributes = {.stride = conv.option("stride", options.stride, 1),
                               .padding = conv.option("padding", options.padding, 0),
                               .dilation = conv.option("dilation", options.dilation, 1),
                               .groups = options.groups};
  const Pair extra = conv.option("output_padding", options.output_padding, 0);
  for (const int axis : {0, 1}) {
    if (extra[axis] >= attributes.stride[axis] && extra[axis] >= attributes.dilation[axis]) {
      conv.refuse("output_padding must be less than the stride or the dilation, and is ",
                  options.output_padding);
    }
    const SymInt size = (conv.size(axis) - 1) * attributes.stride[axis] + extra[axis] +
                        kernel_span(conv.kernel(axis), attributes.dilation[axis]) -
                        2 * attributes.padding[axis];
    if (size < 1) conv.refuse("the output would have a size of ", size);
    attributes.size[axis] = size;
  }
  return conv.run(kConvInput, attributes, weight.size(0), weight.size(1) * options.groups);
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

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve_transposed("conv_transpose1d", 1, x, weight, bias, options);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const ConvTransposeOptions& options) {
  return convolve_transposed("conv_transpose2d", 2, x, weight, bias, options);
}

}  // namespace lamina
