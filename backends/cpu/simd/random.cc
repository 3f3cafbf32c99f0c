// The inner loops of random draws: see RandomLoops.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "lamina/backends/cpu/loops/random_loops.h"
#include "lamina/backends/cpu/simd/operations.h"
#include "lamina/backends/cpu/simd/tables.h"
#include "lamina/backends/portable/philox.h"
#include "lamina/core/base/fork.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {
namespace {

using portable::Philox;

#ifdef __AVX2__
using Words [[gnu::vector_size(sizeof(Packet<double>))]] = uint64_t;
constexpr int kWordLanes = sizeof(Words) / sizeof(uint64_t);

// The low half of each word times a 32-bit factor.
Words wide_product(Words x, uint64_t factor) {
#ifdef __AVX512F__
  return (Words)_mm512_mul_epu32((__m512i)x, (__m512i)(Words() + factor));
#else
  return (Words)_mm256_mul_epu32((__m256i)x, (__m256i)(Words() + factor));
#endif
}

// Several vectors of counters hide the latency of the rounds.
constexpr int kVectors = 4;
constexpr int64_t kPairsAtOnce = int64_t{kVectors} * kWordLanes;

// Philox, with each 32-bit word in the low half of a lane. The high half is ignored.
void pairs_at_once(uint64_t seed, uint64_t counter, uint64_t first, uint64_t* out) {
  Words x[kVectors][4];
  for (int v = 0; v < kVectors; ++v) {
    Words pairs = {};
    for (int lane = 0; lane < kWordLanes; ++lane) pairs[lane] = v * kWordLanes + lane;
    x[v][0] = pairs + first;
    x[v][1] = x[v][0] >> 32;
    x[v][2] = Words() + counter;
    x[v][3] = x[v][2] >> 32;
  }
  for (uint64_t round = 0; round < Philox::kRounds; ++round) {
    for (Words* y : x) {
      const Words one = wide_product(y[0], Philox::kFirstFactor);
      const Words other = wide_product(y[2], Philox::kSecondFactor);
      y[0] = (other >> 32) ^ y[1] ^ (seed + round * Philox::kFirstStep);
      y[1] = other;
      y[2] = (one >> 32) ^ y[3] ^ ((seed >> 32) + round * Philox::kSecondStep);
      y[3] = one;
    }
  }
  uint64_t halves[2][kPairsAtOnce];
  for (int64_t v = 0; v < kVectors; ++v) {
    for (int64_t h = 0; h < 2; ++h) {
      const Words joined = (x[v][2 * h] & 0xFFFFFFFF) | x[v][2 * h + 1] << 32;
      std::memcpy(halves[h] + v * kWordLanes, &joined, sizeof joined);
    }
  }
#pragma GCC unroll 1
  for (int64_t i = 0; i < kPairsAtOnce; ++i) {
    out[2 * i] = halves[0][i];
    out[2 * i + 1] = halves[1][i];
  }
}
#endif

void words(const uint64_t* key, int64_t first, int64_t count, uint64_t* out) {
  const uint64_t seed = key[0];
  const uint64_t counter = key[1];
  const uint64_t* const end = out + count;
  int64_t pair = first / 2;
  if (first % 2 != 0 && count > 0) *out++ = portable::philox(seed, pair++, counter).second;
#ifdef __AVX2__
  for (; end - out >= 2 * kPairsAtOnce; out += 2 * kPairsAtOnce, pair += kPairsAtOnce)
    pairs_at_once(seed, counter, pair, out);
#endif
  while (out < end) {
    const portable::RandomPair bits = portable::philox(seed, pair++, counter);
    *out++ = bits.first;
    if (out < end) *out++ = bits.second;
  }
}

int64_t low_bits(uint64_t word, int count) {
  return static_cast<int64_t>(word & ((uint64_t{1} << count) - 1));
}

template <class T>
void uniform(const uint64_t* words, int digits, int64_t count, T* out) {
  using Integer = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  const T step = 1 / static_cast<T>(int64_t{1} << digits);
  for (int64_t i = 0; i < count; ++i)
    out[i] = static_cast<T>(static_cast<Integer>(low_bits(words[i], digits))) * step;
}

template <class T>
struct BoxMuller {
  PacketFunction<T> log{"log", [](T x) { return std::log(x); }};
  PacketFunction<T> cos{"cos", [](T x) { return std::cos(x); }};
};

// `level(i)` lies in (0, 1], and `turn(i)` in [0, 1).
template <class T, class Level, class Turn>
void normal(int64_t count, T* out, Level level, Turn turn) {
  using P = Packet<T>;
  constexpr int64_t kBlock = 8 * kLanes<P>;
  const auto& functions = lasting([] { return BoxMuller<T>(); });
  for (int64_t first = 0; first < count; first += kBlock) {
    const int64_t n = std::min(kBlock, count - first);
    T levels[kBlock];
    T turns[kBlock];
    // The unused lanes of the last packet must keep the functions off their slow paths.
    const int64_t last = (n - 1) / kLanes<P> * kLanes<P>;
    store(levels + last, splat<P>(0.5));
    store(turns + last, splat<P>(0.5));
    for (int64_t i = 0; i < n; ++i) {
      levels[i] = level(first + i);
      turns[i] = turn(first + i);
    }
    for (int64_t i = 0; i < n; i += kLanes<P>) {
      const P radius = eigen::psqrt(functions.log(load<P>(levels + i)) * splat<P>(-2));
      const P x = radius * functions.cos(load<P>(turns + i) * splat<P>(2 * std::numbers::pi));
      if (i + kLanes<P> <= n) {
        store(out + first + i, x);
      } else {
        FirstLanes<T>(n - i).store(out + first + i, x);
      }
    }
  }
}

void normal_floats(const uint64_t* words, int64_t count, float* out) {
  normal(
      count, out,
      [=](int64_t i) { return static_cast<float>(low_bits(words[i], 39) + 1) * 0x1p-39F; },
      [=](int64_t i) {
        return static_cast<float>(static_cast<int32_t>(low_bits(words[i] >> 39, 24))) * 0x1p-24F;
      });
}

void normal_doubles(const uint64_t* levels, const uint64_t* turns, int64_t count, double* out) {
  const auto fraction = [](uint64_t word) {
    return static_cast<double>(low_bits(word, 53)) * 0x1p-53;
  };
  normal(
      count, out, [=](int64_t i) { return 1 - fraction(levels[i]); },
      [=](int64_t i) { return fraction(turns[i]); });
}

}  // namespace

constinit const RandomLoops kRandomLoops = {words, uniform<float>, uniform<double>, normal_floats,
                                            normal_doubles};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
