// The dtypes, by the names that graphs print, and arithmetic as ops/primitives.h defines it.
#pragma once

#include "formulas.h"
#include "machine.cuh"

namespace lamina::internal::gpu::device {

using u8 = unsigned char;
using i8 = signed char;
using i16 = short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 {
  unsigned short bits;
};
struct bf16 {
  unsigned short bits;
};
struct f8e4m3fn {
  u8 bits;
};
struct f8e5m2 {
  u8 bits;
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;
template <class T>
constexpr bool kReal = kSame<T, f32> || kSame<T, f64>;

// A bit cast, of the low bytes if `To` is shorter.
template <class To, class From>
To bits_as(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

inline f64 not_a_number() { return bits_as<f64>(0x7ff8000000000000ULL); }

// Memory that another library wrote may hold any byte but 0 for true.
template <>
inline bool read<bool>(const void* base, Int offset) {
  return read<u8>(base, offset) != 0;
}

// ---- Conversions, as in core/types/dtype.h.

// The value, in the type that it is computed in.
template <class T>
T widen(T x) {
  return x;
}
inline f32 widen(f16 x) { return float_of_half(x.bits); }
inline f32 widen(bf16 x) { return bits_as<f32>(u32{x.bits} << 16); }
inline f32 widen(f8e5m2 x) { return float_of_half(x.bits << 8); }
inline f32 widen(f8e4m3fn x) {
  const int magnitude = x.bits & 0x7f;
  return float_of_half((x.bits & 0x80) << 8 | (magnitude == 0x7f ? 0x7e00 : magnitude << 7)) * 256;
}

template <class T>
using Wide = decltype(widen(T{}));

template <int kFraction, int kBias, int kLargestCode>
u8 float8_code(f64 value) {
  const int sign = bits_as<u64>(value) >> 63 << 7;
  if (value != value) return sign | 0x7f;
  const f64 magnitude = fmin(fabs(value), 1048576.0);
  const int own = static_cast<int>(bits_as<u64>(magnitude) >> 52) - 1023;
  const int exponent = own > 1 - kBias ? own : 1 - kBias;
  const int steps = static_cast<int>(rint(ldexp(magnitude, kFraction - exponent)));
  const int code = ((exponent + kBias - 1) << kFraction) + steps;
  return sign | (code < kLargestCode ? code : kLargestCode);
}

// `From` is a type that values are computed in, never a narrow float.
template <class To, class From>
To convert(From x) {
  if constexpr (kSame<To, f16>) {
    return {half_of_float(static_cast<f32>(x))};
  } else if constexpr (kSame<To, bf16>) {
    const u32 word = bits_as<u32>(static_cast<f32>(x));
    const u32 rounded = x != x ? word | 0x400000U : word + 0x7fffU + (word >> 16 & 1U);
    return {static_cast<unsigned short>(rounded >> 16)};
  } else if constexpr (kSame<To, f8e4m3fn>) {
    return {float8_code<3, 7, 0x7e>(x)};
  } else if constexpr (kSame<To, f8e5m2>) {
    return {float8_code<2, 15, 0x7c>(x)};
  } else if constexpr (kReal<From> && !kReal<To> && !kSame<To, bool>) {
    if (fabs(x) < From(0x1p63)) return static_cast<To>(static_cast<i64>(x));
    return static_cast<To>(x > 0 ? ~0ULL >> 1 : (x < 0 ? 1ULL << 63 : 0));
  } else {
    return static_cast<To>(x);
  }
}

template <class T>
Wide<T> load(const void* base, Int offset) {
  return widen(read<T>(base, offset));
}

template <class T, class From>
void store(void* base, Int offset, From value) {
  write(base, offset, convert<T>(value));
}

// ---- The formulas that sums, products and extremes are made of.

// clang-format off
template <class T> T add(T a, T b) { return formulas::wrapping_add(a, b); }
template <class T> T mul(T a, T b) { return formulas::wrapping_mul(a, b); }
template <class T> T scale(T a, T b) { return formulas::Scale::of(formulas::PlainOperations(), a, b); }
template <class T> T maximum(T a, T b) { return formulas::Maximum::of(formulas::PlainOperations(), a, b); }
template <class T> T minimum(T a, T b) { return formulas::Minimum::of(formulas::PlainOperations(), a, b); }
// clang-format on

// An unsigned number that orders as the value does, with the zeros equal and NaN last. It has 32
// bits, or 64 for a type of that size.
template <class T>
u64 sort_key(T x) {
  constexpr u64 kMiddle = sizeof(T) == 8 ? 1ULL << 63 : 1ULL << 31;
  if constexpr (kReal<T>) {
    if (x != x) return kMiddle + (kMiddle - 1);
    u64 magnitude = 0;
    if constexpr (sizeof(T) == 8)
      magnitude = bits_as<u64>(fabs(x));
    else
      magnitude = bits_as<u32>(fabs(x));
    return x < 0 ? kMiddle - magnitude : kMiddle + magnitude;
  } else {
    return kMiddle + static_cast<u64>(x);
  }
}

}  // namespace lamina::internal::gpu::device
