// All that kernels use of the machine, beyond <math.h>, the grid's coordinates and __syncthreads.
// The tests replace this file to run kernels on the host, so global memory is reached only here.
#pragma once

#include "arguments.h"

#define LAMINA_KERNEL(name, ...)                             \
  extern "C" __global__ void __launch_bounds__(kMostThreads) \
      name(const __grid_constant__ __VA_ARGS__ arguments)

namespace lamina::internal::gpu::device {

template <class T>
T read(const void* base, Int offset) {
  return static_cast<const T*>(base)[offset];
}

template <class T>
void write(void* base, Int offset, T value) {
  static_cast<T*>(base)[offset] = value;
}

inline void add_atomically(void* base, Int offset, unsigned long long value) {
  atomicAdd(static_cast<unsigned long long*>(base) + offset, value);
}

inline void lower_atomically(void* word, unsigned long long value) {
  atomicMin(static_cast<unsigned long long*>(word), value);
}

// The word is in shared memory.
inline void set_bits_atomically(unsigned* word, unsigned bits) { atomicOr(word, bits); }

inline int count_bits(unsigned word) { return __popc(word); }

inline float float_of_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

inline unsigned short half_of_float(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

}  // namespace lamina::internal::gpu::device
