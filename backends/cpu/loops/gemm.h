// Matrix products on raw memory, with the best instruction set that the CPU has.
//
//   gemm(m, n, k, {a, k, 1}, {b, n, 1}, c, n);                       // c = a b, all row-major
//   gemm(m, n, k, {a, k, 1}, {b, 1, k}, c, n, /*accumulate=*/true);  // c += a b', b is [n, k]
#pragma once

#include <cstdint>

namespace lamina::internal::cpu {

// Element (i, j) is data[i * row_stride + j * column_stride]. Any strides will do, zero included.
template <class T>
struct MatrixRef {
  const T* data;
  int64_t row_stride;
  int64_t column_stride;
};

// Sets c [m, n] to the product of a [m, k] and b [k, n], or with `accumulate`, adds it. The rows of
// `c` are contiguous and `c_stride` apart, and overlap neither factor. Any size may be zero.
void gemm(int64_t m, int64_t n, int64_t k, MatrixRef<float> a, MatrixRef<float> b, float* c,
          int64_t c_stride, bool accumulate = false);
void gemm(int64_t m, int64_t n, int64_t k, MatrixRef<double> a, MatrixRef<double> b, double* c,
          int64_t c_stride, bool accumulate = false);

// A product of float16 or bfloat16 matrices, which are given as their bits. No size is zero.
struct HalfProduct {
  int64_t m, n, k;
  MatrixRef<uint16_t> a, b;
  bool is_bfloat16;
  // The contiguous result: the float32 sums themselves, or else each rounded to 16 bits.
  void* c;
  bool is_wide;
};

// Subnormal factors, products and sums all count, whichever instructions are used.
void gemm(const HalfProduct& product);

}  // namespace lamina::internal::cpu
