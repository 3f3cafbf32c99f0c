// Matrix products and convolutions.
#include "absl/strings/str_cat.h"
#include "lamina/backends/cuda/calls/blas.h"
#include "lamina/backends/cuda/calls/dnn.h"
#include "lamina/backends/cuda/kernels/reduce.h"
#include "lamina/backends/cuda/kernels/registry.h"
#include "lamina/backends/cuda/runtime/memory.h"
#include "lamina/backends/cuda/runtime/module.h"
#include "lamina/ops/nn/primitives.h"

namespace lamina::internal::gpu {
namespace {

// cuDNN's kernels load whole vectors.
constexpr uintptr_t kDnnAlignment = 16;
// Limits for find_weight_by_products, in elements: the weight, and the patches held at one time.
constexpr int64_t kLargestPatchedWeight = int64_t{1} << 20;
constexpr int64_t kLargestPatches = int64_t{1} << 26;
// With fewer filters in a group, the products are too thin to gain from cuBLAS.
constexpr int64_t kFewestPatchedFilters = 4;

// Launches a function of products.cuh that has a thread for each element of a product.
void launch_product(const std::string& function, const Array& out, const Array& a, const Array& b) {
  const Dims rows = a.narrowed(-1, 0, 1).broadcast(out.shape).strides;
  const Dims columns = b.narrowed(-2, 0, 1).broadcast(out.shape).strides;
  launch(function + "(arguments);", Grid::of(out.count()),
         device::ProductArguments{nest_of<3>(out.shape, {out.strides, rows, columns}), out.data,
                                  a.data, b.data, a.size(-1), a.stride(-1), b.stride(-2)});
}

void matmul(const KernelCall& call) {
  const Array out = call.output();
  if (!is_floating_point(out.dtype))
    return launch_product(absl::StrCat("multiply<", short_name(out.dtype), ">"), out, call.input(0),
                          call.input(1));
  if (element_size(out.dtype) > 1) return multiply(out, call.input(0), call.input(1));
  const Array wide = Array::make(out.shape, DType::kFloat32);
  multiply(wide, contiguous(call.input(0), wide.dtype), contiguous(call.input(1), wide.dtype));
  copy(out, wide);
}

void scale_matmul(const KernelCall& call) {
  matmul(call);
  launch_product(absl::StrCat("mend_product<", short_name(call.output().dtype()), ", f64>"),
                 call.output(), call.input(0), call.input(1));
}

Array aligned(const Array& x) {
  if (reinterpret_cast<uintptr_t>(x.data) % kDnnAlignment == 0) return contiguous(x);
  Array moved = Array::make(x.shape, x.dtype);
  copy(moved, x);
  return moved;
}

device::ConvArguments conv_arguments(const ConvShapes& s, const Array& x, const Array& w,
                                     const Array& y) {
  const auto axis = [&](size_t d) -> device::ConvArguments::Axis {
    return {s.x[2 + d], s.w[2 + d], s.y[2 + d], s.stride[d], s.padding[d], s.dilation[d]};
  };
  return {x.data, w.data, y.data, x.size(0), s.groups, s.w[1], s.w[0] / s.groups, axis(0), axis(1)};
}

void convolve_directly(const char* function, const ConvShapes& s, const Array& x, const Array& w,
                       const Array& y, int64_t count) {
  launch(absl::StrCat(function, "<", short_name(x.dtype),
                      is_floating_point(x.dtype) ? ", f64" : ", i64", ">(arguments);"),
         Grid::of(count), conv_arguments(s, x, w, y));
}

// cuDNN's deterministic algorithm is parallel only over the weight's elements, so a small weight
// leaves most of the device idle. Here each image has a product of its own. Returns false if the
// sizes do not suit, or the patches do not fit in memory.
bool find_weight_by_products(const ConvShapes& s, const Array& x, const Array& w,
                             const Array& y) try {
  const int64_t filters = s.w[0] / s.groups;
  const int64_t taps = w.count() / s.w[0];
  const int64_t positions = s.y[2] * s.y[3];
  if (!is_floating_point(w.dtype) || y.count() == 0 || w.count() > kLargestPatchedWeight ||
      filters < kFewestPatchedFilters || positions > kLargestPatches / (s.groups * taps)) {
    return false;
  }
  const int64_t at_once = kLargestPatches / std::max(s.groups * taps * positions, w.count());
  const Array total = is_narrow(w.dtype) ? Array::make(w.shape, DType::kFloat32) : w;
  const Array sums = total.reshaped({1, s.groups, filters, taps});
  for (int64_t first = 0; first < s.x[0]; first += at_once) {
    const int64_t images = std::min(at_once, s.x[0] - first);
    const Array patches = Array::make({images, s.groups, taps, positions}, w.dtype);
    launch(absl::StrCat("patches<", short_name(w.dtype), ">(arguments);"),
           Grid::of(images * s.x[1] * positions),
           conv_arguments(s, x.narrowed(0, first, images), w, patches));
    const Array shares = Array::make({images, s.groups, filters, taps}, total.dtype);
    multiply(shares, y.narrowed(0, first, images).reshaped({images, s.groups, filters, positions}),
             patches.transposed());
    if (first == 0) {
      reduce(Reduction::kSum, sums, shares, {0});
    } else {
      map("a + b", sums, {sums, reduced(Reduction::kSum, shares, {0})});
    }
  }
  if (is_narrow(w.dtype)) copy(w, total);
  return true;
} catch (const OutOfMemory&) {
  return false;
}

template <ConvOutput kOutput>
void convolve(const ConvAttributes& attributes, const Array& out, const Array& first,
              const Array& second) {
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
  if ((kOutput == ConvOutput::kW && find_weight_by_products(shapes, x, w, y)) ||
      (is_floating_point(out.dtype) && described &&
       convolve_by_dnn(*described, kOutput, x, w, y))) {
    if (kOutput != ConvOutput::kW) return;
    return launch(absl::StrCat("conv_weight<", short_name(x.dtype), ", f64, true>(arguments);"),
                  Grid::of(out.count()), conv_arguments(shapes, x, w, y));
  }
  if (is_narrow(out.dtype)) {
    // cuDNN may have an algorithm for float32 where it has none for 16 bits.
    const Array wide = Array::make(out.shape, DType::kFloat32);
    convolve<kOutput>(attributes, wide, contiguous(first, wide.dtype),
                      contiguous(second, wide.dtype));
    return copy(out, wide);
  }
  static constexpr const char* kFunctions[] = {"conv_input", "conv_weight", "conv"};
  convolve_directly(kFunctions[static_cast<size_t>(kOutput)], shapes, x, w, y, out.count());
}

template <ConvOutput kOutput>
void convolution(const KernelCall& call) {
  convolve<kOutput>(call.get<ConvAttributes>(), call.output(), aligned(call.input(0)),
                    aligned(call.input(1)));
}

LAMINA_REGISTERS_KERNELS void register_products() {
  add_kernels({{kMatmul, matmul},
               {kScaleMatmul, scale_matmul},
               {kWideMatmul, matmul},
               {kConv, convolution<ConvOutput::kY>},
               {kConvInput, convolution<ConvOutput::kX>},
               {kConvWeight, convolution<ConvOutput::kW>}});
}

}  // namespace
}  // namespace lamina::internal::gpu
