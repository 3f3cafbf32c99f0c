// The distributions of kRandom, as its decomposition defines them.
#pragma once

#include "map.cuh"

namespace lamina::internal::gpu::device {

// Stores `shape(word)` for each element, where `word(k)` is the word k * count after its own.
template <class Out, class Shaper>
void draw(const RandomArguments& r, Shaper shape) {
  for_each_index(r.draws * r.count, [&](Int place) {
    Int key = place;
    const Int position = take_coordinate(key, r.count);
    const u64 seed = read<u64>(r.keys, 2 * key);
    const u64 counter = read<u64>(r.keys, 2 * key + 1);
    store<Out>(r.out, place,
               shape([&](Int k) { return random_word(seed, counter, position + k * r.count); }));
  });
}

inline i64 low_bits(u64 word, int count) { return static_cast<i64>(word & ((1ULL << count) - 1)); }

// The word's low bits, as a fraction.
template <class T>
T fraction(u64 word, int digits) {
  return static_cast<T>(low_bits(word, digits)) * (1 / static_cast<T>(1ULL << digits));
}

template <class T>
T box_muller(T level, T turn) {
  return ::sqrt(::log(level) * T(-2)) * ::cos(turn * T(6.283185307179586));
}

template <class Out>
void draw_uniform(const RandomArguments& r) {
  draw<Out>(r, [&](auto word) { return fraction<Wide<Out>>(word(0), r.digits); });
}

template <class Out>
void draw_normal(const RandomArguments& r) {
  draw<Out>(r, [](auto word) {
    const u64 first = word(0);
    if constexpr (kSame<Out, f64>) {
      return box_muller(1 - fraction<f64>(first, 53), fraction<f64>(word(1), 53));
    } else {
      return box_muller(static_cast<f32>(low_bits(first, 39) + 1) * 0x1p-39F,
                        fraction<f32>(first >> 39, 24));
    }
  });
}

template <class Out>
void draw_chance(const RandomArguments& r) {
  draw<Out>(r, [&](auto word) { return low_bits(word(0), 62) < r.range; });
}

template <class Out>
void draw_integers(const RandomArguments& r) {
  draw<Out>(r, [&](auto word) { return add(low_bits(word(0), 63) % r.range, r.low); });
}

}  // namespace lamina::internal::gpu::device
