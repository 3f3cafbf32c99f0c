// The kernels that rest on reflections and rotations: eigenvalues, QR and singular values.
#include <bit>
#include <cmath>

#include "lamina/backends/cpu/linalg/batch.h"
#include "lamina/backends/cpu/linalg/qr_iteration.h"
#include "lamina/backends/cpu/linalg/reflections.h"
#include "lamina/backends/cpu/loops/instruction_set.h"

namespace lamina::internal::cpu {
namespace {

MatrixRef<double> ref_of(const Columns& a) { return {a.data, 1, a.stride}; }

// Shares the batch among the threads, where a matrix takes `passes` times the work of a product.
void share_batch(const MatrixBatch& batch, double passes,
                 absl::FunctionRef<void(int64_t, int64_t)> body) {
  const auto area = static_cast<double>(batch.rows() * batch.columns());
  const auto side = static_cast<double>(std::min(batch.rows(), batch.columns()));
  MatrixBatch::share(batch.size(), passes * area * (side / 4 + 16), body);
}

bool is_tiny(const MatrixBatch& batch) {
  return std::min(batch.rows(), batch.columns()) > 0 &&
         std::max(batch.rows(), batch.columns()) <= kTinySide;
}

// Runs `loop` on interleaved groups of the batch.
void factorise_tiny(const KernelCall& call, const MatrixBatch& batch, OrthogonalLoops::Tiny loop) {
  const int64_t count = batch.size() == 1 ? 1 : kPadding;
  const int64_t area = batch.rows() * batch.columns();
  const auto flops = static_cast<double>(64 * area * std::min(batch.rows(), batch.columns()));
  MatrixBatch::share((batch.size() + count - 1) / count, flops, [&](int64_t begin, int64_t end) {
    const int output_count = call.primitive().output_count;
    const int64_t room = kTinySide * kTinySide * count;
    const Scratch<double> memory((1 + output_count) * room);
    const Interleaved a = {memory.data(), batch.rows(), batch.columns(), count};
    Interleaved outputs[3];
    for (int k = 0; k < output_count; ++k) {
      const Dense& y = call.output(k);
      outputs[k] = {a.data + (1 + k) * room, y.dim() < call.input().dim() ? 1 : y.size(y.dim() - 2),
                    y.size(y.dim() - 1), count};
    }
    for (int64_t first = begin * count; first < end * count; first += count) {
      batch.load_group(first, 0, a);
      loop(a, outputs);
      for (int k = 0; k < output_count; ++k) batch.store_group(first, k, outputs[k]);
    }
  });
}

// Divides `count` elements by a power of two near the largest, which it returns. That is exact, and
// keeps sums of squares in range. If an element is not finite, it returns infinity.
double normalise(double* x, int64_t count) {
  constexpr uint64_t kExponent = uint64_t{0x7ff} << 52;
  uint64_t largest = std::bit_cast<uint64_t>(0x1p-1000);
  for (int64_t i = 0; i < count; ++i)
    largest = std::max(largest, std::bit_cast<uint64_t>(x[i]) & kExponent);
  if (largest == kExponent) return std::bit_cast<double>(largest);
  const double unit = std::min(std::bit_cast<double>(largest), 0x1p1000);
  const double inverse = 1 / unit;
  for (int64_t i = 0; i < count; ++i) x[i] *= inverse;
  return unit;
}

void scale_column(const Columns& a, int64_t c, double factor) {
  double* const x = a.column(c);
  for (int64_t r = 0; r < a.rows; ++r) x[r] *= factor;
}

// The sign of a column's largest component. Rounding does not decide between equal ones.
double leading_sign(const Columns& a, int64_t c) {
  double leader = 0;
  for (int64_t r = 0; r < a.rows; ++r)
    leader = std::abs(a(r, c)) > std::abs(leader) * (1 + 1e-9) ? a(r, c) : leader;
  return std::copysign(1.0, leader);
}

// Sorts `values`, and the columns of two matrices with them. Either matrix may have no columns.
template <class Order>
void sort_with(double* values, int64_t n, Order order, const Columns& a, const Columns& b = {}) {
  for (int64_t i = 0; i < n; ++i) {
    const int64_t next = std::min_element(values + i, values + n, order) - values;
    if (next == i) continue;
    std::swap(values[i], values[next]);
    for (const Columns* x : {&a, &b}) {
      if (x->count > 0) std::swap_ranges(x->column(i), x->column(i) + x->rows, x->column(next));
    }
  }
}

void eigh_kernel(const KernelCall& call) {
  const bool with_vectors = call.get<FactorAttributes>().factors != Factors::kNone;
  const MatrixBatch batch(call);
  const int64_t n = batch.rows();
  if (n == 0) return;
  if (is_tiny(batch)) return factorise_tiny(call, batch, all_loops().orthogonal->tiny_eigh);
  share_batch(batch, 4, [&](int64_t begin, int64_t end) {
    const OwnedColumns a(n, n);
    const OwnedColumns bands(n, 2);
    const OwnedReflections reflections(n, n - 1, 1);
    const Columns vectors = {a.data, n, with_vectors ? n : 0, a.stride};
    double* const values = bands.column(0);
    for (int64_t i = begin; i < end; ++i) {
      batch.load_columns(i, 0, a.data, a.stride);
      // The loops read the upper triangle only near the diagonal.
      for (int64_t c = 0; c < n; ++c) {
        const int64_t square = c / kPadding * kPadding;
        std::fill_n(a.column(c), square, 0.0);
        for (int64_t r = square; r < c; ++r) a(r, c) = a(c, r);
      }
      const double unit = normalise(a.data, a.stride * n);
      if (std::isinf(unit)) {
        batch.fill_with_nan(i, 2);
        continue;
      }
      all_loops().orthogonal->tridiagonalise(a, reflections, values, bands.column(1));
      if (with_vectors) form_q(reflections, vectors);
      if (!diagonalise_symmetric(n, values, bands.column(1), vectors))
        fail("eigh: no convergence for ", batch.name(i));
      sort_with(values, n, std::less(), vectors);
      scale_column(bands, 0, unit);
      for (int64_t c = 0; c < vectors.count; ++c) scale_column(a, c, leading_sign(a, c));
      batch.store(i, 0, {values, 0, 1});
      batch.store(i, 1, ref_of(vectors));
    }
  });
}

void qr_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  if (is_tiny(batch)) return factorise_tiny(call, batch, all_loops().orthogonal->tiny_qr);
  const int64_t m = batch.rows();
  const int64_t n = batch.columns();
  share_batch(batch, 1, [&](int64_t begin, int64_t end) {
    const OwnedColumns a(m, n);
    const OwnedColumns q(m, call.output().size(call.output().dim() - 1));
    const OwnedReflections reflections(m, std::min(m, n), 0);
    const Scratch<double> units(n);
    for (int64_t i = begin; i < end; ++i) {
      batch.load_columns(i, 0, a.data, a.stride);
      bool finite = true;
      for (int64_t c = 0; c < n; ++c)
        finite &= !std::isinf(units.data()[c] = normalise(a.column(c), m));
      if (!finite) {
        batch.fill_with_nan(i, 2);
        continue;
      }
      triangularise(a, reflections);
      form_q(reflections, q);
      for (int64_t c = 0; c < n; ++c) {
        for (int64_t r = 0; r < q.count; ++r) a(r, c) = r <= c ? a(r, c) * units.data()[c] : 0;
      }
      batch.store(i, 0, ref_of(q));
      batch.store(i, 1, ref_of(a));
    }
  });
}

// a = u diag(s) vᵀ, by Golub and Kahan's method. A wide matrix is transposed first.
class Svd {
 public:
  Svd(const MatrixBatch& batch, Factors factors)
      : batch_(batch),
        wide_(batch.rows() < batch.columns()),
        m_(std::max(batch.rows(), batch.columns())),
        n_(std::min(batch.rows(), batch.columns())),
        a_(m_, factors == Factors::kComplete ? m_ : n_),
        short_side_(n_, factors == Factors::kNone ? 0 : n_),
        long_side_{a_.data, m_, factors == Factors::kNone ? 0 : a_.count, a_.stride},
        bands_(n_, 2),
        left_(m_, n_, 0),
        right_(n_, std::max<int64_t>(n_ - 1, 0), 1) {}

  // Returns false if matrix `i` is not finite.
  bool compute(int64_t i) {
    wide_ ? batch_.load_rows(i, 0, a_.data, a_.stride)
          : batch_.load_columns(i, 0, a_.data, a_.stride);
    const double unit = normalise(a_.data, a_.stride * n_);
    if (std::isinf(unit)) return false;
    all_loops().orthogonal->bidiagonalise({a_.data, m_, n_, a_.stride}, left_, right_, s(),
                                          bands_.column(1));
    if (long_side_.count > 0) form_q(left_, long_side_);
    if (short_side_.count > 0) form_q(right_, short_side_);
    if (!diagonalise_bidiagonal(n_, s(), bands_.column(1), long_side_, short_side_))
      fail("svd: no convergence for ", batch_.name(i));
    const auto larger = [](double x, double y) { return std::abs(x) > std::abs(y); };
    sort_with(s(), n_, larger, long_side_, short_side_);
    choose_signs();
    for (int64_t c = 0; c < n_; ++c) s()[c] = std::abs(s()[c]) * unit;
    return true;
  }

  double* s() const { return bands_.data; }
  const Columns& u() const { return wide_ ? short_side_ : long_side_; }
  const Columns& v() const { return wide_ ? long_side_ : short_side_; }

 private:
  void choose_signs() {
    for (int64_t c = 0; c < v().count; ++c) {
      const double sign = leading_sign(v(), c);
      scale_column(v(), c, sign);
      if (c < n_) scale_column(u(), c, s()[c] < 0 ? -sign : sign);
    }
    for (int64_t c = n_; c < u().count; ++c) scale_column(u(), c, leading_sign(u(), c));
  }

  const MatrixBatch& batch_;
  const bool wide_;
  const int64_t m_;
  const int64_t n_;
  const OwnedColumns a_;
  const OwnedColumns short_side_;
  const Columns long_side_;  // It takes over the memory of `a_`.
  const OwnedColumns bands_;
  const OwnedReflections left_;
  const OwnedReflections right_;
};

void svd_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  if (is_tiny(batch)) return factorise_tiny(call, batch, all_loops().orthogonal->tiny_svd);
  share_batch(batch, 8, [&](int64_t begin, int64_t end) {
    Svd svd(batch, call.get<FactorAttributes>().factors);
    for (int64_t i = begin; i < end; ++i) {
      if (!svd.compute(i)) {
        batch.fill_with_nan(i, 3);
        continue;
      }
      batch.store(i, 0, {svd.s(), 0, 1});
      batch.store(i, 1, ref_of(svd.u()));
      batch.store(i, 2, ref_of(svd.v()));
    }
  });
}

void pinv_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  const int64_t m = batch.rows();
  const int64_t n = batch.columns();
  share_batch(batch, 8, [&](int64_t begin, int64_t end) {
    Svd svd(batch, Factors::kReduced);
    const Scratch<double> inverse(m * n);
    for (int64_t i = begin; i < end; ++i) {
      int64_t& kept = call.output(1).data<int64_t>()[i] = 0;
      if (m * n == 0 || !svd.compute(i)) {
        batch.fill_with_nan(i);
        continue;
      }
      double atol = 0;
      double rtol = 0;
      batch.load_rows(i, 1, &atol, 1);
      batch.load_rows(i, 2, &rtol, 1);
      const double cutoff = std::max({0.0, atol, rtol * svd.s()[0]});
      for (; kept < std::min(m, n) && svd.s()[kept] > cutoff; ++kept) {
        for (int64_t r = 0; r < n; ++r) svd.v()(r, kept) /= svd.s()[kept];
      }
      gemm(n, m, kept, ref_of(svd.v()), {svd.u().data, svd.u().stride, 1}, inverse.data(), m);
      batch.store(i, 0, {inverse.data(), m, 1});
    }
  });
}

LAMINA_REGISTERS_KERNELS void register_orthogonal_kernels() {
  register_kernel(DeviceType::kCpu, kEigh, eigh_kernel);
  register_kernel(DeviceType::kCpu, kQr, qr_kernel);
  register_kernel(DeviceType::kCpu, kSvd, svd_kernel);
  register_kernel(DeviceType::kCpu, kPinv, pinv_kernel);
}

}  // namespace
}  // namespace lamina::internal::cpu
