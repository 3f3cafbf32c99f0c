// The element-wise kernel, and the functions that its expressions call.
#pragma once

#include "grid.cuh"
#include "philox.h"
#include "polygamma.h"

namespace lamina::internal::gpu::device {

// An operand that the expression does not have.
struct None {};

template <class T>
T fetch(const MapArguments::Input& input, Int offset) {
  if constexpr (kSame<T, None>)
    return {};
  else
    return input.data != nullptr ? read<T>(input.data, offset) : T{};
}

template <class T>
Wide<T> operand(const MapArguments::Input& input, T fetched) {
  if constexpr (kSame<T, None>)
    return {};
  else
    return input.data != nullptr ? widen(fetched) : bits_as<Wide<T>>(input.bits);
}

// A thread asks for several elements before it uses one, so that their latencies overlap.
template <class Out, class A, class B, class C, class F>
void map(const MapArguments& m, F f) {
  constexpr int kBatch = MapArguments::kElementsPerThread;
  const Int step = thread_count();
  for (Int first = thread_index(); first < m.walk.count; first += kBatch * step) {
    Int to[kBatch];
    A a[kBatch];
    B b[kBatch];
    C c[kBatch];
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (first + k * step >= m.walk.count) break;
      const Offsets<4> at = locate(m.walk, first + k * step);
      to[k] = at[0];
      a[k] = fetch<A>(m.inputs[0], at[1]);
      b[k] = fetch<B>(m.inputs[1], at[2]);
      c[k] = fetch<C>(m.inputs[2], at[3]);
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (first + k * step >= m.walk.count) break;
      store<Out>(m.out, to[k],
                 f(operand(m.inputs[0], a[k]), operand(m.inputs[1], b[k]),
                   operand(m.inputs[2], c[k]), first + k * step));
    }
  }
}

// Gives `good`.
inline bool check(bool good, void* fault, Int position) {
  if (!good) report(fault, position);
  return good;
}

template <class T>
bool is_finite(T x) {
  return x - x == 0;
}

template <class T>
T sigmoid(T x) {
  const T small = exp(-fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

template <class T>
T sigmoid_slope(T x) {
  const T small = exp(-fabs(x));
  return small / (1 + small * (2 + small));
}

// The divisor is not zero. The lowest value divided by -1 wraps.
template <class T>
T quotient(T a, T b) {
  return static_cast<i64>(b) == -1 ? neg(a) : static_cast<T>(a / b);
}

template <class T>
T integer_power(T base, T exponent) {
  if (static_cast<i64>(exponent) < 0 && base != 1 && static_cast<i64>(base) != -1) return 0;
  T result = 1;
  for (auto bits = static_cast<u64>(exponent); bits != 0; bits >>= 1, base = mul(base, base)) {
    if ((bits & 1) != 0) result = mul(result, base);
  }
  return result;
}

inline u64 random_word(u64 seed, u64 draw, Int position) {
  const portable::RandomPair pair = portable::philox(seed, position / 2, draw);
  return position % 2 == 0 ? pair.first : pair.second;
}

// How many halvings bring `size` below 1. Negative if it is smaller already.
inline int halvings(f64 size) { return size > 0 && is_finite(size) ? ilogb(size) + 1 : -1024; }

// A power of two near `largest`, or NaN if that is not finite. Dividing by it is exact.
inline f64 unit_for(f64 largest) {
  if (!is_finite(largest)) return not_a_number();
  return largest == 0 ? 1 : ldexp(1.0, maximum(ilogb(largest), -1000));
}

}  // namespace lamina::internal::gpu::device
