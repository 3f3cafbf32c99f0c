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

// A thread loads several elements before it uses one, so that their latencies overlap.
template <class Out, class A, class B, class C, class F>
void map(const MapArguments& m, F f) {
  constexpr int kBatch = MapArguments::kElementsPerThread;
  const Int step = thread_count();
  for (Int first = thread_index(); first < m.nest.count; first += kBatch * step) {
    Int to[kBatch];
    A a[kBatch];
    B b[kBatch];
    C c[kBatch];
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (first + k * step >= m.nest.count) break;
      const Offsets<4> at = locate(m.nest, first + k * step);
      to[k] = at[0];
      a[k] = fetch<A>(m.inputs[0], at[1]);
      b[k] = fetch<B>(m.inputs[1], at[2]);
      c[k] = fetch<C>(m.inputs[2], at[3]);
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      if (first + k * step >= m.nest.count) break;
      store<Out>(m.out, to[k],
                 f(operand(m.inputs[0], a[k]), operand(m.inputs[1], b[k]),
                   operand(m.inputs[2], c[k]), first + k * step));
    }
  }
}

// Reports a fault at `position` unless `good`, and returns `good`.
inline bool check(bool good, void* fault, Int position) {
  if (!good) report(fault, position);
  return good;
}

template <class T>
bool is_finite(T x) {
  return x - x == 0;
}

// The basic operations of formulas, for the element at `position`.
struct Operations : formulas::PlainOperations {
  // clang-format off
  template <class T> static T sqrt(T x) { return ::sqrt(x); }
  template <class T> static T floor(T x) { return ::floor(x); }
  template <class T> static T ceil(T x) { return ::ceil(x); }
  template <class T> static T round(T x) { return ::rint(x); }
  template <class T> static T exp(T x) { return ::exp(x); }
  template <class T> static T tanh(T x) { return ::tanh(x); }
  template <class T> static T copysign(T a, T b) { return ::copysign(a, b); }
  template <class T> T quotient(T a, T b) const { return check(b != 0, fault, position) ? truncated_quotient(a, b) : a; }
  template <class T> T remainder(T a, T b) const { return check(b != 0, fault, position) ? truncated_remainder(a, b) : a; }
  // clang-format on

  template <class T>
  static T abs(T x) {
    if constexpr (kReal<T>)
      return ::fabs(x);
    else
      return PlainOperations::abs(x);
  }

  void* fault;
  Int position;
};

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
