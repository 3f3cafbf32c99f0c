// It takes the place of backends/cuda/device/machine.cuh, and of what NVRTC has built in. It
// includes no standard header, which would take longer to compile than a kernel does.
#pragma once

#include "arguments.h"
#include "host_machine.h"

extern "C" {
HostMachine* lamina_machine;
}

#define __CUDACC_RTC__
#define __shared__ static
#define threadIdx lamina_machine->thread
#define blockIdx lamina_machine->block
#define blockDim lamina_machine->block_size
#define gridDim lamina_machine->grid_size
#define __syncthreads lamina_machine->barrier
#define memcpy __builtin_memcpy
#define __longlong_as_double(bits) __builtin_bit_cast(double, bits)

#define LAMINA_KERNEL(name, ...)                           \
  extern "C" const int name##_bytes = sizeof(__VA_ARGS__); \
  extern "C" void name(const __VA_ARGS__& arguments)

#define UNARY(name)                                             \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                        \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }

// The inline namespace keeps them apart from libm's own.
inline namespace overloads {
// clang-format off
UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10) UNARY(sqrt) UNARY(cbrt)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(erf) UNARY(erfc) UNARY(lgamma) UNARY(tgamma)
UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(round) UNARY(fabs)
BINARY(pow) BINARY(fmod) BINARY(atan2) BINARY(hypot) BINARY(copysign) BINARY(fmin) BINARY(fmax)
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
// clang-format on
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline double ldexp(double x, int exponent) { return __builtin_ldexp(x, exponent); }
inline double frexp(double x, int* exponent) { return __builtin_frexp(x, exponent); }
inline int ilogb(double x) { return __builtin_ilogb(x); }
}  // namespace overloads

namespace lamina::internal::gpu::device {

template <class T>
T& element(const void* base, Int offset, bool writing) {
  const T* const address = static_cast<const T*>(base) + offset;
  if (reinterpret_cast<unsigned long>(address) % alignof(T) != 0) __builtin_trap();
  return *static_cast<T*>(lamina_machine->locate(address, sizeof(T), writing));
}

template <class T>
T read(const void* base, Int offset) {
  return element<T>(base, offset, false);
}

template <class T>
void write(void* base, Int offset, T value) {
  element<T>(base, offset, true) = value;
}

inline void add_atomically(void* base, Int offset, unsigned long long value) {
  element<unsigned long long>(base, offset, true) += value;
}

inline void lower_atomically(void* word, unsigned long long value) {
  if (value < read<unsigned long long>(word, 0)) write(word, 0, value);
}

inline void set_bits_atomically(unsigned* word, unsigned bits) { *word |= bits; }
inline int count_bits(unsigned word) { return __builtin_popcount(word); }

inline float float_of_half(unsigned short bits) { return lamina_machine->float_of_half(bits); }
inline unsigned short half_of_float(float value) { return lamina_machine->half_of_float(value); }

}  // namespace lamina::internal::gpu::device
