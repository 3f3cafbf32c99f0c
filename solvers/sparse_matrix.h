// A sparse matrix whose values are a tensor, so that it lives under every transform.
#pragma once

#include "lamina/solvers/call.h"

namespace lamina {

// Entry k is values[k], at rows[k] and columns[k], which are int64. Entries at one place add up.
struct SparseMatrix {
  SymInt height;
  SymInt width;
  Tensor rows;
  Tensor columns;
  Tensor values;

  // The transpose, which shares the tensors.
  SparseMatrix t() const { return {width, height, columns, rows, values}; }
  // The matrix with its zeros.
  Tensor to_dense() const;
  // Its product with a vector or a dense matrix.
  Tensor matmul(const Tensor& x) const;
  // The x with matmul(x) = b, by a direct solve on the CPU. It throws if the matrix is singular.
  Tensor solve(const Tensor& b) const;
};
LAMINA_TREE(SparseMatrix, height, width, rows, columns, values);

namespace internal::solvers {

// For a vector `b`. The result is not finite if the matrix is singular.
Tensor solve_unchecked(const SparseMatrix& a, const Tensor& b);
SparseMatrix run_sparse_derivative(bool hessian, Code f, const Tensor& x);

}  // namespace internal::solvers

// The Jacobian of `f`, and the Hessian of a 0-dim `f`, at the tree `x`. The rows and the columns
// are the elements of the trees in order. Each call looks for the pattern, so compile the code
// around it.
template <class F, class Tree>
SparseMatrix sparse_jacobian_at(F&& f, const Tree& x) {
  const internal::solvers::Packing packing("sparse_jacobian_at", x);
  return internal::solvers::run_sparse_derivative(
      /*hessian=*/false, [&](internal::Tensors at) { return packing.leaves(f, at[0]); },
      packing.start());
}
template <class F, class Tree>
SparseMatrix sparse_hessian_at(F&& f, const Tree& x) {
  const internal::solvers::Packing packing("sparse_hessian_at", x);
  return internal::solvers::run_sparse_derivative(
      /*hessian=*/true, [&](internal::Tensors at) { return packing.leaves(f, at[0]); },
      packing.start());
}

}  // namespace lamina
