// Factorisations by cuSOLVER, and those that cuBLAS has for batches.
//
// A stack here is float64 [count, rows, columns], whose matrices are column-major, contiguous and
// not empty. Each function overwrites the stack that it is given. An `info` is int32 [count], and
// as LAPACK's: zero where all went well.
#pragma once

#include "lamina/backends/cuda/arrays/array.h"
#include "lamina/ops/linalg/primitives.h"

namespace lamina::internal::gpu {

// Not initialised.
Array make_stack(int64_t count, int64_t rows, int64_t columns);

// Leaves the factor in the lower triangle, and gives the info.
Array factor_cholesky(const Array& stack);

// Gives the int32 pivots, [count, rows], which count from 1.
Array factor_lu(const Array& stack);

enum class Triangle : uint8_t { kLower, kUnitLower, kUpper };

// Replaces each matrix of `b` by the solution for the matrix of `a` that the int64 `which` names.
// `a` is only read.
void solve_triangular(const Array& a, Triangle triangle, const Array& which, const Array& b);

// Leaves R in the upper triangle, and gives the first `columns` of Q.
Array factor_qr(const Array& stack, int64_t columns);

struct Spectrum {
  // [count, 1, n]
  Array values;
  Array left;
  Array right;
  Array info;
};

// Of finite symmetric matrices, from their lower triangles. The values ascend, and the vectors are
// `left`.
Spectrum factor_eigen(const Array& stack, bool with_vectors);

// Of finite matrices that are not wide. The values descend. `right` is V, with any strides.
Spectrum factor_singular(const Array& stack, Factors factors);

}  // namespace lamina::internal::gpu
