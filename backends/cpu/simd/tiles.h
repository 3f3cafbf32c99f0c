// The innermost loop of matrix products and convolutions.
//
// A tile of the result stays in registers while it takes rows of `b` times single elements of `a`.
// So `a` may have any strides, while the rows of `b` are contiguous and padded to whole packets.
// An element's bits do not depend on the tile that it is in.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "lamina/backends/cpu/simd/product.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

template <class T>
class Tiles {
 public:
  using P = Packet<T>;

  static constexpr int64_t kWidth = kLanes<P>;
  // A tile takes three quarters of the registers: 12 of 16, or with AVX-512, 24 of 32.
  static constexpr int64_t kRows = 6;
  static constexpr int64_t kPackets = sizeof(P) == 64 ? 4 : 2;
  static constexpr int64_t kPanel = kPackets * kWidth;
  // Two FMA units with a latency of four need eight sums, so a tile one packet wide is taller.
  static constexpr int64_t kNarrowRows = 8;
  // For the same reason, a tile of one row takes more packets, if they are contiguous.
  static constexpr int64_t kLongRow = 8;

  static int64_t tallest(int64_t columns) { return columns <= kWidth ? kNarrowRows : kRows; }

  // The height of the next tile, when `rows` are left. The last two tiles split their rows evenly.
  static int64_t next_height(int64_t rows, int64_t tallest) {
    if (rows <= tallest) return rows;
    return rows < tallest + 4 ? (rows + 1) / 2 : tallest;
  }

  // `p` is one tile, and `stack` repeats it.
  static void run(const Product<T>& p, const Stack& stack, const RowLists& lists = {}) {
    static constexpr auto kStrided = table<false>(std::make_index_sequence<kShapes>());
    static constexpr auto kListed = table<true>(std::make_index_sequence<kShapes>());
    const int64_t shape = (p.m - 1) * kPackets + (p.n - 1) / kWidth;
    (lists.b == nullptr ? kStrided : kListed)[shape](p, stack, lists);
  }

  // `p` is as tall as a tile. Its panels of `b` are `panel_step` apart.
  static void across(Product<T> p, int64_t panel_step, const RowLists& lists = {}) {
    if (p.m == 1 && panel_step == kPanel && p.n >= kLongRow * kWidth) {
      constexpr int64_t kLength = kLongRow * kWidth;
      const int64_t done = p.n / kLength * kLength;
      (lists.b == nullptr ? tiles<1, kLongRow, false>
                          : tiles<1, kLongRow, true>)(window(p, 0, 1, 0, kLength),
                                                      {done / kLength, 0, kLength, kLength}, lists);
      p = window(p, 0, 1, done, p.n - done);
    }
    const int64_t panels = p.n / kPanel;
    const int64_t rest = p.n % kPanel;
    const Stack along = {panels, 0, panel_step, kPanel};
    p.n = kPanel;
    if (panels > 0) run(p, along, lists);
    p.n = rest;
    if (rest > 0) run(member(p, along, panels), {}, lists);
  }

  // `p` is as wide as a tile.
  static void down(Product<T> p, RowLists lists = {}) {
    const int64_t most = tallest(p.n);
    for (int64_t rows = p.m; rows > 0;) {
      p.m = next_height(rows, most);
      const int64_t count = lists.a != nullptr ? 1 : std::max<int64_t>((rows - 4) / most, 1);
      const Stack along = {count, p.m * p.a.row_stride, 0, p.m * p.c_stride};
      run(p, along, lists);
      rows -= count * p.m;
      if (rows > 0) p = member(p, along, count);
      if (lists.a != nullptr) lists.a += p.m;
    }
  }

 private:
  using Loop = void (*)(const Product<T>&, const Stack&, const RowLists&);

  static constexpr int64_t kLine = 64 / sizeof(T);
  static constexpr size_t kShapes = (kNarrowRows - 1) * kPackets + 1;

  template <bool kListed, size_t... kIndex>
  static constexpr std::array<Loop, kShapes> table(std::index_sequence<kIndex...> /*shapes*/) {
    return {loop<kIndex / kPackets + 1, kIndex % kPackets + 1, kListed>()...};
  }
  template <int kHeight, int kCount, bool kListed>
  static constexpr Loop loop() {
    if constexpr (kHeight <= kRows || kCount == 1) return tiles<kHeight, kCount, kListed>;
    return nullptr;
  }

  template <int kHeight, int kCount, bool kListed>
  static void tiles(const Product<T>& p, const Stack& stack, const RowLists& lists) {
    const T* rows[kHeight];
#pragma GCC unroll 8
    for (int r = 0; r < kHeight; ++r) {
      rows[r] = p.a.data + (lists.a != nullptr ? lists.a[r] : r * p.a.row_stride);
    }
    const int64_t a_stride = p.a.column_stride;
    const int64_t b_stride = p.b.row_stride;
    for (int64_t index = 0; index < stack.count; ++index) {
      T* out = p.c + index * stack.c_step;
      // Prefetch the result: stores would miss one after another, while prefetches overlap.
      if (p.k >= 16) {
#pragma GCC unroll 8
        for (int r = 0; r < kHeight; ++r) {
          for (int v = 0; v < kCount * kWidth; v += kLine) {
            __builtin_prefetch(out + r * p.c_stride + v);
          }
        }
      }
      P sums[kHeight][kCount] = {};
      const T* b = p.b.data + index * stack.b_step;
      const int64_t* listed = lists.b;
      int64_t at = index * stack.a_step;
#pragma GCC unroll 4
      for (int64_t left = p.k; left > 0; --left, at += a_stride) {
        const T* line = kListed ? b + *listed++ : std::exchange(b, b + b_stride);
        P row[kCount];
#pragma GCC unroll 8
        for (int v = 0; v < kCount; ++v) row[v] = load<P>(line + v * kWidth);
#pragma GCC unroll 8
        for (int r = 0; r < kHeight; ++r) {
          const P factor = broadcast<P>(rows[r] + at);
#pragma GCC unroll 8
          for (int v = 0; v < kCount; ++v) sums[r][v] = eigen::pmadd(factor, row[v], sums[r][v]);
        }
      }
      const auto each = [&](auto visit) {
#pragma GCC unroll 8
        for (int r = 0; r < kHeight; ++r) {
#pragma GCC unroll 8
          for (int v = 0; v < kCount; ++v) visit(r, v * kWidth, sums[r][v]);
        }
      };
      if (p.n == kCount * kWidth) {
        const int64_t stride = p.c_stride;
        if (p.accumulate) each([&](int r, int j, P& sum) { sum += load<P>(out + r * stride + j); });
        each([&](int r, int j, P sum) { store(out + r * stride + j, sum); });
      } else if constexpr (kCount <= kPackets) {
        alignas(P) T whole[kHeight * kPanel];
        each([&](int r, int j, P sum) { store(whole + r * kPanel + j, sum); });
        store_ragged(p, out, whole);
      }
    }
  }

  // For a tile whose last packet is not full.
  [[gnu::noinline]] static void store_ragged(const Product<T>& tile, T* out, const T* sums) {
    const Product<T> p = tile;
    const int64_t whole = p.n / kWidth * kWidth;
    const FirstLanes<T> last(p.n - whole);
    for (int64_t r = 0; r < p.m; ++r, out += p.c_stride, sums += kPanel) {
      for (int64_t j = 0; j < kPanel - kWidth; j += kWidth) {
        if (j >= whole) break;
        store(out + j, p.accumulate ? load<P>(sums + j) + load<P>(out + j) : load<P>(sums + j));
      }
      const P sum = load<P>(sums + whole);
      last.store(out + whole, p.accumulate ? sum + last.load(out + whole) : sum);
    }
  }
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
