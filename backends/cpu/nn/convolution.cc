// Convolutions as products with the patch matrix of each image and group.
#include "lamina/backends/cpu/convert.h"
#include "lamina/backends/cpu/gemm.h"
#include "lamina/backends/cpu/nn/patches.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/nn/primitives.h"

namespace lamina::internal::cpu {
namespace {

// Integers are computed as unsigned, which wraps.
void gemm(int64_t m, int64_t n, int64_t k, MatrixRef<uint64_t> a, MatrixRef<uint64_t> b,
          uint64_t* c, int64_t c_stride, bool accumulate = false) {
  for (int64_t i = 0; i < m; ++i, c += c_stride) {
    if (!accumulate) std::fill_n(c, n, 0);
    for (int64_t l = 0; l < k; ++l) {
      const uint64_t factor = a.data[i * a.row_stride + l * a.column_stride];
      for (int64_t j = 0; j < n; ++j) {
        c[j] += factor * b.data[l * b.row_stride + j * b.column_stride];
      }
    }
  }
}
using cpu::gemm;

template <class T>
class Buffer {
 public:
  explicit Buffer(SymInt count)
      : owner_(Dense::allocate({{count * sizeof(T)}, DType::kUInt8, Device::cpu()})) {}
  T* data() const { return as_dense(owner_)->template data<T>(); }

 private:
  Tensor owner_;
};

struct Geometry {
  Geometry(const Dense& x, const Dense& w, const Dense& y, const ConvAttributes& attributes)
      : examples(x.size(0)),
        groups(attributes.groups),
        inputs(w.size(1)),
        outputs(w.size(0) / groups) {
    for (const int d : {0, 1}) {
      (d == 0 ? rows : columns) = {x.size(d + 2),         y.size(d + 2),
                                   w.size(d + 2),         attributes.stride[d],
                                   attributes.padding[d], attributes.dilation[d]};
    }
  }

  int64_t input_plane() const { return rows.inputs * columns.inputs; }
  int64_t output_plane() const { return rows.outputs * columns.outputs; }
  int64_t taps() const { return rows.taps * columns.taps; }

  int64_t examples;
  int64_t groups;
  // Channels of one group.
  int64_t inputs;
  int64_t outputs;
  Sweep rows;
  Sweep columns;
};

// Walks over the images, groups and bands. No tensor is empty.
template <class T>
class Convolver {
 public:
  explicit Convolver(const Geometry& geometry)
      : g_(geometry),
        patches_(g_.rows, g_.columns, g_.inputs),
        depth_(patches_.depth()),
        band_rows_(std::clamp<int64_t>(band_columns() / g_.columns.outputs, 1, g_.rows.outputs)),
        matrix_(SymInt(depth_) * patches_.width({0, band_rows_})) {}

  void output(const T* x, const T* w, T* y) const {
    for_each_band([&](const Step& step) {
      gemm(g_.outputs, step.width, depth_, {w + step.w, depth_, 1},
           patches_of(x + step.x, step.band), y + step.y, g_.output_plane());
    });
  }

  // Adds to `x`.
  void input(const T* y, const T* w, T* x) const {
    for_each_band([&](const Step& step) {
      gemm(depth_, step.width, g_.outputs, MatrixRef<T>{w + step.w, 1, depth_},
           {y + step.y, g_.output_plane(), 1}, matrix_.data(), step.width);
      patches_.accumulate(x + step.x, step.band, matrix_.data());
    });
  }

  // Each group's weights are summed as their transpose, for which gemm rearranges only `y`.
  void weight(const T* x, const T* y, T* w) const {
    const int64_t count = g_.groups * g_.outputs * depth_;
    const Buffer<T> sums(count);
    std::fill_n(sums.data(), count, T(0));
    for_each_band([&](const Step& step) {
      gemm(depth_, g_.outputs, step.width, patches_of(x + step.x, step.band),
           {y + step.y, 1, g_.output_plane()}, sums.data() + step.w, g_.outputs, true);
    });
    for (int64_t group = 0; group < g_.groups; ++group) {
      const T* transposed = sums.data() + group * g_.outputs * depth_;
      for (int64_t o = 0; o < g_.outputs; ++o) {
        for (int64_t k = 0; k < depth_; ++k) *w++ = transposed[k * g_.outputs + o];
      }
    }
  }

 private:
  // One product, with the offsets of its group's part of each tensor.
  struct Step {
    Band band;
    int64_t width;
    int64_t x;
    int64_t w;
    int64_t y;
  };

  // A band fits the second-level cache, unless it would be too narrow for gemm to be fast.
  int64_t band_columns() const {
    constexpr int64_t kBandElements = int64_t{160} * 1024 / sizeof(T);
    return std::max<int64_t>(kBandElements / depth_ / 64 * 64, 128);
  }

  template <class Body>
  void for_each_band(Body body) const {
    for (int64_t image = 0; image < g_.examples * g_.groups; ++image) {
      for (int64_t top = 0; top < g_.rows.outputs; top += band_rows_) {
        const Band band = {top, std::min(top + band_rows_, g_.rows.outputs)};
        body(Step{band, patches_.width(band), image * g_.inputs * g_.input_plane(),
                  image % g_.groups * g_.outputs * depth_,
                  image * g_.outputs * g_.output_plane() + top * g_.columns.outputs});
      }
    }
  }

  MatrixRef<T> patches_of(const T* image, Band band) const {
    if (g_.rows.is_identity() && g_.columns.is_identity()) {
      return {image + band.top * g_.columns.inputs, g_.input_plane(), 1};
    }
    patches_.extract(image, band, matrix_.data());
    return {matrix_.data(), patches_.width(band), 1};
  }

  const Geometry g_;
  const Patches<T> patches_;
  const int64_t depth_;
  const int64_t band_rows_;
  const Buffer<T> matrix_;
};

// Copying patches is much faster than adding them up, unless there are far more of them.
bool reversal_pays(const Geometry& g) {
  return g.rows.stride == 1 && g.columns.stride == 1 && g.outputs <= 8 * g.inputs &&
         g.input_plane() <= 2 * g.output_plane();
}

// With strides of 1, x is itself a convolution of y: by the reversed kernel, with inputs and
// outputs exchanged.
template <class T>
void input_by_reversal(const Geometry& geometry, const T* y, const T* w, T* x) {
  Geometry reversed = geometry;
  std::swap(reversed.inputs, reversed.outputs);
  for (Sweep* axis : {&reversed.rows, &reversed.columns}) {
    std::swap(axis->inputs, axis->outputs);
    axis->padding = (axis->taps - 1) * axis->dilation - axis->padding;
  }
  const int64_t taps = geometry.taps();
  const Buffer<T> kernel(geometry.groups * geometry.outputs * geometry.inputs * taps);
  for (int64_t group = 0; group < geometry.groups; ++group) {
    for (int64_t o = 0; o < geometry.outputs; ++o) {
      for (int64_t c = 0; c < geometry.inputs; ++c, w += taps) {
        const int64_t filter = (group * geometry.inputs + c) * geometry.outputs + o;
        std::reverse_copy(w, w + taps, kernel.data() + filter * taps);
      }
    }
  }
  Convolver<T>(reversed).output(y, kernel.data(), x);
}

template <class T>
void convolve(const KernelCall& call) {
  const Dense& first = call.input(0);
  const Dense& second = call.input(1);
  const Dense& result = call.output();
  T* out = result.data<T>();
  if (first.numel == 0 || second.numel == 0) {
    std::fill_n(out, result.numel, T(0));
    return;
  }
  const Input a(first, first.dtype(), Input::kContiguous);
  const Input b(second, second.dtype(), Input::kContiguous);
  const auto& attributes = call.get<ConvAttributes>();
  if (&call.primitive() == &kConv) {
    Convolver<T>({first, second, result, attributes}).output(a->data<T>(), b->data<T>(), out);
  } else if (&call.primitive() == &kConvWeight) {
    Convolver<T>({first, result, second, attributes}).weight(a->data<T>(), b->data<T>(), out);
  } else if (const Geometry g(result, second, first, attributes); reversal_pays(g)) {
    input_by_reversal(g, a->data<T>(), b->data<T>(), out);
  } else {
    std::fill_n(out, result.numel, T(0));
    Convolver<T>(g).input(a->data<T>(), b->data<T>(), out);
  }
}

void convolution_kernel(const KernelCall& call) {
  const DType dtype = call.output().dtype();
  if (dtype == DType::kFloat32) return convolve<float>(call);
  if (dtype == DType::kFloat64) return convolve<double>(call);
  convolve<uint64_t>(call);
}

LAMINA_REGISTERS_KERNELS void register_convolutions() {
  for (const Primitive* primitive : {&kConv, &kConvInput, &kConvWeight}) {
    register_kernel(DeviceType::kCpu, *primitive, convolution_kernel);
  }
}

}  // namespace
}  // namespace lamina::internal::cpu
