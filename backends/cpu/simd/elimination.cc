// The inner loops of Cholesky, LU and triangular solves: see EliminationLoops.
#include <algorithm>
#include <cmath>
#include <limits>

#include "lamina/backends/cpu/loops/factor_loops.h"
#include "lamina/backends/cpu/simd/lanes.h"
#include "lamina/backends/cpu/simd/packet.h"
#include "lamina/backends/cpu/simd/tables.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {
namespace {

using Doubles = Packet<double>;
constexpr int64_t kWidth = kLanes<Doubles>;

// ---- Vectors across a batch.

// With the side a constant, the compiler unrolls every loop over it.
template <int kSide, class Step>
[[gnu::flatten]] void unrolled_steps(const Interleaved all, Step step) {
  for (int64_t first = 0; first < all.count; first += kWidth) {
    const Lanes<Doubles> a({all.data, kSide, kSide, all.count}, first);
#pragma GCC unroll 4
    for (int64_t k = 0; k < kSide; ++k) step(a, first, k);
  }
}

// Calls `step(a, first, k)` for each vector's worth of matrices, and each k along their diagonal.
template <class Step>
void for_steps(const Interleaved& all, Step step) {
  if (all.count > 1 && all.rows == all.columns) {
    if (all.rows == 3) return unrolled_steps<3>(all, step);
    if (all.rows == 4) return unrolled_steps<4>(all, step);
  }
  // A step at a time of every matrix, so that their roots and quotients overlap.
  for (int64_t k = 0; k < std::min(all.rows, all.columns); ++k)
    for_lanes(all.count, [&]<class P>(P, int64_t first) { step(Lanes<P>(all, first), first, k); });
}

void cholesky(const Interleaved& all) {
  for_steps(all, []<class P>(const Lanes<P>& a, int64_t /*first*/, int64_t j) {
    const auto remainder = [&](int64_t i) {
      P x = a(i, j);
      for (int64_t k = 0; k < j; ++k) x -= a(i, k) * a(j, k);
      return x;
    };
    const P square = remainder(j);
    const P root =
        eigen::psqrt(square > P() ? square : splat<P>(std::numeric_limits<double>::quiet_NaN()));
    a.set(j, j, root);
    for (int64_t i = j + 1; i < a.rows; ++i) {
      a.set(i, j, remainder(i) / root);
      a.set(j, i, P());
    }
  });
}

template <class P>
P pivot_row(const Lanes<P>& a, int64_t k) {
  P best = splat<P>(static_cast<double>(k));
  P largest = eigen::pabs(a(k, k));
  for (int64_t r = k + 1; r < a.rows; ++r) {
    const P size = eigen::pabs(a(r, k));
    best = size > largest ? splat<P>(static_cast<double>(r)) : best;
    largest = size > largest ? size : largest;
  }
  return best;
}

void lu(const Interleaved& all, const Interleaved& sides, double* pivots) {
  for_steps(all, [=, count = all.count]<class P>(const Lanes<P>& a, int64_t first, int64_t k) {
    const P best = pivot_row(a, k);
    double* const chosen = pivots + k * count + first;
    store(chosen, best);
    for (int64_t r = k + 1; r < a.rows; ++r) {
      const auto row = static_cast<double>(r);
      // With few rows left, some lane is likely to have chosen each.
      if (a.rows - k > kLanes<P> && std::count(chosen, chosen + kLanes<P>, row) == 0) continue;
      a.swap_rows_where(best == splat<P>(row), k, r);
      if (sides.columns > 0) Lanes<P>(sides, first).swap_rows_where(best == splat<P>(row), k, r);
    }
    const P pivot = a(k, k) == P() ? splat<P>(1) : a(k, k);
    for (int64_t r = k + 1; r < a.rows; ++r) {
      const P factor = a(r, k) / pivot;
      a.set(r, k, factor);
      for (int64_t c = k + 1; c < a.columns; ++c) a.set(r, c, a(r, c) - factor * a(k, c));
    }
  });
}

void substitute(const Interleaved& all, Triangle part, const Interleaved& sides) {
  for_steps(all, [=]<class P>(const Lanes<P>& a, int64_t first, int64_t step) {
    const auto nth = [&](int64_t k) { return part == Triangle::kUpper ? a.rows - 1 - k : k; };
    const int64_t i = nth(step);
    const Lanes<P> b(sides, first);
    for (int64_t c = 0; c < b.columns; ++c) {
      P x = b(i, c);
      for (int64_t k = 0; k < step; ++k) x -= a(i, nth(k)) * b(nth(k), c);
      b.set(i, c, part == Triangle::kUnitLower ? x : x / a(i, i));
    }
  });
}

// ---- Vectors along one matrix.

// A lower triangular system. An upper one is the same, from its last element with negative steps.
struct Strip {
  const double* a;
  int64_t down, across;
  bool unit;
  double* b;
  int64_t b_down;
};

// Solves for the rows from `top`, in registers.
template <int kRows, int kVectors>
void substitute_tile(const Strip s, int64_t top) {
  Doubles x[kRows][kVectors] = {};
  const double* a = s.a + top * s.down;
  double* b = s.b;
  for (int64_t j = 0; j < top; ++j, a += s.across, b += s.b_down) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const auto factor = broadcast<Doubles>(a + r * s.down);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v)
        x[r][v] = eigen::pmadd(factor, load<Doubles>(b + v * kWidth), x[r][v]);
    }
  }
#pragma GCC unroll 8
  for (int j = 0; j < kRows; ++j, a += s.across, b += s.b_down) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      Doubles solved = load<Doubles>(b + v * kWidth) - x[j][v];
      if (!s.unit) solved /= broadcast<Doubles>(a + j * s.down);
      store(b + v * kWidth, solved);
#pragma GCC unroll 8
      for (int r = j + 1; r < kRows; ++r)
        x[r][v] = eigen::pmadd(broadcast<Doubles>(a + r * s.down), solved, x[r][v]);
    }
  }
}

template <int kVectors>
void substitute_vectors(Strip& s, int64_t n, int64_t& width) {
  for (; width >= kVectors * kWidth; width -= kVectors * kWidth, s.b += kVectors * kWidth) {
    int64_t top = 0;
    for (; (n - top) % 2 != 0; ++top) substitute_tile<1, kVectors>(s, top);
    for (; (n - top) % 6 != 0; top += 2) substitute_tile<2, kVectors>(s, top);
    for (; top < n; top += 6) substitute_tile<6, kVectors>(s, top);
  }
}

void substitute_strip(const double* a, int64_t a_stride, int64_t n, Triangle part, double* b,
                      int64_t width) {
  Strip s = {a, a_stride, 1, part == Triangle::kUnitLower, b, width};
  if (part == Triangle::kUpper)
    s = {a + (n - 1) * (a_stride + 1), -a_stride, -1, false, b + (n - 1) * width, -width};
  substitute_vectors<kWidth == 8 ? 4 : 2>(s, n, width);
  substitute_vectors<1>(s, n, width);
}

// The position of the first of the largest magnitudes.
int64_t largest_of(const double* x, int64_t count) {
  double largest = std::abs(x[0]);
  Doubles most = splat<Doubles>(largest);
  int64_t i = 0;
  for (; i + kWidth <= count; i += kWidth) {
    const Doubles size = eigen::pabs(load<Doubles>(x + i));
    most = size > most ? size : most;
  }
  largest = eigen::predux_max(most);
  for (; i < count; ++i) largest = std::max(largest, std::abs(x[i]));
  return std::find_if(x, x + count, [&](double y) { return std::abs(y) == largest; }) - x;
}

void lu_panel(const Columns& a, int32_t* pivots) {
  for (int64_t k = 0; k < a.count; ++k) {
    double* const factors = a.column(k);
    const int64_t best = std::isnan(factors[k]) ? k : k + largest_of(factors + k, a.rows - k);
    pivots[k] = static_cast<int32_t>(best);
    for (int64_t c = 0; c < a.count; ++c) std::swap(a(k, c), a(best, c));
    const double pivot = factors[k] == 0 ? 1 : factors[k];
    for (int64_t r = k + 1; r < a.rows; ++r) factors[r] /= pivot;
    for (int64_t c = k + 1; c < a.count; ++c) {
      double* const column = a.column(c);
      const double top = column[k];
      for (int64_t r = k + 1; r < a.rows; ++r) column[r] -= factors[r] * top;
    }
  }
}

}  // namespace

constinit const EliminationLoops kEliminationLoops = {cholesky, lu, substitute, substitute_strip,
                                                      lu_panel};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
