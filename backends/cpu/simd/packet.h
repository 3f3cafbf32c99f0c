// Eigen's packets: the vectors of whichever instruction set this unit is built for. Arithmetic,
// comparisons and `?:` work on them as they do on single elements, so one function serves both.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#define EIGEN_FAST_MATH 0  // Or sqrt would be approximate.
#define EIGEN_NO_IO        // <iostream> has a static initialiser, which would run on every CPU.

#if defined(__GNUC__) && !defined(__clang__)
// Vector types as template arguments, and GCC 12's own AVX-512 headers, trigger these warnings.
#pragma GCC diagnostic ignored "-Wignored-attributes"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#include <Eigen/Core>

#ifndef LAMINA_INSTRUCTION_SET
#define LAMINA_INSTRUCTION_SET baseline
#endif

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

namespace eigen = Eigen::internal;

// The widest packet.
template <class T>
using Packet = typename eigen::packet_traits<T>::type;

template <class P>
using Element = typename eigen::unpacket_traits<P>::type;

template <class P>
inline constexpr int64_t kLanes = sizeof(P) / sizeof(Element<P>);

// The next narrower packet, and in the end a single element.
template <class P>
using Narrower =
    std::conditional_t<(sizeof(P) > 16), typename eigen::unpacket_traits<P>::half, Element<P>>;

template <class P>
P load(const Element<P>* from) {
  return eigen::ploadu<P>(from);
}

template <class P>
void store(Element<P>* to, P value) {
  eigen::pstoreu(to, value);
}

template <class P>
P splat(double value) {
  return eigen::pset1<P>(static_cast<Element<P>>(value));
}

template <class P>
P broadcast(const Element<P>* from) {
  return eigen::pset1<P>(*from);
}

// One core's bandwidth beyond its own cache is bound by latency, so it pays to prefetch. The
// address may lie beyond the array, so it is computed as an integer.
inline void fetch_ahead(const void* position) {
  constexpr uintptr_t kBytesAhead = 1024;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(position) + kBytesAhead));
}

// Reads and writes fewer than all the lanes of the widest packet, and touches no memory beyond
// them.
template <class T>
class FirstLanes {
 public:
  using P = Packet<T>;

#ifdef __AVX512F__
  explicit FirstLanes(int64_t count) : mask_((1U << count) - 1) {}

  P load(const T* from) const {
    if constexpr (sizeof(T) == 4) {
      return _mm512_maskz_loadu_ps(mask_, from);
    } else {
      return _mm512_maskz_loadu_pd(mask_, from);
    }
  }
  void store(T* to, P value) const {
    if constexpr (sizeof(T) == 4) {
      _mm512_mask_storeu_ps(to, mask_, value);
    } else {
      _mm512_mask_storeu_pd(to, mask_, value);
    }
  }

 private:
  uint16_t mask_;
#elif defined(__AVX2__)
  explicit FirstLanes(int64_t count) : words_(count * sizeof(T) / 4) {}

  P load(const T* from) const {
    const __m256i mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(words_)),
                                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    return (P)_mm256_maskload_ps(reinterpret_cast<const float*>(from), mask);
  }
  // The masked store is slower than this on many processors.
  void store(T* memory, P value) const {
    auto* to = reinterpret_cast<float*>(memory);
    __m128 rest = _mm256_castps256_ps128((__m256)value);
    if ((words_ & 4) != 0) {
      _mm_storeu_ps(to, rest);
      rest = _mm256_extractf128_ps((__m256)value, 1);
      to += 4;
    }
    if ((words_ & 2) != 0) {
      _mm_storeu_si64(to, _mm_castps_si128(rest));
      rest = _mm_movehl_ps(rest, rest);
      to += 2;
    }
    if ((words_ & 1) != 0) _mm_store_ss(to, rest);
  }

 private:
  int64_t words_;
#else
  explicit FirstLanes(int64_t count) : count_(count) {}

  P load(const T* from) const {
    T lanes[kLanes<P>] = {};
    copy(lanes, from);
    return eigen::ploadu<P>(lanes);
  }
  void store(T* to, P value) const {
    T lanes[kLanes<P>];
    eigen::pstoreu(lanes, value);
    copy(to, lanes);
  }

 private:
  void copy(T* to, const T* from) const {
#pragma GCC unroll 4
    for (int64_t chunk = kLanes<P>; chunk > 0; chunk /= 2) {
      if ((count_ & chunk) == 0) continue;
      std::memcpy(to, from, chunk * sizeof(T));
      to += chunk;
      from += chunk;
    }
  }

  int64_t count_;
#endif
};

// The magnitude of `a` with the sign of `b`.
template <class P>
P with_sign(P a, P b) {
  return eigen::por(eigen::pabs(a), eigen::pand(b, splat<P>(-0.0)));
}

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
