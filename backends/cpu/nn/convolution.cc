// Convolutions as products with the patch (im2col) matrix of each image and group. Where the
// kernel's rows overlap, that matrix is never built in full: it is "listed", and the product finds
// its rows by their offsets. Most 3 x 3 kernels in float32 use simd/winograd.h instead.
#include <atomic>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/arrays/copy.h"
#include "lamina/backends/cpu/arrays/zero_products.h"
#include "lamina/backends/cpu/loops/gemm.h"
#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/backends/cpu/nn/patches.h"
#include "lamina/backends/cpu/threads/grain.h"
#include "lamina/backends/cpu/threads/scratch.h"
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

struct Geometry {
  Geometry(const Dense& x, const Dense& w, const Dense& y, const ConvAttributes& attributes)
      : examples(x.size(0)),
        groups(attributes.groups),
        inputs(w.size(1)),
        outputs(w.size(0) / groups) {
    for (const int d : {0, 1}) {
      (d == 0 ? rows : columns) =
          Sweep{x.size(d + 2),        y.size(d + 2),         w.size(d + 2),
                attributes.stride[d], attributes.padding[d], attributes.dilation[d]};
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

// Loops over the images, groups and bands. No tensor may be empty.
template <class T>
class Convolver {
 public:
  // A listed matrix is multiplied by tiles, so `may_list` is for products wide enough for tiles.
  Convolver(const Geometry& geometry, bool may_list)
      : g_(geometry),
        depth_(g_.inputs * g_.taps()),
        overlap_(choose_overlap(may_list)),
        band_rows_(band_rows(overlap_)),
        bands_((g_.rows.outputs - 1) / band_rows_ + 1),
        row_stride_(odd_lines(SymInt(band_rows_ + overlap_.extra) * g_.columns.outputs)),
        patches_(overlap_.merged(g_.rows), g_.columns, g_.inputs, row_stride_),
        matrix_size_(SymInt(patches_.depth()) * row_stride_ * sizeof(T) / sizeof(T) + kPadding),
        step_cost_(product_cost(g_.outputs, band_rows_ * g_.columns.outputs, depth_)),
        places_(overlap_.extra > 0 ? depth_ : 0) {
    if (overlap_.extra == 0) return;
    int64_t* place = places_.data();
    for (int64_t c = 0; c < g_.inputs; ++c) {
      for (int64_t p = 0; p < g_.rows.taps; ++p) {
        const int64_t first = (c * overlap_.period + p % overlap_.period) * g_.columns.taps;
        const int64_t skipped = p / overlap_.period * overlap_.shift * g_.columns.outputs;
        for (int64_t q = 0; q < g_.columns.taps; ++q)
          *place++ = (first + q) * row_stride_ + skipped;
      }
    }
  }

  void output(const T* x, const T* w, T* y) const {
    const int64_t parts = channel_parts();
    const auto task = [&](int64_t index, T* matrix) {
      const Step step = step_at(index / bands_ / parts, index % bands_);
      const int64_t part = index / bands_ % parts;
      const int64_t first = g_.outputs * part / parts;
      multiply({g_.outputs * (part + 1) / parts - first,
                step.width,
                depth_,
                {w + step.w + first * depth_, depth_, 1},
                patches_of(x + step.x, step.band, matrix),
                y + step.y + first * g_.output_plane(),
                g_.output_plane(),
                false},
               {.b = places_.data()});
    };
    const int64_t count = g_.examples * g_.groups * parts * bands_;
    parts > 1 ? parallel_for(count, 1, with_matrix(task)) : share_tasks(count, 1, task);
  }

  // The matrix must not be listed.
  void input(const T* y, const T* w, T* x) const {
    share_tasks(g_.examples * g_.groups, bands_, [&](int64_t image, T* matrix) {
      std::fill_n(x + step_at(image, 0).x, g_.inputs * g_.input_plane(), T(0));
      for (int64_t band = 0; band < bands_; ++band) {
        const Step step = step_at(image, band);
        gemm(depth_, step.width, g_.outputs, MatrixRef<T>{w + step.w, 1, depth_},
             {y + step.y, g_.output_plane(), 1}, matrix, row_stride_);
        patches_.accumulate(x + step.x, step.band, matrix);
      }
    });
  }

  // Each group's weights are summed as their transpose, for which only `y` is rearranged. The steps
  // are split into slices with partial sums, by the sizes alone and never by the thread count.
  void weight(const T* x, const T* y, T* w) const {
    const int64_t size = depth_ * g_.outputs;
    const int64_t steps = g_.examples * bands_;
    const int64_t most = std::min({steps, kMostSlices / g_.groups, kMostSums / size / g_.groups});
    const auto slices = static_cast<int64_t>(
        most > 1 && is_large(steps, step_cost_) ? std::bit_floor<uint64_t>(most) : 1);
    const Scratch<T> sums(g_.groups * slices * size);
    share_tasks(g_.groups * slices, steps / slices, [&](int64_t task, T* matrix) {
      const int64_t first = task % slices * steps / slices;
      for (int64_t i = first; i < (task % slices + 1) * steps / slices; ++i) {
        const Step step = step_at(i / bands_ * g_.groups + task / slices, i % bands_);
        multiply({depth_,
                  g_.outputs,
                  step.width,
                  patches_of(x + step.x, step.band, matrix),
                  {y + step.y, 1, g_.output_plane()},
                  sums.data() + task * size,
                  g_.outputs,
                  i > first},
                 {.a = places_.data()});
      }
    });
    for (int64_t group = 0; group < g_.groups; ++group) {
      T* total = sums.data() + group * slices * size;
      share(size, slices, [&](int64_t begin, int64_t end) {
        for (int64_t s = 1; s < slices; ++s) {
          for (int64_t i = begin; i < end; ++i) total[i] += total[s * size + i];
        }
      });
      LoopNest nest;
      nest.add_outer({depth_, {1, g_.outputs}});
      nest.add_outer({g_.outputs, {depth_, 1}});
      copy_nest(sizeof(T), w + group * size, total, nest);
    }
  }

 private:
  static constexpr int64_t kPadding = kListedPadding / sizeof(T);
  static constexpr int64_t kFewestChannels = 24;
  static constexpr int64_t kMostSlices = 16;
  static constexpr int64_t kMostSums = int64_t{1} << 20;

  // One product, with the offsets of its group's part of each tensor.
  struct Step {
    Band band;
    int64_t width;
    int64_t x;
    int64_t w;
    int64_t y;
  };

  // Rows that are an odd number of cache lines apart use all the sets of a cache.
  static int64_t odd_lines(int64_t count) {
    constexpr int64_t kLine = 64 / sizeof(T);
    return count < kLine ? count : (((count - 1) / kLine + 1) | 1) * kLine;
  }

  // A band fits the second-level cache, unless it would be too narrow for a product to be fast.
  int64_t band_rows(const Overlap& overlap) const {
    constexpr int64_t kBandElements = int64_t{224} * 1024 / sizeof(T);
    const int64_t line = g_.columns.outputs;
    const int64_t fitting = kBandElements / (g_.inputs * overlap.period * g_.columns.taps) / line;
    const int64_t most = std::max(fitting - overlap.extra, 191 / line + 1);
    return (g_.rows.outputs - 1) / ((g_.rows.outputs - 1) / most + 1) + 1;
  }

  Overlap choose_overlap(bool may_list) const {
    const Overlap overlap(g_.rows);
    const int64_t rows = band_rows(overlap);
    const bool saves = overlap.period * (rows + overlap.extra) < g_.rows.taps * rows;
    return std::is_floating_point_v<T> && may_list && saves ? overlap : Overlap(g_.rows.taps);
  }

  Step step_at(int64_t image, int64_t index) const {
    const Band band = {index * band_rows_, std::min((index + 1) * band_rows_, g_.rows.outputs)};
    return {band, patches_.width(band), image * g_.inputs * g_.input_plane(),
            image % g_.groups * g_.outputs * depth_,
            image * g_.outputs * g_.output_plane() + band.top * g_.columns.outputs};
  }

  // Into how many runs the threads split an image's output channels. Each extracts the patches for
  // itself, which costs less than fetching them from another core's cache, and writes the channels
  // that the same thread reads in an element-wise op. Only a listed product's bits allow the split.
  int64_t channel_parts() const {
    const int64_t images = g_.examples * g_.groups;
    if (overlap_.extra == 0 || !is_large(1, step_cost_)) return 1;
    if (images > 1 && shares_whole(images * bands_, step_cost_)) return 1;
    return std::clamp<int64_t>(g_.outputs / kFewestChannels, 1, thread_count());
  }

  // A loop over a range of indices that calls `task(index, scratch for a matrix)`.
  template <class Task>
  auto with_matrix(const Task& task) const {
    return [this, &task](int64_t begin, int64_t end) {
      const Scratch<T> matrix(matrix_size_);
      // Lanes beyond a row are dropped, but a subnormal left in them would be slow.
      const int64_t used = (band_rows_ + overlap_.extra) * g_.columns.outputs;
      for (int64_t row = 0; overlap_.extra > 0 && row < patches_.depth(); ++row) {
        std::fill_n(matrix.data() + row * row_stride_ + used, kPadding, T(0));
      }
      for (int64_t index = begin; index < end; ++index) task(index, matrix.data());
    };
  }

  // With too few tasks to share, each product is parallel.
  template <class Task>
  void share_tasks(int64_t count, int64_t steps_each, const Task& task) const {
    const auto run = with_matrix(task);
    const int64_t cost = steps_each * step_cost_;
    shares_whole(count, cost) || !is_large(1, step_cost_) ? share(count, cost, run) : run(0, count);
  }

  MatrixRef<T> patches_of(const T* image, Band band, T* matrix) const {
    if (g_.rows.is_identity() && g_.columns.is_identity()) {
      return {image + band.top * g_.columns.inputs, g_.input_plane(), 1};
    }
    patches_.extract(image, {band.top, band.bottom + overlap_.extra}, matrix);
    return {matrix, overlap_.extra > 0 ? 0 : row_stride_, 1};
  }

  void multiply(const Product<T>& p, const RowLists& lists) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (overlap_.extra > 0) return loops<T>().multiply_listed(p, lists);
    }
    gemm(p.m, p.n, p.k, p.a, p.b, p.c, p.c_stride, p.accumulate);
  }

  const Geometry g_;
  const int64_t depth_;
  const Overlap overlap_;
  const int64_t band_rows_;
  const int64_t bands_;
  const int64_t row_stride_;
  const Patches<T> patches_;
  const int64_t matrix_size_;
  const int64_t step_cost_;
  const Scratch<int64_t> places_;  // The row offsets of a listed matrix.
};

// Winograd's form has to repay its transforms: of the images over the channels, and of the kernels
// over the squares of four outputs.
bool winograd_pays(const Geometry& g) {
  const auto fits = [](const Sweep& s) {
    return s.taps == 3 && s.stride == 1 && s.dilation == 1 && s.outputs >= 2;
  };
  const int64_t squares = g.examples * ((g.rows.outputs + 1) / 2) * ((g.columns.outputs + 1) / 2);
  return fits(g.rows) && fits(g.columns) && g.inputs >= 16 && g.outputs >= 16 && squares >= 12;
}

// Returns false if an output is not finite, and the direct method has to run after all.
bool convolve_by_winograd(const Geometry& g, const float* x, const float* w, float* y) {
  const int64_t x_size = g.inputs * g.input_plane();
  const int64_t y_size = g.outputs * g.output_plane();
  std::atomic<bool> finite = true;
  const auto run = [&](int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; ++group) {
      if (!all_loops().convolve_3x3(
              {g.examples, g.inputs, g.outputs, x + group * x_size, g.groups * x_size,
               g.rows.inputs, g.columns.inputs, g.rows.padding, g.columns.padding,
               w + group * g.outputs * g.inputs * g.taps(), y + group * y_size, g.groups * y_size,
               g.rows.outputs, g.columns.outputs})) {
        finite = false;
      }
    }
  };
  const int64_t cost = product_cost(g.outputs, g.examples * g.output_plane(), 4 * g.inputs);
  shares_whole(g.groups, cost) ? share(g.groups, cost, run) : run(0, g.groups);
  return finite;
}

template <class T>
void convolve_forward(const Geometry& g, const T* x, const T* w, T* y) {
  if constexpr (std::is_same_v<T, float>) {
    if (winograd_pays(g) && convolve_by_winograd(g, x, w, y)) return;
  }
  Convolver<T>(g, g.output_plane() >= 8).output(x, w, y);
}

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
  const Scratch<T> kernel(geometry.groups * geometry.outputs * geometry.inputs * taps);
  const int64_t inputs = geometry.inputs;
  const int64_t outputs = geometry.outputs;
  share(geometry.groups * inputs, 2 * outputs * taps, [&](int64_t begin, int64_t end) {
    constexpr int64_t kTogether = 16;  // Channels whose filters are neighbours in `w`.
    for (int64_t first = begin, last = 0; first < end; first = last) {
      const int64_t group = first / inputs;
      last = std::min({first + kTogether, (group + 1) * inputs, end});
      for (int64_t o = 0; o < outputs; ++o) {
        const T* filter = w + ((group * outputs + o) * inputs + first % inputs) * taps;
        for (int64_t c = first; c < last; ++c, filter += taps) {
          std::reverse_copy(filter, filter + taps, kernel.data() + (c * outputs + o) * taps);
        }
      }
    }
  });
  convolve_forward(reversed, y, kernel.data(), x);
}

template <class T>
void convolve(const KernelCall& call, const Dense& result) {
  const Dense& first = call.input(0);
  const Dense& second = call.input(1);
  T* out = result.data<T>();
  if (first.numel == 0 || second.numel == 0) {
    std::fill_n(out, result.numel, T(0));
    return;
  }
  const Input a(first, result.dtype(), Input::kContiguous);
  const Input b(second, result.dtype(), Input::kContiguous);
  const auto& attributes = call.get<ConvAttributes>();
  if (&call.primitive() == &kConv) {
    convolve_forward({first, second, result, attributes}, a->data<T>(), b->data<T>(), out);
  } else if (&call.primitive() == &kConvWeight) {
    const Geometry g(first, result, second, attributes);
    const auto product = [&](const Dense& w, const Dense& x, const Dense& y) {
      Convolver<T>(g, g.outputs > 4).weight(x.data<T>(), y.data<T>(), w.data<T>());
    };
    std::is_integral_v<T> ? product(result, *a, *b)
                          : multiply_with_zeros_winning(product, result, *a, *b);
  } else if (const Geometry g(result, second, first, attributes); reversal_pays(g)) {
    input_by_reversal(g, a->data<T>(), b->data<T>(), out);
  } else {
    Convolver<T>(g, false).input(a->data<T>(), b->data<T>(), out);
  }
}

void convolution_kernel(const KernelCall& call) {
  const DType dtype = compute_dtype(call.output().dtype());
  compute_in(dtype, call.output(), [&](const Dense& result) {
    if (dtype == DType::kFloat32) return convolve<float>(call, result);
    if (dtype == DType::kFloat64) return convolve<double>(call, result);
    convolve<uint64_t>(call, result);
  });
}

LAMINA_REGISTERS_KERNELS void register_convolutions() {
  for (const Primitive* primitive : {&kConv, &kConvInput, &kConvWeight}) {
    register_kernel(DeviceType::kCpu, *primitive, convolution_kernel);
  }
}

}  // namespace
}  // namespace lamina::internal::cpu
