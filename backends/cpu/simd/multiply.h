// Matrix products.
//
// A tile of the result stays in registers while it takes rows of `b` times single elements of `a`.
// So `a` may have any strides, and `b` is copied into panels only where that pays or its rows are
// not contiguous. A result of very few rows or columns is a set of dot products instead.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "lamina/backends/cpu/loops.h"
#include "lamina/backends/cpu/simd/packet.h"
#include "lamina/backends/cpu/simd/transpose.h"
#include "lamina/core/memory.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count)
      : bytes_(count * sizeof(T)),
        data_(bytes_ <= sizeof(local_) ? local_ : static_cast<T*>(allocate_host(bytes_))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (data_ != local_) free_host(data_, bytes_);
  }

  T* data() const { return data_; }

 private:
  alignas(kAlignment) T local_[8192 / sizeof(T)];
  size_t bytes_;
  T* data_;
};

template <class T>
class Multiplier {
 public:
  static void run(const Product<T>& first, const Stack& stack) {
    if (first.m == 0 || first.n == 0) return;
    if (first.k == 0 || (first.k <= 4 && first.n <= 4 && (first.n > 1 || first.m <= 16))) {
      static constexpr std::array kByDepth = {by_element<0>, by_element<1>, by_element<2>,
                                              by_element<3>, by_element<4>};
      return kByDepth[first.k](first, stack);
    }
    for (int64_t i = 0; i < stack.count; ++i) multiply(member(first, stack, i));
  }

 private:
  using P = Packet<T>;
  using Matrix = MatrixRef<T>;

  static constexpr int64_t kWidth = kLanes<P>;
  static constexpr int64_t kLine = 64 / sizeof(T);
  // A tile takes three quarters of the registers: 12 of 16, or with AVX-512, 24 of 32.
  static constexpr int64_t kTileRows = 6;
  static constexpr int64_t kTilePackets = sizeof(P) == 64 ? 4 : 2;
  static constexpr int64_t kPanel = kTilePackets * kWidth;
  // A block of `b` stays in the second-level cache, and a tile's rows of `a` in the first.
  static constexpr int64_t kBlockDepth = 256;
  static constexpr int64_t kBlockColumns = 1024 / sizeof(T);
  static constexpr int64_t kBlockRows = 8 * kTileRows;

  static Matrix transposed(const Matrix& x) { return {x.data, x.column_stride, x.row_stride}; }
  static Matrix from(const Matrix& x, int64_t row, int64_t column) {
    return {x.data + row * x.row_stride + column * x.column_stride, x.row_stride, x.column_stride};
  }

  static Product<T> member(Product<T> p, const Stack& stack, int64_t index) {
    p.a.data += index * stack.a_step;
    p.b.data += index * stack.b_step;
    p.c += index * stack.c_step;
    return p;
  }

  static void multiply(const Product<T>& p) {
    if (p.n == 1 && p.m > 1 && p.a.row_stride == 1 && p.c_stride == 1) {
      return by_tiles({1, p.m, p.k, transposed(p.b), transposed(p.a), p.c, p.m, p.accumulate});
    }
    if (p.k >= kWidth && p.a.column_stride == 1 && p.n <= (p.k >= 64 ? 4 : 1)) {
      return by_dots(p, p.c_stride, 1);
    }
    if (p.k >= kWidth && p.b.row_stride == 1 && p.m <= (p.k >= 64 ? 4 : 2)) {
      return by_dots({p.n, p.m, p.k, transposed(p.b), transposed(p.a), p.c, 0, p.accumulate}, 1,
                     p.c_stride);
    }
    by_tiles(p);
  }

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

  // ---- Dot products.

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
        rows = p.m - i >= 4 ? 4 : 1;
        for (int64_t j = 0; j < p.n; ++j) {
          T totals[4];
          (rows == 4 ? dots<4> : dots<1>)(totals, from(p.a, i, l).data, p.a.row_stride,
                                          from(b, 0, j).data, depth);
          for (int64_t r = 0; r < rows; ++r) {
            T& out = p.c[(i + r) * row_stride + j * column_stride];
            out = p.accumulate || l > 0 ? out + totals[r] : totals[r];
          }
        }
      }
    }
  }

  // ---- Tiles.

  // `p.m` is `kRows`, and `p.n` needs `kPackets`. The rows of `b` are padded to whole packets.
  template <int kRows, int kPackets>
  static void tile(const Product<T>& p) {
    const Matrix a = p.a;
    const T* const b = p.b.data;
    const int64_t b_stride = p.b.row_stride;
    const int64_t depth = p.k;
    T* const c = p.c;
    const int64_t c_stride = p.c_stride;
    // Stores wait for their lines one after another, while these all arrive together.
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kPackets * kWidth; v += kLine) __builtin_prefetch(c + r * c_stride + v);
    }
    P sums[kRows][kPackets] = {};
#pragma GCC unroll 2
    for (int64_t l = 0; l < depth; ++l) {
      P row[kPackets];
#pragma GCC unroll 8
      for (int v = 0; v < kPackets; ++v) row[v] = load<P>(b + l * b_stride + v * kWidth);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const P factor = broadcast<P>(a.data + l * a.column_stride + r * a.row_stride);
#pragma GCC unroll 8
        for (int v = 0; v < kPackets; ++v) sums[r][v] = eigen::pmadd(factor, row[v], sums[r][v]);
      }
    }
    const bool accumulate = p.accumulate;
    const int64_t last_lanes = p.n - (kPackets - 1) * kWidth;
    const FirstLanes<T> last(last_lanes);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
      for (int v = 0; v < kPackets; ++v) {
        T* out = c + r * c_stride + v * kWidth;
        if (v + 1 < kPackets || last_lanes == kWidth) {
          store(out, accumulate ? load<P>(out) + sums[r][v] : sums[r][v]);
        } else {
          last.store(out, accumulate ? last.load(out) + sums[r][v] : sums[r][v]);
        }
      }
    }
  }

  // A tile of any size up to the largest.
  static void any_tile(const Product<T>& p) {
    static constexpr auto kTiles = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::array{&tile<kIndex / kTilePackets + 1, kIndex % kTilePackets + 1>...};
    }
    (std::make_index_sequence<kTileRows * kTilePackets>());
    kTiles[(p.m - 1) * kTilePackets + (p.n - 1) / kWidth](p);
  }

  // Copies b [depth, columns] into panels [depth, kPanel], the last padded with zeros.
  static void pack_panels(T* out, const Matrix& b, int64_t depth, int64_t columns) {
    int64_t j = 0;
    if (b.column_stride == 1) {
      j = columns / kPanel * kPanel;
      for (int64_t top = 0; top < depth; top += 8) {
        const int64_t bottom = std::min(top + 8, depth);
        for (int64_t i = 0; i < j; i += kPanel) {
          for (int64_t l = top; l < bottom; ++l) {
            const T* row = from(b, l, i).data;
            for (int64_t v = 0; v < kPanel; v += kWidth) {
              store(out + i * depth + l * kPanel + v, load<P>(row + v));
            }
          }
        }
      }
    }
    for (; j < columns; j += kPanel) {
      const int64_t width = std::min(kPanel, columns - j);
      T* panel = out + j * depth;
      if (width % kWidth != 0) {
        for (int64_t l = 0; l < depth; ++l)
          store(panel + l * kPanel + width / kWidth * kWidth, P{});
      }
      if (b.row_stride == 1) {
        transpose<P>(panel, kPanel, from(b, 0, j).data, b.column_stride, depth, width);
        continue;
      }
      for (int64_t i = 0; i < width; ++i) {
        for (int64_t l = 0; l < depth; ++l) panel[l * kPanel + i] = *from(b, l, j + i).data;
      }
    }
  }

  // Copies `strips` tiles' rows of a column-major `a`, each into [depth, kTileRows].
  static void pack_strips(T* out, const Matrix& a, int64_t strips, int64_t depth) {
    for (int64_t l = 0; l < depth; ++l) {
      for (int64_t s = 0; s < strips; ++s) {
        std::memcpy(out + (s * depth + l) * kTileRows, from(a, s * kTileRows, l).data,
                    kTileRows * sizeof(T));
      }
    }
  }

  // `p` is one block of `b` times all of `a`. The first `direct` columns of `b` are read in place,
  // and the others from `panels`. `strips` is room to pack `a` in, or null to read it in place.
  static void block(const Product<T>& p, int64_t direct, const T* panels, T* strips) {
    const bool fetches = p.a.column_stride == 1 && p.k >= 128;
    const int64_t share = (kTileRows * kPanel + p.n - 1) / p.n;
    for (int64_t top = 0; top < p.m; top += kBlockRows) {
      const int64_t height = std::min(kBlockRows, p.m - top);
      if (strips != nullptr) pack_strips(strips, from(p.a, top, 0), height / kTileRows, p.k);
      for (int64_t i = 0; i < height; i += kTileRows) {
        const int64_t rows = std::min(kTileRows, height - i);
        const Matrix a = strips != nullptr && rows == kTileRows
                             ? Matrix{strips + i * p.k, 1, kTileRows}
                             : from(p.a, top + i, 0);
        T* c = p.c + (top + i) * p.c_stride;
        int64_t fetched = 0;
        for (int64_t j = 0; j < p.n; j += kPanel) {
          const Matrix b =
              j < direct ? from(p.b, 0, j) : Matrix{panels + (j - direct) * p.k, kPanel, 1};
          // Meanwhile a part of the next tiles' rows of `a` is on its way.
          if (fetches && top + i + 2 * kTileRows <= p.m) {
            for (int64_t end = std::min(fetched + share, kTileRows); fetched < end; ++fetched) {
              const T* next = from(p.a, top + i + kTileRows + fetched, 0).data;
              for (int64_t l = 0; l < p.k; l += kLine) __builtin_prefetch(next + l, 0, 2);
            }
          }
          any_tile({rows, std::min(kPanel, p.n - j), p.k, a, b, c + j, p.c_stride, p.accumulate});
        }
      }
    }
  }

  static void by_tiles(const Product<T>& p) {
    // `b` is read in place if it is small, or if too few tiles read it to repay a copy.
    const bool small = p.k * p.b.row_stride * static_cast<int64_t>(sizeof(T)) <= 16384;
    const bool in_place = p.b.column_stride == 1 && (small || p.m <= 2 * kTileRows);
    const bool streams = in_place && !small && p.n > 4 * kPanel;
    const bool packs_a = p.a.row_stride == 1 && p.a.column_stride > 32 && p.n > 2 * kPanel;

    // Rows that are read in place are streams for the prefetcher, which follows only so many.
    const int64_t depth_limit = streams ? 16 : kBlockDepth;
    const int64_t blocks = (p.k + depth_limit - 1) / depth_limit;
    const int64_t block_depth = (p.k + blocks - 1) / blocks;
    const int64_t block_columns = in_place ? 16 * kBlockColumns : kBlockColumns;
    const int64_t packed_columns =
        in_place ? kPanel : std::min(block_columns, (p.n + kPanel - 1) / kPanel * kPanel);
    const Scratch<T> scratch(block_depth * (packed_columns + (packs_a ? kBlockRows : 0)));
    T* panels = scratch.data();
    T* strips = packs_a ? panels + block_depth * packed_columns : nullptr;

    for (int64_t j = 0; j < p.n; j += block_columns) {
      const int64_t columns = std::min(block_columns, p.n - j);
      const int64_t direct =
          !in_place ? 0 : (columns % kWidth == 0 ? columns : columns / kPanel * kPanel);
      for (int64_t l = 0; l < p.k; l += block_depth) {
        const int64_t depth = std::min(block_depth, p.k - l);
        if (direct < columns)
          pack_panels(panels, from(p.b, l, j + direct), depth, columns - direct);
        block({p.m, columns, depth, from(p.a, 0, l), from(p.b, l, j), p.c + j, p.c_stride,
               p.accumulate || l > 0},
              direct, panels, strips);
      }
    }
  }
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
