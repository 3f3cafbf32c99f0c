// What the kernel IR needs when it is printed as scalar C++ (compiler/codegen/cpp/text.h).
#pragma once

#include "grid.cuh"

namespace lamina::internal::gpu::device {

// The nest's arguments, and then the fault word and the number of lanes that share a row.
template <int kCount>
struct FusedArguments {
  Int operator[](int i) const { return values[i]; }
  void* address(int i) const { return reinterpret_cast<void*>(values[i]); }
  Int values[kCount];
};

namespace k {

using device::i32;
using device::i64;
using device::u32;
using device::u64;
using u16 = unsigned short;

inline f32 from_float16(u16 bits) { return float_of_half(bits); }
inline u16 to_float16(f32 x) { return half_of_float(x); }

template <class To, class From>
To bits(From a) {
  return bits_as<To>(a);
}

template <class To, class From>
To convert(From a) {
  return static_cast<To>(a);
}

}  // namespace k
}  // namespace lamina::internal::gpu::device
