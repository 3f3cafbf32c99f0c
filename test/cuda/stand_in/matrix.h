// A matrix in the stand-in's memory, as BLAS and LAPACK address one.
#pragma once

#include <algorithm>

#include "lamina/backends/cuda/calls/libraries.h"
#include "lamina/test/cuda/stand_in/parts.h"

// NOLINTBEGIN(readability-identifier-naming)
struct cublasContext {
  CUstream stream = nullptr;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
};
// NOLINTEND(readability-identifier-naming)

namespace lamina::stand_in {

inline constexpr size_t kWorkspaceBytes = 1000;

// alpha and beta, which are on the host.
inline void require_plain_product(const void* alpha, const void* beta, bool are_doubles) {
  const auto value = [&](const void* p) {
    return are_doubles ? *static_cast<const double*>(p) : *static_cast<const float*>(p);
  };
  require(value(alpha) == 1 && value(beta) == 0,
          "alpha and beta are not 1 and 0 of the scale type");
}

// Column-major.
class Matrix {
 public:
  Matrix(const void* first, int64_t rows, int64_t columns, int64_t leading,
         cudaDataType type = CUDA_R_64F)
      : rows(rows),
        columns(columns),
        first_(const_cast<void*>(first)),
        leading_(leading),
        type_(type) {
    require(rows > 0 && columns > 0, "a matrix is empty, which not every function accepts");
    require(leading >= rows, "a leading dimension is less than the number of rows");
  }

  double operator()(int64_t row, int64_t column) const;
  void set(int64_t row, int64_t column, double value) const;

  int element_bytes() const { return type_ == CUDA_R_64F ? 8 : (type_ == CUDA_R_32F ? 4 : 2); }

  // The one that begins so many elements later.
  Matrix moved(int64_t elements) const;

  int64_t rows;
  int64_t columns;

 private:
  void* first_;
  int64_t leading_;
  cudaDataType type_;
};

}  // namespace lamina::stand_in
