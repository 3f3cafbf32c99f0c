// Matrix products and convolutions.
#include "absl/strings/str_cat.h"
#include "lamina/backends/cuda/calls/blas.h"
#include "lamina/backends/cuda/calls/dnn.h"
#include "lamina/backends/cuda/kernels/registry.h"
#include "lamina/backends/cuda/runtime/module.h"
#include "lamina/ops/nn/primitives.h"

namespace lamina::internal::gpu {
namespace {

// cuDNN's kernels load whole vectors.
constexpr uintptr_t kDnnAlignment = 16;

void multiply_integers(const Array& out, const Array& a, const Array& b) {
  const Dims rows = a.narrowed(-1, 0, 1).broadcast(out.shape).strides;
  const Dims columns = b.narrowed(-2, 0, 1).broadcast(out.shape).strides;
  launch(absl::StrCat("multiply<", type_name(out.dtype), ">(arguments);"), Grid::of(out.count()),
         device::ProductArguments{walk_of<3>(out.shape, {out.strides, rows, columns}), out.data,
                                  a.data, b.data, a.size(-1), a.stride(-1), b.stride(-2)});
}

void matmul(const KernelCall& call) {
  const Array out = call.output();
  if (!is_floating_point(out.dtype)) return multiply_integers(out, call.input(0), call.input(1));
  if (element_size(out.dtype) > 1) return multiply(out, call.input(0), call.input(1));
  const Array wide = Array::make(out.shape, DType::kFloat32);
  multiply(wide, packed(call.input(0), wide.dtype), packed(call.input(1), wide.dtype));
  copy(out, wide);
}

Array aligned(const Array& x) {
  if (reinterpret_cast<uintptr_t>(x.data) % kDnnAlignment == 0) return packed(x);
  Array moved = Array::make(x.shape, x.dtype);
  copy(moved, x);
  return moved;
}

void convolve_directly(const char* function, const ConvShapes& s, const Array& x, const Array& w,
                       const Array& y, int64_t count) {
  const auto axis = [&](size_t d) -> device::ConvArguments::Axis {
    return {s.x[2 + d], s.w[2 + d], s.y[2 + d], s.stride[d], s.padding[d], s.dilation[d]};
  };
  launch(absl::StrCat(function, "<", type_name(x.dtype),
                      is_floating_point(x.dtype) ? ", f64" : ", i64", ">(arguments);"),
         Grid::of(count),
         device::ConvArguments{x.data, w.data, y.data, s.x[0], s.groups, s.w[1], s.w[0] / s.groups,
                               axis(0), axis(1)});
}

template <ConvOutput kOutput>
void convolution(const KernelCall& call) {
  const auto& attributes = call.get<ConvAttributes>();
  const Array out = call.output();
  const Array first = aligned(call.input(0));
  const Array second = aligned(call.input(1));
  const Array& x = kOutput == ConvOutput::kX ? out : first;
  const Array& w = kOutput == ConvOutput::kW ? out : second;
  const Array& y = kOutput == ConvOutput::kY ? out : (kOutput == ConvOutput::kX ? first : second);
  const ConvShapes shapes = {x.shape,
                             w.shape,
                             y.shape,
                             attributes.stride,
                             attributes.padding,
                             attributes.dilation,
                             attributes.groups};
  const std::optional<DnnConvolution> described = dnn_convolution(shapes);
  if (is_floating_point(out.dtype) && described && convolve_by_dnn(*described, kOutput, x, w, y))
    return;
  static constexpr const char* kFunctions[] = {"conv_input", "conv_weight", "conv"};
  convolve_directly(kFunctions[static_cast<size_t>(kOutput)], shapes, x, w, y, out.count());
}

LAMINA_REGISTERS_KERNELS void register_products() {
  add_kernels({{kMatmul, matmul},
               {kConv, convolution<ConvOutput::kY>},
               {kConvInput, convolution<ConvOutput::kX>},
               {kConvWeight, convolution<ConvOutput::kW>}});
}

}  // namespace
}  // namespace lamina::internal::gpu
