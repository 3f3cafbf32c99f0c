#include "lamina/compiler/codegen/cpp/text.h"

namespace lamina::internal::ir {

std::string cpp_prelude() {
  return R"prelude(#ifndef LAMINA_CODE_PRELUDE
#define LAMINA_CODE_PRELUDE

#include <cmath>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

// Unnamed, since the types depend on the flags of each file.
namespace {
namespace lamina_code {

#define LAMINA_CODE_INLINE __attribute__((always_inline))
#define LAMINA_CODE_FUNCTION inline LAMINA_CODE_INLINE

// Integers are unsigned, so that they wrap, and are cast where their sign matters. A vector of
// bools is a mask: integers with no bits set or all.
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
template <class T>
using Mask = std::conditional_t<sizeof(T) == 4, u32, u64>;

// GCC takes a vector that is wider than a register apart lane by lane, so such a one is two halves.
template <class T, int N>
constexpr bool kSplit =
#if defined(__AVX512F__)
    sizeof(T) * N > 64;
#elif defined(__AVX2__)
    sizeof(T) * N > 32;
#else
    sizeof(T) * N > 16;
#endif

template <class T, int N, bool = kSplit<T, N>>
struct Vec {
  Vec<T, N / 2> low, high;
};
template <class T, int N>
struct Vec<T, N, false> {
  typedef T Raw __attribute__((vector_size(sizeof(T) * N)));
  Raw raw;
};

// ---- Lanes.

template <class T, int N>
LAMINA_CODE_FUNCTION T lane(const Vec<T, N>& a, int i) {
  if constexpr (kSplit<T, N>) return i < N / 2 ? lane(a.low, i) : lane(a.high, i - N / 2);
  else return a.raw[i];
}

template <class T, int First, class F, int... I>
LAMINA_CODE_FUNCTION Vec<T, sizeof...(I)> listed(const F& f, std::integer_sequence<int, I...>) {
  return {typename Vec<T, sizeof...(I)>::Raw{f(First + I)...}};
}

// Lane i is f(First + i).
template <class T, int N, int First = 0, class F>
LAMINA_CODE_FUNCTION Vec<T, N> generate(const F& f) {
  if constexpr (!kSplit<T, N>) return listed<T, First>(f, std::make_integer_sequence<int, N>());
  else return {generate<T, N / 2, First>(f), generate<T, N / 2, First + N / 2>(f)};
}

template <int N, class T>
LAMINA_CODE_FUNCTION Vec<T, N> splat(T a) {
  if constexpr (kSplit<T, N>) return {splat<N / 2>(a), splat<N / 2>(a)};
  else return {a - typename Vec<T, N>::Raw{}};
}

template <class T, int N>
LAMINA_CODE_FUNCTION Vec<T, N> lane_numbers() {
  return generate<T, N>([](int i) LAMINA_CODE_INLINE { return static_cast<T>(i); });
}

template <int I, class T, int N>
LAMINA_CODE_FUNCTION Vec<T, N> insert(const Vec<T, N>& a, T b) {
  if constexpr (!kSplit<T, N>) {
    auto raw = a.raw;
    raw[I] = b;
    return {raw};
  } else if constexpr (I < N / 2) {
    return {insert<I>(a.low, b), a.high};
  } else {
    return {a.low, insert<I - N / 2>(a.high, b)};
  }
}

template <int Which, class T, int N>
LAMINA_CODE_FUNCTION Vec<T, N / 2> half(const Vec<T, N>& a) {
  if constexpr (kSplit<T, N>) return Which == 0 ? a.low : a.high;
  else return generate<T, N / 2, Which * N / 2>([&](int i) LAMINA_CODE_INLINE { return a.raw[i]; });
}

template <class T, int N>
LAMINA_CODE_FUNCTION Vec<T, 2 * N> join(const Vec<T, N>& a, const Vec<T, N>& b) {
  if constexpr (kSplit<T, 2 * N>) return {a, b};
  else return generate<T, 2 * N>(
      [&](int i) LAMINA_CODE_INLINE { return i < N ? a.raw[i] : b.raw[i - N]; });
}

// ---- Casts and memory.

template <class To, class T>
LAMINA_CODE_FUNCTION To bits(T a) {
  To result;
  std::memcpy(&result, &a, sizeof result);
  return result;
}
template <class To, class T, int N>
LAMINA_CODE_FUNCTION Vec<To, N> bits(Vec<T, N> a) {
  if constexpr (kSplit<T, N>) return {bits<To>(a.low), bits<To>(a.high)};
  else return {reinterpret_cast<typename Vec<To, N>::Raw>(a.raw)};
}

template <class To, class T>
LAMINA_CODE_FUNCTION To convert(const T& a) {
  return static_cast<To>(a);
}
template <class To, class T, int N>
LAMINA_CODE_FUNCTION Vec<To, N> convert(const Vec<T, N>& a) {
  if constexpr (kSplit<T, N> || kSplit<To, N>) {
    return join(convert<To>(half<0>(a)), convert<To>(half<1>(a)));
  } else {
    return {__builtin_convertvector(a.raw, typename Vec<To, N>::Raw)};
  }
}

template <class T, int N>
LAMINA_CODE_FUNCTION auto load(const char* base, u64 offset) {
  if constexpr (kSplit<T, N>) {
    return Vec<T, N>{load<T, N / 2>(base, offset), load<T, N / 2>(base, offset + N / 2)};
  } else if constexpr (N > 1) {
    typename Vec<T, N>::Raw raw;
    std::memcpy(&raw, base + static_cast<i64>(offset * sizeof(T)), sizeof raw);
    return Vec<T, N>{raw};
  } else {
    T value;
    std::memcpy(&value, base + static_cast<i64>(offset * sizeof(T)), sizeof value);
    return value;
  }
}

template <class T, int N, class Mask>
LAMINA_CODE_FUNCTION auto load_if(const char* base, u64 offset, const Mask& mask) {
  if constexpr (N == 1) {
    return mask ? load<T, 1>(base, offset) : T{};
  } else {
    if (lane(mask, 0) && lane(mask, N - 1)) return load<T, N>(base, offset);
    T lanes[N];
    for (int i = 0; i < N; ++i) lanes[i] = load_if<T, 1>(base, offset + i, lane(mask, i));
    return load<T, N>(reinterpret_cast<const char*>(lanes), 0);
  }
}

template <class T>
LAMINA_CODE_FUNCTION void store(char* base, u64 offset, const T& a) {
  std::memcpy(base + static_cast<i64>(offset * sizeof(T)), &a, sizeof a);
}
template <class T, int N>
LAMINA_CODE_FUNCTION void store(char* base, u64 offset, const Vec<T, N>& a) {
  if constexpr (kSplit<T, N>) {
    store(base, offset, a.low);
    store(base, offset + N / 2, a.high);
  } else {
    const auto raw = a.raw;
    std::memcpy(base + static_cast<i64>(offset * sizeof(T)), &raw, sizeof raw);
  }
}

// `callee` begins with the function to call.
LAMINA_CODE_FUNCTION u32 call(char* callee, i64 which, char* scratch) {
  i32 (*function)(void*, i64, void*);
  std::memcpy(&function, callee, sizeof function);
  return function(callee, which, scratch);
}

// ---- Arithmetic.

#define LAMINA_CODE_OPERATOR(symbol, Result)                                                   \
  template <class T, int N>                                                                    \
  LAMINA_CODE_FUNCTION Vec<Result, N> operator symbol(const Vec<T, N>& a, const Vec<T, N>& b) { \
    if constexpr (kSplit<T, N>) return {a.low symbol b.low, a.high symbol b.high};             \
    else return {reinterpret_cast<typename Vec<Result, N>::Raw>(a.raw symbol b.raw)};          \
  }
LAMINA_CODE_OPERATOR(+, T)
LAMINA_CODE_OPERATOR(-, T)
LAMINA_CODE_OPERATOR(*, T)
LAMINA_CODE_OPERATOR(/, T)
LAMINA_CODE_OPERATOR(%, T)
LAMINA_CODE_OPERATOR(&, T)
LAMINA_CODE_OPERATOR(|, T)
LAMINA_CODE_OPERATOR(^, T)
LAMINA_CODE_OPERATOR(<<, T)
LAMINA_CODE_OPERATOR(>>, T)
LAMINA_CODE_OPERATOR(==, Mask<T>)
LAMINA_CODE_OPERATOR(!=, Mask<T>)
LAMINA_CODE_OPERATOR(<, Mask<T>)
LAMINA_CODE_OPERATOR(<=, Mask<T>)
#undef LAMINA_CODE_OPERATOR

template <class T, int N>
LAMINA_CODE_FUNCTION Vec<T, N> operator-(const Vec<T, N>& a) {
  if constexpr (kSplit<T, N>) return {-a.low, -a.high};
  else return {-a.raw};
}

template <class T, int N>
LAMINA_CODE_FUNCTION Vec<T, N> select(const Vec<Mask<T>, N>& mask, const Vec<T, N>& a,
                                      const Vec<T, N>& b) {
  if constexpr (kSplit<T, N>) {
    return {select(mask.low, a.low, b.low), select(mask.high, a.high, b.high)};
  } else {
#if defined(__SSE2__) && !defined(__SSE4_2__)
    const auto x = bits<Mask<T>>(a).raw;
    const auto y = bits<Mask<T>>(b).raw;
    return bits<T>(Vec<Mask<T>, N>{(mask.raw & x) | (~mask.raw & y)});
#else
    return {bits<std::make_signed_t<Mask<T>>>(mask).raw < 0 ? a.raw : b.raw};
#endif
  }
}

template <class T, int N>
LAMINA_CODE_FUNCTION Vec<T, N> fabs(const Vec<T, N>& a) {
  return bits<T>(bits<Mask<T>>(a) & splat<N>(~Mask<T>{} >> 1));
}

// A function of <cmath> in each lane.
template <class F, class T, int N, class... Rest>
LAMINA_CODE_FUNCTION Vec<T, N> each(const F& f, const Vec<T, N>& a, const Rest&... rest) {
  return generate<T, N>([&](int i) LAMINA_CODE_INLINE { return f(lane(a, i), lane(rest, i)...); });
}

template <class T, int N>
LAMINA_CODE_FUNCTION Vec<T, N> fma(const Vec<T, N>& a, const Vec<T, N>& b, const Vec<T, N>& c) {
  [[maybe_unused]] constexpr bool kSingle = sizeof(T) == 4;
  if constexpr (kSplit<T, N>) return {fma(a.low, b.low, c.low), fma(a.high, b.high, c.high)};
#if defined(__FMA__) && !defined(__clang__)
  else if constexpr (kSingle && N == 4) return {__builtin_ia32_vfmaddps(a.raw, b.raw, c.raw)};
  else if constexpr (kSingle && N == 8) return {__builtin_ia32_vfmaddps256(a.raw, b.raw, c.raw)};
  else if constexpr (!kSingle && N == 2) return {__builtin_ia32_vfmaddpd(a.raw, b.raw, c.raw)};
  else if constexpr (!kSingle && N == 4) return {__builtin_ia32_vfmaddpd256(a.raw, b.raw, c.raw)};
#endif
#if defined(__AVX512F__) && !defined(__clang__)
  else if constexpr (kSingle && N == 16)
    return {__builtin_ia32_vfmaddps512_mask(a.raw, b.raw, c.raw, 0xffff, 4)};
  else if constexpr (!kSingle && N == 8)
    return {__builtin_ia32_vfmaddpd512_mask(a.raw, b.raw, c.raw, 0xff, 4)};
#endif
#if defined(__clang__) && (defined(__FMA__) || defined(__ARM_FEATURE_FMA))
  else {
#pragma clang fp contract(on)
    return {a.raw * b.raw + c.raw};
  }
#else
  else return each([](T x, T y, T z) LAMINA_CODE_INLINE { return std::fma(x, y, z); }, a, b, c);
#endif
}

// ---- Long functions.

// A vector as the compiler's own type, and the reverse. It is returned in a struct, since a wide
// vector has no calling convention without the flags for it.
template <class T, int N>
struct Plain {
  typedef T Raw __attribute__((vector_size(sizeof(T) * N)));
  Raw raw;
};
template <class T, int N>
LAMINA_CODE_FUNCTION Plain<T, N> plain(const Vec<T, N>& a) {
  Plain<T, N> result;
  std::memcpy(&result, &a, sizeof result);
  return result;
}
template <class Vector, class Raw>
LAMINA_CODE_FUNCTION Vector wrapped(const Raw& raw) {
  Vector result;
  std::memcpy(&result, &raw, sizeof result);
  return result;
}

// The values of a table's instructions.
template <int Cells, int Bytes>
class Frame {
 public:
  template <class T>
  T get(i64 cell) const {
    T value;
    std::memcpy(&value, cells_ + cell * Bytes, sizeof value);
    return value;
  }
  template <class T>
  void put(i64 cell, const T& value) { std::memcpy(cells_ + cell * Bytes, &value, sizeof value); }

 private:
  static constexpr bool kOnStack = Cells * Bytes <= 65536;
  char stack_[kOnStack ? Cells * Bytes : 1] = {};
  std::unique_ptr<char[]> heap_{kOnStack ? nullptr : new char[Cells * Bytes]};
  char* cells_ = kOnStack ? stack_ : heap_.get();
};

#undef LAMINA_CODE_FUNCTION
#undef LAMINA_CODE_INLINE

}  // namespace lamina_code
}  // namespace

#endif  // LAMINA_CODE_PRELUDE
)prelude";
}

}  // namespace lamina::internal::ir
