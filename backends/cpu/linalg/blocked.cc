#include "lamina/backends/cpu/linalg/blocked.h"

#include "lamina/backends/cpu/linalg/copy_matrix.h"
#include "lamina/backends/cpu/linalg/workspace.h"
#include "lamina/backends/cpu/threads/grain.h"

namespace lamina::internal::cpu {
namespace {

constexpr int64_t kStripWidth = 32;
constexpr int64_t kPanelWidth = 16;
// The widest update. Its negated factor then stays in the second-level cache.
constexpr int64_t kBlock = 256;

// Where to divide `count` rows or columns.
int64_t half_of(int64_t count, int64_t unit) {
  return std::min((count / 2 + unit - 1) / unit * unit, kBlock);
}

// Copies a strip's negative into `to`, from column `first`. Products can only add.
void negate_into(const Rows& to, int64_t first, const Rows& strip) {
  for (int64_t r = 0; r < strip.count; ++r) {
    std::transform(strip.row(r), strip.row(r) + strip.columns, to.row(r) + first, std::negate());
  }
}

// Adds the lower triangle of a b to that of `c`, and perhaps some more of it.
void add_lower_product(MatrixRef<double> a, const Rows& b, const Rows& c) {
  if (c.count <= 64) return gemm(c.count, c.count, b.count, a, b.ref(), c.data, c.stride, true);
  const int64_t top = (c.count / 2 + 31) / 32 * 32;
  const int64_t rest = c.count - top;
  const MatrixRef<double> lower = {a.data + top * a.row_stride, a.row_stride, a.column_stride};
  add_lower_product(a, b.part(0, 0, b.count, top), c.part(0, 0, top, top));
  gemm(rest, top, b.count, lower, b.ref(), c.row(top), c.stride, true);
  add_lower_product(lower, b.part(0, top, b.count, rest), c.part(top, top, rest, rest));
}

// Applies the elimination of columns [first, middle) to the columns from there to `last`.
void eliminate(const Rows& a, int64_t first, int64_t middle, int64_t last) {
  const int64_t height = middle - first;
  const Rows top = a.part(first, middle, height, last - middle);
  const Scratch<double> memory(height * stride_for(top.columns));
  const Rows negated = {memory.data(), height, top.columns, stride_for(top.columns)};
  for_strips(height, top.columns, [&](int64_t left, const Rows& strip) {
    const Rows home = top.part(0, left, height, strip.columns);
    copy_matrix(height, strip.columns, home.ref(), strip.data, strip.stride);
    substitute(a.part(first, first, height, height).ref(), Triangle::kUnitLower, strip);
    copy_matrix(height, strip.columns, strip.ref(), home.data, home.stride);
    negate_into(negated, left, strip);
  });
  if (middle == a.count) return;
  gemm(a.count - middle, top.columns, height, {a.row(middle) + first, a.stride, 1}, negated.ref(),
       a.row(middle) + middle, a.stride, true);
}

void factor_panel(const Rows& a, int64_t first, int64_t last, int32_t* pivots) {
  const Rows home = a.part(first, first, a.count - first, last - first);
  const Scratch<double> memory(stride_for(home.count) * home.columns);
  const Columns panel = {memory.data(), home.count, home.columns, stride_for(home.count)};
  copy_matrix(panel.count, panel.rows, flipped(home.ref()), panel.data, panel.stride);
  all_loops().elimination->lu_panel(panel, pivots + first);
  for (int64_t k = first; k < last; ++k) {
    pivots[k] += static_cast<int32_t>(first);
    if (pivots[k] != k) std::swap_ranges(a.row(k), a.row(k) + a.columns, a.row(pivots[k]));
  }
  copy_matrix(panel.rows, panel.count, MatrixRef<double>{panel.data, 1, panel.stride}, home.data,
              home.stride);
}

void factor_columns(const Rows& a, int64_t first, int64_t last, int32_t* pivots) {
  while (last - first > kPanelWidth) {
    const int64_t middle = first + half_of(last - first, kPanelWidth);
    factor_columns(a, first, middle, pivots);
    eliminate(a, first, middle, last);
    first = middle;
  }
  factor_panel(a, first, last, pivots);
}

// Finishes the first `top` columns, whose square has been factorised, and updates the others.
void eliminate_symmetric(const Rows& a, int64_t top) {
  const int64_t rest = a.count - top;
  const Rows below = a.part(top, 0, rest, top);
  const Scratch<double> memory(top * stride_for(rest));
  const Rows negated = {memory.data(), top, rest, stride_for(rest)};
  for_strips(top, rest, [&](int64_t first, const Rows& strip) {
    const Rows home = below.part(first, 0, strip.columns, top);
    copy_matrix(top, strip.columns, flipped(home.ref()), strip.data, strip.stride);
    substitute(a.ref(), Triangle::kLower, strip);
    copy_matrix(strip.columns, top, flipped(strip.ref()), home.data, home.stride);
    negate_into(negated, first, strip);
  });
  add_lower_product(below.ref(), negated, a.part(top, top, rest, rest));
}

}  // namespace

void for_strips(int64_t n, int64_t columns, absl::FunctionRef<void(int64_t, const Rows&)> body) {
  const int64_t count = (columns + kStripWidth - 1) / kStripWidth;
  share(count, product_cost(n, kStripWidth, n / 2), [&](int64_t begin, int64_t end) {
    const Scratch<double> memory(n * std::min(kStripWidth, padded(columns)));
    for (int64_t first = begin * kStripWidth; first < end * kStripWidth; first += kStripWidth) {
      const int64_t width = std::min(kStripWidth, columns - first);
      if (width != padded(width)) std::fill_n(memory.data(), n * padded(width), 0.0);
      body(first, {memory.data(), n, width, padded(width)});
    }
  });
}

void substitute(MatrixRef<double> a, Triangle part, const Rows& strip) {
  all_loops().elimination->substitute_strip(a.data, a.row_stride, strip.count, part, strip.data,
                                            strip.stride);
}

void factor_cholesky(const Rows& a) {
  constexpr int64_t kLeaf = 16;
  Rows rest = a;
  while (rest.count > kLeaf) {
    const int64_t top = half_of(rest.count, kLeaf);
    factor_cholesky(rest.part(0, 0, top, top));
    eliminate_symmetric(rest, top);
    rest = rest.part(top, top, rest.count - top, rest.count - top);
  }
  const int64_t n = rest.count;
  double leaf[kLeaf * kLeaf];
  copy_matrix(n, n, rest.ref(), leaf, n);
  all_loops().elimination->cholesky({leaf, n, n, 1});
  copy_matrix(n, n, MatrixRef<double>{leaf, n, 1}, rest.data, rest.stride);
}

void factor_lu(const Rows& a, int32_t* pivots) {
  const int64_t steps = std::min(a.count, a.columns);
  factor_columns(a, 0, steps, pivots);
  if (steps < a.columns) eliminate(a, 0, steps, a.columns);
}

}  // namespace lamina::internal::cpu
