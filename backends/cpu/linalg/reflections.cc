#include "lamina/backends/cpu/linalg/reflections.h"

#include "lamina/backends/cpu/loops/instruction_set.h"

namespace lamina::internal::cpu {
namespace {

constexpr int64_t kPanel = 32;

// Applies the reflections [first, last) to the columns of `a` from `begin`. Their product is
// I - V T Vᵀ with a triangular T, which on a large matrix turns the work into matrix products.
void reflect(const Reflections& by, int64_t first, int64_t last, bool forms_q, const Columns& a,
             int64_t begin) {
  const int64_t top = (first + by.shift) / kPadding * kPadding;
  const int64_t height = a.rows - top;
  const int64_t width = a.count - begin;
  if (height < 4 * kPanel || width < 2 * kPanel)
    return all_loops().orthogonal->reflect(by, first, last, forms_q, a, begin, a.count);

  const int64_t count = last - first;
  const MatrixRef<double> v = {by.vectors.column(first) + top, 1, by.vectors.stride};
  const MatrixRef<double> v_transposed = {v.data, v.column_stride, 1};
  const Scratch<double> memory(2 * count * (count + width));
  double* const overlaps = memory.data();
  double* const minus_t = overlaps + count * count;
  double* const dots = minus_t + count * count;
  double* const weights = dots + width * count;
  gemm(count, count, height, v_transposed, v, overlaps, count);
  for (int64_t r = 0; r < count; ++r) {
    double* const row = minus_t + r * count;
    std::fill_n(row, r, 0.0);
    row[r] = -by.tau[first + r];
    for (int64_t c = r + 1; c < count; ++c) {
      double sum = 0;
      for (int64_t k = r; k < c; ++k) sum += row[k] * overlaps[c * count + k];
      row[c] = -by.tau[first + c] * sum;
    }
  }
  double* const target = a.column(begin) + top;
  gemm(width, count, height, {target, a.stride, 1}, v, dots, count);
  gemm(width, count, count, {dots, count, 1},
       forms_q ? MatrixRef<double>{minus_t, 1, count} : MatrixRef<double>{minus_t, count, 1},
       weights, count);
  gemm(width, height, count, {weights, count, 1}, v_transposed, target, a.stride, true);
}

}  // namespace

void triangularise(const Columns& a, const Reflections& out) {
  for (int64_t first = 0; first < out.vectors.count; first += kPanel) {
    const int64_t last = std::min(first + kPanel, out.vectors.count);
    all_loops().orthogonal->triangularise(a, first, last, out);
    if (last < a.count) reflect(out, first, last, /*forms_q=*/false, a, last);
  }
}

void form_q(const Reflections& by, const Columns& q) {
  std::fill_n(q.data, q.stride * q.count, 0.0);
  for (int64_t c = 0; c < q.count; ++c) q(c, c) = 1;
  for (int64_t last = by.vectors.count; last > 0;) {
    const int64_t first = (last - 1) / kPanel * kPanel;
    reflect(by, first, last, /*forms_q=*/true, q, first + by.shift);
    last = first;
  }
}

}  // namespace lamina::internal::cpu
