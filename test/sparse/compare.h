// Sparse derivatives beside the dense ones.
#pragma once

#include "lamina/sparse/sparse.h"
#include "test/support/support.h"

namespace lamina::test {

using X = const Tensor&;
using Matrix = Eigen::SparseMatrix<double>;

template <class T>
Tensor dense_of(const Eigen::SparseMatrix<T>& matrix) {
  Tensor dense = zeros({matrix.rows(), matrix.cols()}, DType::kFloat64);
  auto* data = dense.data_ptr<double>();
  for (Eigen::Index j = 0; j < matrix.cols(); ++j) {
    for (typename Eigen::SparseMatrix<T>::InnerIterator entry(matrix, j); entry; ++entry) {
      data[entry.row() * matrix.cols() + j] = entry.value();
    }
  }
  return dense;
}

inline Tensor dense_jacobian(const Function& f, X x) {
  return jacfwd(f)(x).reshape({f(x).numel(), x.numel()});
}

inline Tensor dense_hessian(const Function& f, X x) {
  return hessian(f)(x).reshape({x.numel(), x.numel()});
}

}  // namespace lamina::test
