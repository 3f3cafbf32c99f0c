// The Fourier transform's kernel. It reduces every transform to what the inner loops take: many
// lines of a moderate length that has only small prime factors.
#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/arrays/copy.h"
#include "lamina/backends/cpu/fft/tables.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/backends/cpu/loops/fourier_loops.h"
#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/backends/cpu/threads/scratch.h"
#include "lamina/ops/fft/primitives.h"

namespace lamina::internal::cpu {
namespace {

// In complex points. Longer lines would not fit the second-level cache, a vector's worth at a time.
constexpr int64_t kLongestLine = 2048;
// Up to this length, empty lanes cost less than splitting a line does.
constexpr int64_t kShortLine = 128;

// Signals along the last dim. Strides count real numbers, and a complex entry is two adjacent ones.
template <class T>
struct Signals {
  int64_t length() const { return shape.back(); }
  int64_t lines() const { return product(Shape(shape)) / length(); }

  Signals first(int64_t count) const {
    Signals part = *this;
    part.shape.back() = count;
    return part;
  }
  // Entry j becomes entry j / columns of line j % columns.
  Signals in_columns(int64_t columns) const {
    Signals split = first(columns);
    split.shape.push_back(length() / columns);
    split.strides.push_back(strides.back() * columns);
    return split;
  }
  Signals transposed() const {
    Signals other = *this;
    std::swap(other.shape.end()[-1], other.shape.end()[-2]);
    std::swap(other.strides.end()[-1], other.strides.end()[-2]);
    return other;
  }

  T* data;
  Dims shape;
  Dims strides;
  bool is_real;
};

template <class T>
Signals<T> signals_of(const Dense& x, int64_t dim, bool is_real) {
  Signals<T> signals = {x.data<T>(), {}, {}, is_real};
  const auto add = [&](int64_t d) {
    signals.shape.push_back(x.size(d));
    signals.strides.push_back(x.stride(d));
  };
  for (int64_t d = 0; d < x.dim() - (is_real ? 0 : 1); ++d) {
    if (d != dim) add(d);
  }
  add(dim);
  return signals;
}

// Contiguous complex signals, as many as `model` has, which are not initialised.
template <class T>
struct Temporary : Signals<T> {
  Temporary(const Signals<T>& model, int64_t length)
      : Signals<T>(model.first(length)), memory(2 * length * model.lines()) {
    this->data = memory.data();
    this->is_real = false;
    int64_t stride = 2;
    for (size_t d = this->shape.size(); d-- > 0; stride *= this->shape[d])
      this->strides[d] = stride;
  }

  // Calls `visit` on the numbers of each line.
  template <class Visit>
  void for_each_line(Visit visit) const {
    const int64_t size = 2 * this->length();
    share(this->lines(), size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) visit(this->data + i * size);
    });
  }
  void clear() const {
    for_each_line([&](T* line) { std::fill_n(line, 2 * this->length(), T{0}); });
  }
  // Multiplies the first entries of each line by those of the table, or by their conjugates.
  void multiply(const std::vector<T>& table, bool conjugate) const {
    const T sign = conjugate ? -1 : 1;
    for_each_line([&](T* __restrict z) {
      for (size_t k = 0; k < table.size(); k += 2) {
        const T re = z[k], im = z[k + 1], sine = table[k + 1] * sign;
        z[k] = re * table[k] - im * sine;
        z[k + 1] = im * table[k] + re * sine;
      }
    });
  }
  // The same memory, as real signals of twice the length or as the real parts.
  Signals<T> reals(int64_t length, int64_t step) const {
    Signals<T> view = this->first(length);
    view.strides.back() = step;
    view.is_real = true;
    return view;
  }

  Scratch<T> memory;
};

template <class T>
void copy(const Signals<T>& out, const Signals<T>& in) {
  LoopNest nest;
  if (!in.is_real) nest.add_outer({2, {1, 1}});
  for (size_t d = in.shape.size(); d-- > 0;)
    nest.add_outer({in.shape[d], {out.strides[d], in.strides[d]}});
  copy_nest(sizeof(T), out.data, in.data, nest);
}

bool has_small_factors(int64_t n) {
  n >>= std::countr_zero<uint64_t>(n);
  for (int64_t factor = 3; factor <= kLargestRadix && n > 1; factor += 2) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

template <class T>
Table<T> roots_for(int64_t n) {
  return kept_table<T>(TableKind::kRoots, n,
                       [n] { return roots_of_unity<T>(n, n, std::identity()); });
}

// The dims of the lines, merged where their strides allow. The first is the one across the lanes.
template <class T>
absl::InlinedVector<Axis, 4> line_axes(const Signals<T>& out, const Signals<T>& in, int64_t lanes) {
  absl::InlinedVector<Axis, 4> axes = {{1, {}}};
  for (size_t d = in.shape.size() - 1; d-- > 0;) {
    Axis& last = axes.back();
    if (in.shape[d] == 1) continue;
    if (out.strides[d] == last.size * last.strides[0] &&
        in.strides[d] == last.size * last.strides[1]) {
      last.size *= in.shape[d];
    } else {
      axes.push_back({in.shape[d], {out.strides[d], in.strides[d]}});
    }
  }
  const auto merit = [&](const Axis& axis) {
    return std::pair(std::min(axis.size, lanes), -axis.strides[1]);
  };
  std::iter_swap(axes.begin(), std::ranges::max_element(axes, {}, merit));
  return axes;
}

template <class T>
class Transform {
 public:
  Transform(bool inverse, double scale) : inverse_(inverse), scale_(scale) {}

  // They may be the same memory if both are complex.
  void operator()(const Signals<T>& out, const Signals<T>& in) const {
    const bool is_real = in.is_real || out.is_real;
    const int64_t n = out.is_real ? out.length() : in.length();
    if (is_real && n % 2 != 0) return odd_real(out, in, n);
    const int64_t points = is_real ? n / 2 : n;
    const bool is_smooth = has_small_factors(points);
    const auto axes = line_axes(out, in, typed_loops().lanes);
    if (is_smooth && points <= (axes[0].size > 2 ? kLongestLine : kShortLine))
      return in_lanes(out, in, axes,
                      {points, in.is_real, out.is_real, inverse_, static_cast<T>(scale_),
                       roots_for<T>(n)->data()});
    if (is_real) return even_real(out, in, points);
    is_smooth ? in_two_steps(out, in) : by_convolution(out, in);
  }

 private:
  static const TypedFourierLoops<T>& typed_loops() {
    if constexpr (std::is_same_v<T, float>) {
      return all_loops().fourier->float32;
    } else {
      return all_loops().fourier->float64;
    }
  }

  static void in_lanes(const Signals<T>& out, const Signals<T>& in, absl::Span<const Axis> axes,
                       const FourierJob<T>& job) {
    const int64_t width = typed_loops().lanes;
    const auto run = typed_loops().transform;
    const Axis& across = axes[0];
    const int64_t blocks = (across.size + width - 1) / width;
    share(in.lines() / across.size * blocks, 4 * width * job.points,
          [&](int64_t begin, int64_t end) {
            const Scratch<T> buffer(4 * (job.points + 1) * width);
            for (int64_t block = begin; block < end; ++block) {
              const int64_t first = block % blocks * width;
              LineSet<T> to = {out.data + first * across.strides[0], across.strides[0],
                               out.strides.back()};
              LineSet<const T> from = {in.data + first * across.strides[1], across.strides[1],
                                       in.strides.back()};
              for (int64_t d = 1, rest = block / blocks; rest > 0; rest /= axes[d++].size) {
                to.data += rest % axes[d].size * axes[d].strides[0];
                from.data += rest % axes[d].size * axes[d].strides[1];
              }
              run(job, from, to, std::min(width, across.size - first), buffer.data());
            }
          });
  }

  // The signal as a matrix: its columns are transformed, and after the twiddles, its rows.
  void in_two_steps(const Signals<T>& out, const Signals<T>& in) const {
    const int64_t n = in.length();
    auto rows = static_cast<int64_t>(std::sqrt(n));
    while (n % rows != 0) --rows;
    const int64_t columns = n / rows;
    const Temporary<T> middle(in, n);
    (*this)(middle.in_columns(columns), in.in_columns(columns));
    middle.multiply(*kept_table<T>(TableKind::kTwiddles, n,
                                   [&] {
                                     return roots_of_unity<T>(n, n, [&](int64_t k) {
                                       return k / columns * (k % columns);
                                     });
                                   }),
                    inverse_);
    Transform(inverse_, 1)(out.in_columns(rows), middle.in_columns(columns).transposed());
  }

  // Bluestein's algorithm: j k = (j² + k² - (k - j)²) / 2 makes the transform a convolution.
  void by_convolution(const Signals<T>& out, const Signals<T>& in) const {
    const int64_t n = in.length();
    auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * n - 1));
    for (const int64_t shorter : {padded / 4 * 3, padded / 8 * 5}) {
      if (shorter >= 2 * n - 1) padded = shorter;
    }
    const Table<T> chirp = kept_table<T>(TableKind::kChirp, n, [n] {
      return roots_of_unity<T>(2 * n, n, [n](int64_t k) {
        return static_cast<int64_t>(__int128_t{k} * k % (__int128_t{2} * n));
      });
    });
    const Table<T> spectrum = kept_table<T>(TableKind::kChirpSpectrum, n, [&] {
      std::vector<T> pairs(2 * padded);
      for (int64_t k = 1 - n; k < n; ++k) {
        pairs[2 * ((k + padded) % padded)] = (*chirp)[2 * std::abs(k)];
        pairs[2 * ((k + padded) % padded) + 1] = -(*chirp)[2 * std::abs(k) + 1];
      }
      const Signals<T> line = {pairs.data(), {padded}, {2}, false};
      Transform(false, 1 / static_cast<double>(padded))(line, line);
      return pairs;
    });
    const Temporary<T> work(in, padded);
    work.clear();
    copy(work.first(n), in);
    work.multiply(*chirp, inverse_);
    (*this)(work, work);
    work.multiply(*spectrum, inverse_);
    Transform(!inverse_, 1)(work, work);
    work.multiply(*chirp, inverse_);
    copy(out, work.first(n));
  }

  void even_real(const Signals<T>& out, const Signals<T>& in, int64_t points) const {
    const Temporary<T> work(in, points + 1);
    const Table<T> roots = roots_for<T>(2 * points);
    const auto untangle_all = [&] {
      work.for_each_line([&](T* z) { untangle(z, points, roots->data(), out.is_real, inverse_); });
    };
    copy(in.is_real ? work.reals(2 * points, 1) : work.first(points + 1), in);
    if (out.is_real) untangle_all();
    Transform(out.is_real, scale_)(work.first(points), work.first(points));
    if (in.is_real) untangle_all();
    copy(out, out.is_real ? work.reals(2 * points, 1) : work.first(points + 1));
  }

  void odd_real(const Signals<T>& out, const Signals<T>& in, int64_t n) const {
    const Temporary<T> work(in, n);
    if (in.is_real) work.clear();
    copy(in.is_real ? work.reals(n, 2) : work.first(n / 2 + 1), in);
    if (out.is_real) {
      work.for_each_line([n](T* z) {
        z[1] = 0;
        for (int64_t k = 1; k <= n / 2; ++k) {
          z[2 * (n - k)] = z[2 * k];
          z[2 * (n - k) + 1] = -z[2 * k + 1];
        }
      });
    }
    (*this)(work, work);
    if (in.is_real) work.for_each_line([](T* z) { z[1] = 0; });
    copy(out, out.is_real ? work.reals(n, 2) : work.first(n / 2 + 1));
  }

  bool inverse_;
  double scale_;
};

template <class T>
void transform_dims(const Dense& out, const Dense& in, const FftAttributes& fft) {
  const bool from_real = fft.kind == FftAttributes::kFromReal;
  const bool to_real = fft.kind == FftAttributes::kToReal;
  const int64_t last = fft.dims.back();
  const auto others = absl::MakeConstSpan(fft.dims).first(fft.dims.size() - 1);
  auto points = static_cast<double>(fft.length);
  for (const int64_t dim : others) points *= static_cast<double>(in.size(dim));
  double scale = std::pow(points, -0.5 * static_cast<double>(fft.halves));
  const Dense* source = &in;
  const auto step = [&](const Dense& target, int64_t dim) {
    Transform<T>(fft.inverse, std::exchange(scale, 1))(
        signals_of<T>(target, dim, to_real && dim == last),
        signals_of<T>(*source, dim, from_real && dim == last));
    source = &target;
  };
  const Tensor spectrum = to_real && !others.empty() ? allocate_like(in, in.dtype()) : Tensor();
  if (!to_real) step(out, last);
  for (const int64_t dim : others) step(to_real ? *as_dense(spectrum) : out, dim);
  if (to_real) step(out, last);
}

void fft(const KernelCall& call) {
  const auto& attributes = call.get<FftAttributes>();
  const Dense& x = call.input();
  const bool has_pairs_apart =
      attributes.kind != FftAttributes::kFromReal && x.stride(x.dim() - 1) != 1;
  const Input in(x, x.dtype(), has_pairs_apart ? Input::kContiguous : Input::kAnyOrder);
  (x.dtype() == DType::kFloat64 ? transform_dims<double> : transform_dims<float>)(call.output(),
                                                                                  *in, attributes);
}

LAMINA_REGISTERS_KERNELS void register_fft() { add_kernels({{kFft, fft}}); }

}  // namespace
}  // namespace lamina::internal::cpu
