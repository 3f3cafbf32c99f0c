// Eigen's matrices, for the kernels that are easier to read with them.
#pragma once

#include "lamina/backends/cpu/linalg/batch.h"
#include "lamina/backends/cpu/linalg/pooled_eigen.h"

namespace lamina::internal::cpu {

using Matrix = Eigen::MatrixXd;
using Vector = Eigen::VectorXd;

inline void load(const MatrixBatch& batch, int64_t i, size_t operand, Matrix& to) {
  to.resize(batch.rows(operand), batch.columns(operand));
  batch.load_columns(i, operand, to.data(), to.rows());
}

inline void store(const MatrixBatch& batch, int64_t i, const Matrix& from) {
  batch.store(i, 0, {from.data(), 1, from.rows()});
}

// c = a b, or c += a b, on Lamina's own product. That is row-major, so it computes bᵀ aᵀ.
inline void multiply_into(Matrix& c, const Matrix& a, const Matrix& b, bool accumulate = false) {
  c.resize(a.rows(), b.cols());
  gemm(b.cols(), a.rows(), a.cols(), {b.data(), b.rows(), 1}, {a.data(), a.rows(), 1}, c.data(),
       c.rows(), accumulate);
}

}  // namespace lamina::internal::cpu
