// How a product reads 16-bit floats. A format turns them into words of 32 bits, which are held as
// floats, and says how a tile multiplies two packets of words.
#pragma once

#include <algorithm>

#include "lamina/backends/cpu/simd/product.h"
#include "lamina/core/types/half.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

using Floats = Packet<float>;
inline constexpr int64_t kFloats = kLanes<Floats>;
using Words [[gnu::vector_size(sizeof(Floats))]] = uint32_t;
// The elements of a cache line.
inline constexpr int64_t kHalvesPerLine = 32;

// A packet's worth of elements, each in the low half of a word.
inline Words load_extended(const uint16_t* from) {
#if defined(__AVX512F__)
  return (Words)_mm512_cvtepu16_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(__AVX2__)
  return (Words)_mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif defined(__SSE2__)
  return (Words)_mm_unpacklo_epi16(_mm_loadu_si64(from), _mm_setzero_si128());
#else
  using Halves [[gnu::vector_size(sizeof(Floats) / 2)]] = uint16_t;
  Halves halves;
  std::memcpy(&halves, from, sizeof halves);
  return __builtin_convertvector(halves, Words);
#endif
}

// A packet's worth of elements, as floats.
template <class Half>
Floats load_widened(const uint16_t* from) {
  if constexpr (std::is_same_v<Half, BFloat16>) {
    return std::bit_cast<Floats>(load_extended(from) << 16);
  } else {
#if defined(__AVX512F__)
    return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(__AVX2__) && defined(__F16C__)
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif defined(__aarch64__)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    // Moved into a float's fields, a finite value is too small by a factor of 2^112.
    const Words bits = load_extended(from);
    const Words magnitude = (bits & 0x7fff) << 13;
    const auto finite = std::bit_cast<Words>(std::bit_cast<Floats>(magnitude) * 0x1p112F);
    const Words not_finite = (magnitude + 0x00800000) >> 28;
    return std::bit_cast<Floats>(finite | (-not_finite & 0x7f800000) | (bits & 0x8000) << 16);
#endif
  }
}

// The first `count` of `kCount` elements, and zeros after them. It reads no more than those.
template <int64_t kCount>
struct Padded {
  Padded(const uint16_t* from, int64_t count, int64_t stride = 1) {
    for (int64_t i = 0; i < count; ++i) elements[i] = from[i * stride];
  }
  uint16_t elements[kCount] = {};
};

// A word is one element, as a float.
template <class Half>
class Widening {
 public:
  static constexpr int64_t kTerms = 1;

  static Floats multiply_add(Floats a, Floats b, Floats sum) { return eigen::pmadd(a, b, sum); }

  // A packet of words for consecutive terms of one line.
  Floats along(const uint16_t* terms) const { return load_widened<Half>(terms); }
  // A packet of words for one term of consecutive lines.
  Floats across(const uint16_t* first, const uint16_t* /*second*/) const {
    return load_widened<Half>(first);
  }
};

#ifdef __AVX512F__

// A word is two consecutive bfloat16 terms, for the dot-product instruction of AVX512_BF16. That
// takes subnormal factors and sums for zero, so this also finds the least exponent that it reads.
class Pairing {
 public:
  static constexpr int64_t kTerms = 2;

  static bool is_available() { return __builtin_cpu_supports("avx512bf16"); }

  // In assembly, since the compiler must not use this extension anywhere else.
  static Floats multiply_add(Floats a, Floats b, Floats sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }

  Floats along(const uint16_t* terms) { return noted((Elements)_mm512_loadu_si512(terms)); }
  Floats across(const uint16_t* first, const uint16_t* second) {
    return noted((Elements)(load_extended(first) | load_extended(second) << 16));
  }

  // The least exponent field of the elements so far that are not zero, or 256 if all are.
  int least_exponent() const {
    uint16_t least = UINT16_MAX;
    for (int lane = 0; lane < 2 * kFloats; ++lane) least = std::min<uint16_t>(least, least_[lane]);
    return (least + 1) >> 8;
  }

  // Whether nothing is subnormal in a product of factors with these least exponents. An element
  // with the field e is a multiple of 2^(e - 134), and sums of multiples of 2^-126 are such too.
  static bool is_exact(int a, int b) { return a > 0 && b > 0 && (a - 134) + (b - 134) >= -126; }

 private:
  using Elements [[gnu::vector_size(64)]] = uint16_t;

  // Doubling drops the sign, and subtracting one makes a zero the greatest.
  Floats noted(Elements elements) {
    const Elements key = elements + elements - 1;
    least_ = key < least_ ? key : least_;
    return (Floats)elements;
  }

  Elements least_ = ~Elements{};
};

#endif

// A HalfProduct in which the factors are alike, so that they can change places. A factor's rows
// are its lines, which are the rows of `a` or the columns of `b`, and its columns are the terms.
template <class Half>
struct LineProduct {
  struct Factor : MatrixRef<uint16_t> {
    int64_t lines;
    // How far apart its lines are in the result.
    int64_t result_stride;
  };

  explicit LineProduct(const HalfProduct& p)
      : a{p.a, p.m, p.n}, b{transposed(p.b), p.n, 1}, terms(p.k), result(p.c), is_wide(p.is_wide) {}

  LineProduct swapped() const {
    LineProduct other = *this;
    std::swap(other.a, other.b);
    return other;
  }

  // Prefetches the place of such sums as `store_sums` takes.
  void fetch_result(int64_t i, int64_t j, int64_t count) const {
    const int64_t bytes = is_wide ? 4 : 2;
    for (int64_t s = 0; s < count; s += 64 / bytes)
      fetch_at(result, (i * a.result_stride + (j + s) * b.result_stride) * bytes);
  }

  // Stores the sums for line `i` of `a`, and `count` lines of `b` from `j` on.
  void store_sums(int64_t i, int64_t j, const float* sums, int64_t count) const {
    const int64_t stride = b.result_stride;
    const auto store_as = [&](auto* out, auto convert) {
      out += i * a.result_stride + j * stride;
      if (stride == 1) {
        std::transform(sums, sums + count, out, convert);
      } else {
        for (int64_t s = 0; s < count; ++s) out[s * stride] = convert(sums[s]);
      }
    };
    if (is_wide) return store_as(static_cast<float*>(result), [](float sum) { return sum; });
    store_as(static_cast<uint16_t*>(result), [](float sum) { return Half(sum).bits; });
  }

  Factor a, b;
  int64_t terms;
  void* result;
  bool is_wide;
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
