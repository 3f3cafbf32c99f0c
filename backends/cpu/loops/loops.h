// The inner loops: what simd/ builds once per instruction set. They see raw memory and no tensors.
// Strides are in elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "lamina/backends/cpu/loops/gemm.h"
#include "lamina/ops/formulas.h"

namespace lamina::internal::cpu {

// An operand of a MapLoop. Element (row, i) is at row * row_stride + i, or if the operand is
// `repeated` along the row, at row * row_stride.
struct Source {
  const void* data;
  bool repeated;
  int64_t row_stride;
};

// Fills the contiguous out [rows, n], which may be the very memory of an operand. An element's bits
// depend on its operands alone, not on its position or on `n`.
using MapLoop = void (*)(void* out, const Source* in, int64_t rows, int64_t n);

// out[i], for i < count, combines in[i * step + j * stride] over j < n. `n` is positive. The bits
// of a result do not depend on `count`.
using ReduceLoop = void (*)(void* out, const void* in, int64_t count, int64_t step, int64_t n,
                            int64_t stride);

// The arguments of `gemm`.
template <class T>
struct Product {
  int64_t m, n, k;
  MatrixRef<T> a, b;
  T* c;
  int64_t c_stride;
  bool accumulate;
};

// A run of products of one size, and how far apart their matrices are.
struct Stack {
  int64_t count = 1;
  int64_t a_step = 0, b_step = 0, c_step = 0;
};

// The offset of each row of a "listed" factor, whose rows are not evenly spaced. Such a factor has
// a row stride of 0.
struct RowLists {
  const int64_t* a = nullptr;
  const int64_t* b = nullptr;
};

inline constexpr int64_t kListedPadding = 64;

// One group of a convolution by 3 x 3 kernels, with strides and dilations of 1 and no size zero.
// Each example's planes are contiguous, and so is w [outputs, inputs, 3, 3].
struct Convolution3x3 {
  int64_t examples, inputs, outputs;
  const float* x;
  int64_t x_step, x_height, x_width;
  int64_t top, left;  // The padding, which may be negative.
  const float* w;
  float* y;
  int64_t y_step, y_height, y_width;
};

// For i < count, pairs the `n` elements at i * stride in `values` with those at
// index[i * index_stride] * table_stride in `table`, if that index is in [first, end).
struct IndexedRows {
  void* table;
  int64_t table_stride;
  void* values;
  int64_t stride;
  const int64_t* index;
  int64_t index_stride;
  int64_t first, end;
  int64_t count, n;
};
using RowsLoop = void (*)(const IndexedRows& rows);

// The loops of one element type, indexed by formula. They are null for the formulas that it lacks.
struct OpLoops {
  MapLoop map[formulas::kCount] = {};
  // For Add, Mul, Maximum and Minimum.
  ReduceLoop reduce[formulas::kCount] = {};

  // For floating point, indexed by the number of operands less one. These loops call a function
  // whose address is the value of one more operand: a function of vectors of `vector_bytes`, or of
  // two numbers.
  MapLoop call_on_vectors[2] = {};
  MapLoop call_on_numbers[2] = {};
  int vector_bytes = 0;
};

// Whether the formula has a ReduceLoop.
template <class Formula>
inline constexpr bool kReduces =
    std::is_same_v<Formula, formulas::Add> || std::is_same_v<Formula, formulas::Mul> ||
    std::is_same_v<Formula, formulas::Maximum> || std::is_same_v<Formula, formulas::Minimum>;

template <class T>
struct TypedLoops : OpLoops {
  // out[i * out_stride + j] = in[j * in_stride + i], for i < rows and j < columns. It keeps bits.
  void (*transpose)(T* out, int64_t out_stride, const T* in, int64_t in_stride, int64_t rows,
                    int64_t columns);
  // Table to values and values to table, which keep bits, and values added to the table.
  RowsLoop gather, scatter, scatter_add;
  // Large products use the threads.
  void (*multiply)(const Product<T>& first, const Stack& stack);
  // For factors that fit the cache, and no size zero. The rows of a listed `b` are contiguous, and
  // kListedPadding bytes after each may be read.
  void (*multiply_listed)(const Product<T>& product, const RowLists& lists);
};

template <class T>
struct AttentionLoops;
struct EliminationLoops;
struct FourierLoops;
struct OrthogonalLoops;
struct RandomLoops;

struct Loops {
  TypedLoops<float> float32;
  TypedLoops<double> float64;
  MapLoop from_float16, from_bfloat16;  // To float.
  MapLoop to_float16, to_bfloat16;      // From float.
  // Uses Winograd's form, which turns an infinity into NaN. Returns false if any output is not
  // finite, and the result must then be discarded.
  bool (*convolve_3x3)(const Convolution3x3& convolution);
  const FourierLoops* fourier;
  const AttentionLoops<float>* attention32;
  const AttentionLoops<double>* attention64;
  const EliminationLoops* elimination;
  const OrthogonalLoops* orthogonal;
  const RandomLoops* random;
};

}  // namespace lamina::internal::cpu
