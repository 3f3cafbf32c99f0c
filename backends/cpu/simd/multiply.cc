// Chooses the method for a product, and shares it among the threads.
//
// The method, and with it the order of each sum, follows from one product's sizes and strides. Only
// then is the work cut up, so a result's bits do not depend on the threads.
#include "lamina/backends/cpu/simd/multiply.h"

#include <limits>

#include "lamina/backends/cpu/simd/blocked_product.h"
#include "lamina/backends/cpu/simd/half_blocked_product.h"
#include "lamina/backends/cpu/simd/half_thin_product.h"
#include "lamina/backends/cpu/simd/streamed_product.h"
#include "lamina/backends/cpu/simd/thin_product.h"
#include "lamina/backends/cpu/simd/winograd.h"
#include "lamina/backends/cpu/threads/grain.h"

#ifndef LAMINA_HALF_GEMM_SYMBOL
#define LAMINA_HALF_GEMM_SYMBOL lamina_half_gemm_baseline
#endif

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {
namespace {

template <class T>
class Multiplier {
 public:
  static void run(const Product<T>& first, const Stack& stack) {
    if (first.m == 0 || first.n == 0) return;
    const int64_t cost = product_cost(first.m, first.n, first.k);
    if (stack.count == 1 || !is_large(stack.count, cost) || !shares_whole(stack.count, cost)) {
      return run_members(first, stack, cost);
    }
    share(stack.count, cost, [&](int64_t begin, int64_t end) {
      run_members(member(first, stack, begin),
                  {end - begin, stack.a_step, stack.b_step, stack.c_step}, cost);
    });
  }

 private:
  using Blocked = BlockedProduct<T>;
  using Thin = ThinProduct<T>;
  using StackLoop = void (*)(const Product<T>&, const Stack&);

  static constexpr int64_t kWidth = Tiles<T>::kWidth;
  static constexpr int64_t kPanel = Tiles<T>::kPanel;
  static constexpr int64_t kRows = Tiles<T>::kRows;

  // The specialised loop for a product that is small or has few terms, or null for any other.
  static StackLoop stack_loop(const Product<T>& p) {
    if (p.k == 0 || (p.k <= 4 && p.n <= 4 && p.m <= 16)) {
      static constexpr StackLoop kByDepth[] = {
          Thin::template by_element<0>, Thin::template by_element<1>, Thin::template by_element<2>,
          Thin::template by_element<3>, Thin::template by_element<4>};
      return kByDepth[p.k];
    }
    if (p.k <= 2 && p.n >= kWidth && p.b.column_stride == 1) {
      static constexpr StackLoop kByDepth[] = {Thin::template by_rows<1>,
                                               Thin::template by_rows<2>};
      return kByDepth[p.k - 1];
    }
    return p.m > 1 && p.n > 1 && Blocked::is_tiny(p) ? Blocked::run_tiny : nullptr;
  }

  static void run_members(const Product<T>& first, const Stack& stack, int64_t cost) {
    const StackLoop loop = stack_loop(first);
    if (loop != nullptr && !is_large(1, cost)) return loop(first, stack);
    for (int64_t i = 0; i < stack.count; ++i) {
      const Product<T> p = member(first, stack, i);
      if (loop != nullptr) {
        share(p.m, p.n,
              [&](int64_t begin, int64_t end) { loop(window(p, begin, end - begin, 0, p.n), {}); });
      } else if (p.k >= 2 * kShortestSlice && p.m * p.n <= 4096 && is_large(1, cost)) {
        by_slices(p);
      } else {
        multiply(p);
      }
    }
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
    if (StreamedProduct<T>::pays(p)) return StreamedProduct<T>::run(p);
    // The transposed result may fill the lanes better.
    const bool fills_lanes =
        p.a.row_stride == 1 && 4 * round_up(p.m, kWidth) * p.n < 3 * round_up(p.n, kWidth) * p.m;
    if (p.k >= 64 && fills_lanes) return by_transpose(p);
    by_tiles(p);
  }

  static void by_dots(const Product<T>& p, int64_t row_stride, int64_t column_stride) {
    constexpr int64_t kGroup = Thin::kDotRows;
    share(ceil_div(p.m, kGroup), product_cost(kGroup, p.n, p.k), [&](int64_t begin, int64_t end) {
      Product<T> part = p;
      part.m = std::min(end * kGroup, p.m) - begin * kGroup;
      part.a = from(p.a, begin * kGroup, 0);
      part.c += begin * kGroup * row_stride;
      Thin::by_dots(part, row_stride, column_stride);
    });
  }

  static void by_transpose(const Product<T>& p) {
    const Scratch<T> result(p.m * p.n);
    if (p.accumulate) transpose<Packet<T>>(result.data(), p.m, p.c, p.c_stride, p.n, p.m);
    by_tiles({p.n, p.m, p.k, transposed(p.b), transposed(p.a), result.data(), p.m, p.accumulate});
    transpose<Packet<T>>(p.c, p.c_stride, result.data(), p.m, p.m, p.n);
  }

  // A small result of many terms is the sum of products over slices of the terms.
  static constexpr int64_t kShortestSlice = 1024;
  static void by_slices(const Product<T>& p) {
    const auto slices =
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::min<int64_t>(p.k / kShortestSlice, 32)));
    const int64_t size = round_up(p.m * p.n, 16);
    const Scratch<T> sums(slices * size);
    const int64_t depth = round_up(ceil_div(p.k, slices), 16);
    parallel_for(slices, 1, [&](int64_t begin, int64_t end) {
      for (int64_t s = begin; s < end; ++s) {
        multiply({p.m, p.n, std::min(depth, p.k - s * depth), from(p.a, 0, s * depth),
                  from(p.b, s * depth, 0), sums.data() + s * size, p.n, false});
      }
    });
    for (int64_t i = 0; i < p.m; ++i) {
      T* out = p.c + i * p.c_stride;
      for (int64_t s = 0; s < slices; ++s) {
        const T* row = sums.data() + s * size + i * p.n;
        for (int64_t j = 0; j < p.n; ++j) out[j] = s > 0 || p.accumulate ? out[j] + row[j] : row[j];
      }
    }
  }

  struct Grid {
    int64_t rows;
    int64_t columns;
  };

  // Each chunk packs the columns of `b` that it needs, and reads or packs the rows of `a` once for
  // each block of columns. This picks the grid with the lowest such cost for its largest chunk.
  static Grid grid_for(const Product<T>& p, int64_t threads) {
    const int64_t a_weight = Blocked::packs_a(p) ? 16 : 6;
    constexpr int64_t kBWeight = 10;
    Grid best = {1, 1};
    int64_t least = std::numeric_limits<int64_t>::max();
    for (int64_t rows = 1; rows <= threads; ++rows) {
      const int64_t height = round_up(ceil_div(p.m, rows), 2);
      const int64_t width = round_up(ceil_div(p.n, threads / rows), kPanel);
      const int64_t blocks = ceil_div(width, Blocked::kBlockColumns);
      const int64_t cost = (height + kBWeight) * width + a_weight * height * blocks;
      if (cost >= least) continue;
      least = cost;
      // Cutting between blocks costs nothing, and lets one thread help another.
      best = {rows, threads / rows * (p.m > 2 * kRows ? blocks : 1)};
    }
    return best;
  }

  static void by_tiles(const Product<T>& p) {
    const int64_t depth = Blocked::block_depth(p);
    const int64_t cost = product_cost(p.m, p.n, p.k);
    const int64_t threads =
        is_large(1, cost) ? std::min<int64_t>(thread_count(), cost / kGrain) : 1;
    if (threads == 1) return Blocked::run(p, depth);
    const Grid grid = grid_for(p, threads);
    const int64_t height = round_up(ceil_div(p.m, grid.rows), 2);
    const int64_t width = round_up(ceil_div(p.n, grid.columns), kPanel);
    const int64_t across = ceil_div(p.n, width);
    const int64_t chunks = ceil_div(p.m, height) * across;
    parallel_for(chunks, 1, [&](int64_t begin, int64_t end) {
      if (end - begin == chunks) return Blocked::run(p, depth);
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        const int64_t top = chunk / across * height;
        const int64_t left = chunk % across * width;
        Blocked::run(window(p, top, std::min(height, p.m - top), left, std::min(width, p.n - left)),
                     depth);
      }
    });
  }
};

template <class Half>
void multiply_halves(const HalfProduct& product) {
  LineProduct<Half> p(product);
  const LineProduct<Half> swapped = p.swapped();
  if (HalfThinProduct<Half>::suits(p)) return HalfThinProduct<Half>::run(p);
  if (HalfThinProduct<Half>::suits(swapped)) return HalfThinProduct<Half>::run(swapped);
  // In a linear layer on a small batch, transposing the result costs less than packing the weight.
  if (p.b.column_stride == 1 && p.terms >= 64 && p.a.lines <= 32 && p.b.lines >= 4 * p.a.lines)
    p = swapped;
#ifdef __AVX512F__
  if constexpr (std::is_same_v<Half, BFloat16>) {
    if (Pairing::is_available() && HalfBlockedProduct<Half, Pairing>(p).run()) return;
  }
#endif
  HalfBlockedProduct<Half, Widening<Half>>(p).run();
}

}  // namespace

extern "C" void LAMINA_HALF_GEMM_SYMBOL(const HalfProduct& product) {
  product.is_bfloat16 ? multiply_halves<BFloat16>(product) : multiply_halves<Float16>(product);
}

template <class T>
void multiply(const Product<T>& first, const Stack& stack) {
  Multiplier<T>::run(first, stack);
}

template <class T>
void multiply_listed(const Product<T>& p, const RowLists& lists) {
  constexpr int64_t kGroup = 4 * Tiles<T>::kRows;
  // The rows of a listed `a` overlap, so more of them fit the cache.
  const int64_t block_rows = (lists.a != nullptr ? 24 : 8) * kGroup;
  share(ceil_div(p.m, kGroup), product_cost(kGroup, p.n, p.k), [&](int64_t begin, int64_t end) {
    const int64_t bottom = std::min(end * kGroup, p.m);
    for (int64_t top = begin * kGroup; top < bottom; top += block_rows) {
      BlockedProduct<T>::run_listed(window(p, top, std::min(block_rows, bottom - top), 0, p.n),
                                    {lists.a != nullptr ? lists.a + top : nullptr, lists.b});
    }
  });
}

bool convolve_3x3(const Convolution3x3& convolution) { return Winograd(convolution).run(); }

template void multiply(const Product<float>&, const Stack&);
template void multiply(const Product<double>&, const Stack&);
template void multiply_listed(const Product<float>&, const RowLists&);
template void multiply_listed(const Product<double>&, const RowLists&);

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
