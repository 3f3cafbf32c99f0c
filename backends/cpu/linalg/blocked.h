// Cholesky, LU and triangular solves of one large matrix. They work by halves, so that most of the
// arithmetic is in matrix products, and they use the threads.
#pragma once

#include "absl/functional/function_ref.h"
#include "lamina/backends/cpu/loops/factor_loops.h"
#include "lamina/backends/cpu/loops/gemm.h"

namespace lamina::internal::cpu {

// The most rows of a matrix for which the loops across a batch are faster.
inline constexpr int64_t kSmallSide = 32;

// A row-major matrix.
struct Rows {
  double* data;
  int64_t count, columns, stride;

  double* row(int64_t r) const { return data + r * stride; }
  Rows part(int64_t top, int64_t left, int64_t height, int64_t width) const {
    return {row(top) + left, height, width, stride};
  }
  MatrixRef<double> ref() const { return {data, stride, 1}; }
};

// Splits `columns` right-hand sides of `n` rows into strips, and shares those among the threads.
// `body(first, strip)` gets memory for the columns from `first`, and its padding is zero.
void for_strips(int64_t n, int64_t columns,
                absl::FunctionRef<void(int64_t first, const Rows& strip)> body);

// Replaces such a strip with the solution of a triangular system. The rows of `a` are contiguous.
void substitute(MatrixRef<double> a, Triangle part, const Rows& strip);

// Replaces the lower triangle with its factor, which is NaN from the first column that fails. The
// rest of `a` is overwritten, and is never used.
void factor_cholesky(const Rows& a);

// Replaces `a` with L and U. Step k exchanges row k with row pivots[k].
void factor_lu(const Rows& a, int32_t* pivots);

}  // namespace lamina::internal::cpu
