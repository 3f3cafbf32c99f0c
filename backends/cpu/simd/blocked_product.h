// A product by tiles, over blocks that fit the caches. A factor is copied into the order in which
// the tiles read it only where that pays, or where the rows of `b` are not contiguous.
#pragma once

#include <cstring>

#include "lamina/backends/cpu/simd/tiles.h"
#include "lamina/backends/cpu/simd/transpose.h"
#include "lamina/backends/cpu/threads/scratch.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

template <class T>
class BlockedProduct {
  using P = Packet<T>;
  using Matrix = MatrixRef<T>;
  using Tile = Tiles<T>;

 public:
  // A block of `b` stays in the second-level cache, and a tile's rows of `a` in the first.
  static constexpr int64_t kBlockDepth = 256;
  static constexpr int64_t kBlockColumns = 1024 / sizeof(T);

  // How many terms are summed before they are added to `c`. Only this decides the result's bits.
  static int64_t block_depth(const Product<T>& p) {
    // Rows that are read in place are streams for the prefetcher, which follows only so many.
    const bool streams = reads_b_in_place(p) && !has_small_b(p) && p.n > 4 * kPanel;
    // Few rows read a block that is read in place, so it should stay in the first-level cache.
    const int64_t limit = streams ? 16 : (p.m <= 32 && p.n <= kNarrow ? 128 : kBlockDepth);
    return p.k <= limit ? p.k : ceil_div(p.k, ceil_div(p.k, limit));
  }

  static bool packs_a(const Product<T>& p) {
    return p.a.row_stride == 1 && p.a.column_stride > 32 && p.n > 2 * kPanel &&
           p.k * p.a.column_stride * kBytes > 16384;
  }

  static void run(const Product<T>& p, int64_t block_depth) {
    const bool in_place = reads_b_in_place(p);
    const int64_t block_columns = in_place ? 16 * kBlockColumns : kBlockColumns;
    const int64_t packed_columns =
        in_place ? kPanel : std::min(block_columns, round_up(p.n, kPanel));
    const int64_t panels_size = block_depth * packed_columns;
    const Scratch<T> scratch(panels_size + (packs_a(p) ? (block_depth + 1) * kMostRows : 0));
    T* panels = scratch.data();
    T* strips = packs_a(p) ? panels + panels_size : nullptr;

    for (int64_t j = 0; j < p.n; j += block_columns) {
      const int64_t columns = std::min(block_columns, p.n - j);
      const int64_t direct =
          !in_place ? 0 : (columns % kWidth == 0 ? columns : columns / kPanel * kPanel);
      for (int64_t l = 0; l < p.k; l += block_depth) {
        const int64_t depth = std::min(block_depth, p.k - l);
        if (direct < columns) {
          pack_panels(panels, from(p.b, l, j + direct), depth, columns - direct);
        }
        block({p.m, columns, depth, from(p.a, 0, l), from(p.b, l, j), p.c + j, p.c_stride,
               p.accumulate || l > 0},
              {direct, panels}, strips);
      }
    }
  }

  // Here a panel of `b` stays in the first-level cache, while all of `a` passes from the second.
  static void run_listed(const Product<T>& p, const RowLists& lists) {
    constexpr int64_t kMostDepth = std::max<int64_t>(20480 / (kPanel * kBytes), 128);
    const int64_t block_depth = ceil_div(p.k, ceil_div(p.k, kMostDepth));
    alignas(64) T panel[kMostDepth * kPanel];
    for (int64_t l = 0; l < p.k; l += block_depth) {
      Product<T> slab = p;
      slab.k = std::min(block_depth, p.k - l);
      slab.a = from(p.a, 0, l);
      slab.b = from(p.b, l, 0);
      slab.accumulate |= l > 0;
      const RowLists rows = {lists.a, lists.b != nullptr ? lists.b + l : nullptr};
      if (lists.b != nullptr && p.m <= kRows) {
        Tile::across(slab, kPanel, rows);
        continue;
      }
      for (int64_t j = 0; j < p.n; j += kPanel) {
        Product<T> part = window(slab, 0, p.m, j, std::min(kPanel, p.n - j));
        if (lists.b == nullptr) {
          pack_panel(panel, part.b, part.k, part.n);
          part.b = {panel, kPanel, 1};
        }
        Tile::down(part, rows);
      }
    }
  }

  // Whether a product is so small that a stack of them is best taken one tile of each at a time.
  static bool is_tiny(const Product<T>& p) { return p.m <= 32 && p.n <= kPanel && p.k <= 32; }

  static void run_tiny(const Product<T>& first, const Stack& stack) {
    constexpr int64_t kTogether = 8;
    const bool packs = first.b.column_stride != 1 || first.n % kWidth != 0;
    const int64_t panel = stack.b_step != 0 ? first.k * kPanel : 0;
    alignas(64) T panels[kTogether * 32 * kPanel];
    for (int64_t index = 0; index < stack.count; index += kTogether) {
      Product<T> p = member(first, stack, index);
      Stack some = stack;
      some.count = std::min(kTogether, stack.count - index);
      if (packs) {
        for (int64_t i = 0; i < (panel != 0 ? some.count : index == 0); ++i) {
          pack_panel(panels + i * panel, member(p, stack, i).b, p.k, p.n);
        }
        p.b = {panels, kPanel, 1};
        some.b_step = panel;
      }
      for (int64_t i = 0, rows = 0; i < p.m; i += rows) {
        rows = Tile::next_height(p.m - i, Tile::tallest(p.n));
        Tile::run(window(p, i, rows, 0, p.n), some);
      }
    }
  }

  // Copies b [depth, width] into [depth, kPanel], padded to whole packets with zeros.
  static void pack_panel(T* out, const Matrix& b, int64_t depth, int64_t width) {
    const int64_t whole = width / kWidth * kWidth;
    if (b.column_stride == 1) {
      const FirstLanes<T> last(width - whole);
      for (int64_t l = 0; l < depth; ++l, out += kPanel) {
        const T* row = b.data + l * b.row_stride;
        for (int64_t v = 0; v < kPanel; v += kWidth) {
          if (v < whole) store(out + v, load<P>(row + v));
        }
        if (whole < width) store(out + whole, last.load(row + whole));
      }
      return;
    }
    for (int64_t l = 0; whole < width && l < depth; ++l) store(out + l * kPanel + whole, P{});
    if (b.row_stride == 1) return transpose<P>(out, kPanel, b.data, b.column_stride, depth, width);
    for (int64_t i = 0; i < width; ++i) {
      for (int64_t l = 0; l < depth; ++l) out[l * kPanel + i] = *from(b, l, i).data;
    }
  }

 private:
  static constexpr int64_t kBytes = sizeof(T);
  static constexpr int64_t kLine = 64 / kBytes;
  static constexpr int64_t kWidth = Tile::kWidth;
  static constexpr int64_t kPanel = Tile::kPanel;
  static constexpr int64_t kRows = Tile::kRows;
  // A block of so few columns fits the first-level cache, and the rows of `a` stream past it.
  static constexpr int64_t kNarrow = std::max(kPanel, 2 * kLine);
  static constexpr int64_t kBlockRows = 8 * kRows;
  // The last block of rows takes in a few more, rather than leave them a poor tile of their own.
  static constexpr int64_t kMostRows = kBlockRows + kRows;

  static bool has_small_b(const Product<T>& p) { return p.k * p.b.row_stride * kBytes <= 16384; }

  // True if `b` is small, about as narrow as a panel, or read by too few tiles to repay packing.
  static bool reads_b_in_place(const Product<T>& p) {
    return p.b.column_stride == 1 &&
           (has_small_b(p) || p.m <= 2 * kRows || p.b.row_stride <= kNarrow);
  }

  static void pack_panels(T* out, const Matrix& b, int64_t depth, int64_t columns) {
    int64_t j = 0;
    if (b.column_stride == 1) {
      j = columns / kPanel * kPanel;
      for (int64_t top = 0; top < depth; top += 8) {
        const int64_t bottom = std::min(top + 8, depth);
        const int64_t ahead = top + 16 <= depth ? 8 * b.row_stride : 0;
        for (int64_t i = 0; i < j; i += kPanel) {
          for (int64_t l = top; l < bottom; ++l) {
            const T* row = from(b, l, i).data;
            for (int64_t v = 0; v < kPanel; v += kWidth) {
              if (v % kLine == 0) __builtin_prefetch(row + ahead + v, 0, 2);
              store(out + i * depth + l * kPanel + v, load<P>(row + v));
            }
          }
        }
      }
    }
    for (; j < columns; j += kPanel) {
      pack_panel(out + j * depth, from(b, 0, j), depth, std::min(kPanel, columns - j));
    }
  }

  // Copies each tile's rows of a column-major a [rows, depth] into [depth, kRows].
  static void pack_strips(T* out, const Matrix& a, int64_t rows, int64_t depth) {
    constexpr int64_t kAhead = 8;
    const int64_t strip = depth * kRows;
    const int64_t whole = rows % kRows == 0 ? rows / kRows : std::max<int64_t>(rows - 4, 0) / kRows;
    for (int64_t l = 0; l < depth; ++l) {
      const T* column = a.data + l * a.column_stride;
      const T* later = column + (l + kAhead < depth ? kAhead * a.column_stride : 0);
      for (int64_t i = 0; i < rows; i += kLine) __builtin_prefetch(later + i);
      T* to = out + l * kRows;
      for (int64_t s = 0; s < whole; ++s, to += strip) {
        std::memcpy(to, column + s * kRows, kRows * sizeof(T));
      }
      for (int64_t i = whole * kRows, height = 0; i < rows; i += height, to += strip) {
        height = Tile::next_height(rows - i, kRows);
        for (int64_t r = 0; r < kRows; ++r) {
          if (r < height) to[r] = column[i + r];
        }
      }
    }
  }

  // Where the rows of a block of `b` are: its first `direct` columns in place, the rest in panels.
  struct Panels {
    int64_t direct;
    const T* packed;

    // The columns [left, right) of `p`, which must be all in place or all packed.
    Product<T> columns(const Product<T>& p, int64_t left, int64_t right) const {
      Product<T> part = window(p, 0, p.m, left, right - left);
      if (left >= direct) part.b = {packed + (left - direct) * p.k, kPanel, 1};
      return part;
    }
  };

  // `p` is as tall as a tile. With `fetches`, the next tiles' rows of `a` are prefetched meanwhile.
  static void row_of_tiles(const Product<T>& p, const Panels& b, bool fetches) {
    const int64_t panels = ceil_div(p.n, kPanel);
    const int64_t step = fetches ? ceil_div(panels, kRows) * kPanel : p.n;
    const int64_t share = fetches ? ceil_div(kRows, ceil_div(p.n, step)) : 0;
    for (int64_t left = 0, fetched = 0; left < p.n; left += step) {
      for (const int64_t end = std::min(fetched + share, kRows); fetched < end; ++fetched) {
        const T* next = from(p.a, p.m + fetched, 0).data;
        for (int64_t l = 0; l < p.k; l += kLine) __builtin_prefetch(next + l, 0, 2);
      }
      const int64_t right = std::min(left + step, p.n);
      const int64_t middle = std::clamp(b.direct, left, right);
      if (left < middle) Tile::across(b.columns(p, left, middle), kPanel);
      if (middle < right) Tile::across(b.columns(p, middle, right), kPanel * p.k);
    }
  }

  // `p` is one block of `b` times all of `a`. `strips` is room to pack `a` in, or null to read it
  // in place.
  static void block(const Product<T>& p, const Panels& b, T* strips) {
    for (int64_t top = 0, height = 0; top < p.m; top += height) {
      height = p.m - top <= kMostRows ? p.m - top : kBlockRows;
      const Product<T> band = window(p, top, height, 0, p.n);
      if (strips == nullptr && p.n <= kNarrow) {
        for (int64_t j = 0; j < p.n; j += kPanel) {
          Tile::down(b.columns(band, j, std::min(j + kPanel, p.n)));
        }
        continue;
      }
      if (strips != nullptr) pack_strips(strips, band.a, height, p.k);
      for (int64_t i = 0, rows = 0, strip = 0; i < height; i += rows, ++strip) {
        rows = Tile::next_height(height - i, kRows);
        Product<T> row = window(band, i, rows, 0, p.n);
        if (strips != nullptr) row.a = {strips + strip * kRows * p.k, 1, kRows};
        row_of_tiles(row, b, p.a.column_stride == 1 && p.k >= 128 && top + i + rows + kRows <= p.m);
      }
    }
  }
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
