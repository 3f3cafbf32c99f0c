// The products that tiles serve badly: those of very few rows, columns or terms.
#pragma once

#include <algorithm>

#include "lamina/backends/cpu/simd/product.h"
#include "lamina/backends/cpu/threads/scratch.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

template <class T>
class ThinProduct {
  using P = Packet<T>;
  using Matrix = MatrixRef<T>;
  static constexpr int64_t kWidth = kLanes<P>;

 public:
  // `by_dots` takes this many rows together. Leftover rows are summed in a different order.
  static constexpr int64_t kDotRows = 4;

  // For the small matrices of geometry.
  template <int kDepth>
  static void by_element(const Product<T>& first, const Stack& stack) {
    for (int64_t index = 0; index < stack.count; ++index) {
      const Product<T> p = member(first, stack, index);
      for (int64_t j = 0; j < p.n; ++j) {
        T column[kDepth + 1];
        for (int l = 0; l < kDepth; ++l) column[l] = *from(p.b, l, j).data;
        for (int64_t i = 0; i < p.m; ++i) {
          T& out = p.c[i * p.c_stride + j];
          T total = p.accumulate ? out : 0;
          for (int l = 0; l < kDepth; ++l)
            total = eigen::pmadd(*from(p.a, i, l).data, column[l], total);
          out = total;
        }
      }
    }
  }

  // For outer products, which are bound by their stores and so write in memory order. The rows of
  // `b` are contiguous and at least a packet long.
  template <int kDepth>
  static void by_rows(const Product<T>& first, const Stack& stack) {
    for (int64_t index = 0; index < stack.count; ++index) {
      const Product<T> p = member(first, stack, index);
      const int64_t last = p.n - kWidth;
      for (int64_t i = 0; i < p.m; ++i) {
        T* out = p.c + i * p.c_stride;
        P factors[kDepth];
        for (int l = 0; l < kDepth; ++l) factors[l] = broadcast<P>(from(p.a, i, l).data);
        const auto at = [&](int64_t j) {
          P total = p.accumulate ? load<P>(out + j) : P{};
          for (int l = 0; l < kDepth; ++l) {
            total = eigen::pmadd(factors[l], load<P>(p.b.data + l * p.b.row_stride + j), total);
          }
          return total;
        };
        const P end = at(last);  // The last packet, which overlaps the one before.
        for (int64_t j = 0; j < last; j += kWidth) {
          fetch_ahead(out + j);
          store(out + j, at(j));
        }
        store(out + last, end);
      }
    }
  }

  // The rows of `a` are contiguous, and `b` has at most four columns. `c` has the given strides.
  static void by_dots(const Product<T>& p, int64_t row_stride, int64_t column_stride) {
    constexpr int64_t kDepth = 2048;
    const bool gathers = p.b.row_stride != 1;
    const Scratch<T> gathered(gathers ? p.n * std::min(kDepth, p.k) : 0);
    for (int64_t l = 0; l < p.k; l += kDepth) {
      const int64_t depth = std::min(kDepth, p.k - l);
      Matrix b = from(p.b, l, 0);
      if (gathers) {
        for (int64_t j = 0; j < p.n; ++j) {
          for (int64_t i = 0; i < depth; ++i) gathered.data()[j * depth + i] = *from(b, i, j).data;
        }
        b = {gathered.data(), 1, depth};
      }
      for (int64_t i = 0, rows = 0; i < p.m; i += rows) {
        rows = p.m - i >= kDotRows ? kDotRows : 1;
        for (int64_t j = 0; j < p.n; ++j) {
          T totals[kDotRows];
          (rows == kDotRows ? dots<kDotRows> : dots<1>)(totals, from(p.a, i, l).data,
                                                        p.a.row_stride, from(b, 0, j).data, depth);
          for (int64_t r = 0; r < rows; ++r) {
            T& out = p.c[(i + r) * row_stride + j * column_stride];
            out = p.accumulate || l > 0 ? out + totals[r] : totals[r];
          }
        }
      }
    }
  }

 private:
  // totals[r] is row r of `a` times `x`.
  template <int kRows>
  static void dots(T* totals, const T* a, int64_t a_stride, const T* x, int64_t k) {
    constexpr int kChains = kRows == 1 ? 4 : 2;
    P sums[kRows][kChains] = {};
    int64_t l = 0;
    for (; l + kChains * kWidth <= k; l += kChains * kWidth) {
#pragma GCC unroll 4
      for (int u = 0; u < kChains; ++u) {
        const P factor = load<P>(x + l + u * kWidth);
#pragma GCC unroll 4
        for (int r = 0; r < kRows; ++r) {
          sums[r][u] = eigen::pmadd(load<P>(a + r * a_stride + l + u * kWidth), factor, sums[r][u]);
        }
      }
    }
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
      const T* row = a + r * a_stride;
      P sum = sums[r][0];
      for (int u = 1; u < kChains; ++u) sum += sums[r][u];
      int64_t i = l;
      for (; i + kWidth <= k; i += kWidth)
        sum = eigen::pmadd(load<P>(row + i), load<P>(x + i), sum);
      T total = eigen::predux(sum);
      for (; i < k; ++i) total = eigen::pmadd(row[i], x[i], total);
      totals[r] = total;
    }
  }
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
