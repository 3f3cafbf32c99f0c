// From shapes and strides to the arguments of cuBLAS, cuDNN and cuSOLVER. It calls none of them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "lamina/core/types/shape.h"

namespace lamina::internal::gpu {

// ---- cuBLAS. Its matrices are column-major, so it sees a row-major one transposed, and is asked
// for Cᵀ = Bᵀ Aᵀ.

// How cuBLAS finds the transposes of a stack of matrices in memory.
struct BlasOperand {
  // Whether cuBLAS has to transpose what it finds.
  bool transposed;
  int64_t leading;
  int64_t batch_stride;
  friend bool operator==(const BlasOperand&, const BlasOperand&) = default;
};

// For [..., rows, columns], which is not empty. Absent unless one of the last two dims is
// contiguous, the other does not overlap it, and the batch dims merge into one stride.
std::optional<BlasOperand> blas_operand(const Dims& shape, const Dims& strides);

// By the names that cuBLAS gives them.
struct Gemm {
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t batch;
  BlasOperand a;
  BlasOperand b;
  BlasOperand c;

  // Whether all sizes and leading dimensions fit an int.
  bool is_small() const;
};

// For a contiguous product of the shape `out` = left · right. cuBLAS's `a` is `right`.
Gemm gemm_of(const Dims& out, int64_t inner, BlasOperand left, BlasOperand right);

// The largest power of two, up to 256, that divides the address of every column.
uint32_t alignment_of(const void* first, const BlasOperand& operand, int64_t element_bytes);

// ---- cuDNN.

// Contiguous NCHW tensors, named as in ops/nn/primitives.h.
struct ConvShapes {
  Dims x;
  Dims w;
  Dims y;
  std::array<int64_t, 2> stride;
  std::array<int64_t, 2> padding;
  std::array<int64_t, 2> dilation;
  int64_t groups;
};

struct DnnConvolution {
  std::array<int, 4> x;
  std::array<int, 4> w;
  std::array<int, 4> y;
  std::array<int, 2> stride;
  std::array<int, 2> padding;
  std::array<int, 2> dilation;
  int groups;
};

// Absent if cuDNN cannot describe it: a tensor is empty or has 2^31 elements, a number does not fit
// an int, or `y` is not of the size that equal padding at both ends gives.
std::optional<DnnConvolution> dnn_convolution(const ConvShapes& shapes);

// ---- cuSOLVER.

// A contiguous stack of column-major matrices.
struct SolverStack {
  int count;
  int rows;
  int columns;
  int leading;
  int64_t stride;
};

// For [count, rows, columns]. Throws if the 32-bit interface cannot index it.
SolverStack solver_stack(const Dims& shape);

// Whether one batched call serves better than a call for each matrix.
bool suits_batched_lu(const SolverStack& stack);
// The batched Jacobi methods take matrices of up to 32 by 32.
bool suits_batched_jacobi(const SolverStack& stack);

}  // namespace lamina::internal::gpu
