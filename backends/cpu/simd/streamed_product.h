// A few rows times the transpose of a large matrix, as in a linear layer on a small batch.
//
// Packing the large factor would cost about as much as the product. So it is read once, in place
// and in memory order, while its next rows are prefetched. Vectors run along the few rows.
#pragma once

#include <array>
#include <utility>

#include "lamina/backends/cpu/simd/blocked_product.h"
#include "lamina/backends/cpu/threads/grain.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

template <class T>
class StreamedProduct {
  using P = Packet<T>;

 public:
  static bool pays(const Product<T>& p) {
    return p.b.row_stride == 1 && p.b.column_stride != 1 && p.k >= 64 && p.m <= 128 &&
           p.n >= 4 * p.m;
  }

  static void run(const Product<T>& p) {
    const Scratch<T> panels(round_up(p.m, kPanel) * p.k);
    for (int64_t i = 0; i < p.m; i += kPanel) {
      BlockedProduct<T>::pack_panel(panels.data() + i * p.k, transposed(from(p.a, i, 0)), p.k,
                                    std::min(kPanel, p.m - i));
    }
    // An element's bits do not depend on its band.
    const int64_t width = std::min(kBand, round_up(ceil_div(p.n, thread_count()), 4 * kRows));
    share(ceil_div(p.n, width), product_cost(p.m, width, p.k), [&](int64_t begin, int64_t end) {
      const Scratch<T> sums(width * round_up(p.m, kWidth));
      for (int64_t j = begin * width; j < end * width; j += width) {
        band(window(p, 0, p.m, j, std::min(width, p.n - j)), panels.data(), sums.data());
      }
    });
  }

 private:
  static constexpr int64_t kWidth = Tiles<T>::kWidth;
  static constexpr int64_t kPanel = Tiles<T>::kPanel;
  static constexpr int64_t kRows = Tiles<T>::kRows;
  static constexpr int64_t kLine = 64 / sizeof(T);
  // The most columns of the result that are summed together, as their transpose.
  static constexpr int64_t kBand = 16 * kRows;
  // Elements of the panels that stay in the second-level cache while a band passes.
  static constexpr int64_t kBlock = int64_t{192} * 1024 / sizeof(T);

  // A tile adds `rows` times a panel to `sums`, and prefetches `ahead` bytes after each row.
  struct Tile {
    const T* rows[kRows];
    int64_t ahead;
    const T* panel;
    int64_t depth;
    T* sums;
    int64_t sums_stride;
  };

  static void band(const Product<T>& p, const T* panels, T* sums) {
    static constexpr auto kLoops = table(std::make_index_sequence<kPanel / kWidth>());
    const int64_t lanes = round_up(p.m, kWidth);
    std::fill_n(sums, round_up(p.n, kRows) * lanes, T(0));
    if (p.accumulate) transpose<P>(sums, lanes, p.c, p.c_stride, p.n, p.m);
    const int64_t most =
        round_up(ceil_div(p.k, ceil_div(p.k, kBlock / round_up(p.m, kPanel))), kLine);
    const int64_t stride = p.b.column_stride;
    for (int64_t l = 0; l < p.k; l += most) {
      for (int64_t j = 0; j < p.n; j += kRows) {
        // The next tile is below this one, or else starts the next block or the next band.
        const int64_t ahead = j + kRows < p.n  ? kRows * stride
                              : l + most < p.k ? most - j * stride
                                               : kRows * stride - l;
        Tile tile = {{},   ahead * int64_t{sizeof(T)}, nullptr, std::min(most, p.k - l), nullptr,
                     lanes};
        for (int64_t r = 0; r < kRows; ++r)
          tile.rows[r] = from(p.b, l, std::min(j + r, p.n - 1)).data;
        for (int64_t i = 0; i < lanes; i += kPanel) {
          tile.panel = panels + i * p.k + l * kPanel;
          tile.sums = sums + j * lanes + i;
          kLoops[std::min(kPanel, lanes - i) / kWidth - 1](tile);
        }
      }
    }
    transpose<P>(p.c, p.c_stride, sums, lanes, p.m, p.n);
  }

  template <size_t... kIndex>
  static constexpr auto table(std::index_sequence<kIndex...> /*counts*/) {
    return std::array{&add<kIndex + 1>...};
  }

  template <int kCount>
  static void add(const Tile& tile) {
    // Runs of terms are summed apart, so that the error grows as it does in the other products.
    constexpr int64_t kRun = BlockedProduct<T>::kBlockDepth;
    const T* rows[kRows];
    std::copy_n(tile.rows, kRows, rows);
    const T* panel = tile.panel;
    for (int64_t l = 0; l < tile.depth;) {
      P sums[kRows][kCount] = {};
      const auto add_term = [&](int64_t term) {
        P row[kCount];
#pragma GCC unroll 4
        for (int v = 0; v < kCount; ++v) row[v] = load<P>(panel + term * kPanel + v * kWidth);
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) {
          const P factor = broadcast<P>(rows[r] + term);
#pragma GCC unroll 4
          for (int v = 0; v < kCount; ++v) sums[r][v] = eigen::pmadd(factor, row[v], sums[r][v]);
        }
      };
      const int64_t end = std::min(l + kRun, tile.depth);
      while (l < end) {
#pragma GCC unroll 8
        for (int r = 0; r < kRows; ++r) fetch_at(rows[r] + l, tile.ahead);
#pragma GCC unroll 2
        for (const int64_t stop = std::min(l + kLine, end); l < stop; ++l) add_term(l);
      }
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
        for (int v = 0; v < kCount; ++v) {
          T* out = tile.sums + r * tile.sums_stride + v * kWidth;
          store(out, load<P>(out) + sums[r][v]);
        }
      }
    }
  }
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
