// Reductions. Long ones are split in halves, so a sum's error grows with the logarithm of its
// length.
#pragma once

#include <algorithm>

#include "lamina/backends/cpu/simd/packet.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

template <class T, class Combine>
class Reduction {
 public:
  // A ReduceLoop.
  static void run(void* out_memory, const void* in_memory, int64_t count, int64_t step, int64_t n,
                  int64_t stride) {
    auto* out = static_cast<T*>(out_memory);
    const auto* in = static_cast<const T*>(in_memory);
    if (step == 1) {
      for (int64_t i = 0; i < count; i += kStrip) {
        columns(out + i, in + i, std::min(kStrip, count - i), n, stride);
      }
    } else if (n == 2) {
      short_runs<2>(out, in, count, step, stride);
    } else if (n == 3) {
      short_runs<3>(out, in, count, step, stride);
    } else if (n == 4) {
      short_runs<4>(out, in, count, step, stride);
    } else if (stride == 1 && n >= kLanes<Packet<T>>) {
      for (int64_t i = 0; i < count; ++i) {
        out[i] = contiguous(in + i * step, n);
      }
    } else {
      for (int64_t i = 0; i < count; ++i) out[i] = strided(in + i * step, n, stride);
    }
  }

 private:
  // How many values one accumulator takes in turn.
  static constexpr int64_t kChain = 16;
  // How many columns are reduced together.
  static constexpr int64_t kStrip = 4096 / sizeof(T);
  static constexpr Combine kCombine{};

  template <int kLength>
  static void short_runs(T* out, const T* in, int64_t count, int64_t step, int64_t stride) {
    for (int64_t i = 0; i < count; ++i, in += step) {
      T total = in[0];
      for (int j = 1; j < kLength; ++j) total = kCombine(total, in[j * stride]);
      out[i] = total;
    }
  }

  // Combines the `n` packets that lie `stride` elements apart.
  template <class P>
  [[gnu::always_inline]] static P chains(const P first, const T* in, int64_t n, int64_t stride) {
    P a = first;
    int64_t i = 1;
    if (n >= 4) {
      P b = load<P>(in + stride);
      P c = load<P>(in + 2 * stride);
      P d = load<P>(in + 3 * stride);
      for (i = 4; i + 4 <= n; i += 4) {
        a = kCombine(a, load<P>(in + i * stride));
        b = kCombine(b, load<P>(in + (i + 1) * stride));
        c = kCombine(c, load<P>(in + (i + 2) * stride));
        d = kCombine(d, load<P>(in + (i + 3) * stride));
      }
      a = kCombine(kCombine(a, b), kCombine(c, d));
    }
    for (; i < n; ++i) a = kCombine(a, load<P>(in + i * stride));
    return a;
  }

  template <class P>
  [[gnu::noinline]] static P halves(const T* in, int64_t n, int64_t stride) {
    const int64_t half = n / 8 * 4;
    const P first = tree<P>(in, half, stride);
    return kCombine(first, tree<P>(in + half * stride, n - half, stride));
  }

  template <class P>
  [[gnu::always_inline]] static P tree(const T* in, int64_t n, int64_t stride) {
    return n > 4 * kChain ? halves<P>(in, n, stride) : chains(load<P>(in), in, n, stride);
  }

  static T strided(const T* in, int64_t n, int64_t stride) { return tree<T>(in, n, stride); }

  static T contiguous(const T* in, int64_t n) {
    using P = Packet<T>;
    T lanes[kLanes<P>];
    store(lanes, tree<P>(in, n / kLanes<P>, kLanes<P>));
#pragma GCC unroll 4
    for (int64_t width = kLanes<P> / 2; width > 0; width /= 2) {
      for (int64_t i = 0; i < width; ++i) lanes[i] = kCombine(lanes[i], lanes[i + width]);
    }
    const int64_t rest = n % kLanes<P>;
    return rest == 0 ? lanes[0] : kCombine(lanes[0], chains(in[n - rest], in + n - rest, rest, 1));
  }

  // A few rows, each read from left to right.
  template <class P>
  static void few_rows(T* out, const T* in, int64_t count, int64_t n, int64_t stride) {
    if constexpr (1 < kLanes<P>) {
      if (count < kLanes<P>) return few_rows<Narrower<P>>(out, in, count, n, stride);
    }
    for (int64_t next = 0; next < count; next += kLanes<P>) {
      const int64_t i = std::min(next, count - kLanes<P>);
      store(out + i, chains(load<P>(in + i), in + i, n, stride));
    }
  }

  static void columns(T* out, const T* in, int64_t count, int64_t n, int64_t stride) {
    // Long rows are streams for the prefetcher, which follows only so many.
    const int64_t rows = stride * sizeof(T) > 256 ? kChain : 4 * kChain;
    if (n <= rows) return few_rows<Packet<T>>(out, in, count, n, stride);
    split_columns(out, in, count, n, stride);
  }

  [[gnu::noinline]] static void split_columns(T* out, const T* in, int64_t count, int64_t n,
                                              int64_t stride) {
    T second[kStrip];
    const int64_t half = n / 8 * 4;
    columns(out, in, count, half, stride);
    columns(second, in + half * stride, count, n - half, stride);
    for (int64_t i = 0; i < count; ++i) out[i] = kCombine(out[i], second[i]);
  }
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
