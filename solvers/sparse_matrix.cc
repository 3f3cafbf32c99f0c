#include "lamina/solvers/sparse_matrix.h"

#include "lamina/ops/index/indices.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/solvers/factors/factors.h"
#include "lamina/solvers/implicit.h"
#include "lamina/solvers/jacobian.h"

namespace lamina {
using namespace internal;
using namespace internal::solvers;

namespace {

// The matrix with indices that are known to be in range.
SparseMatrix checked(const char* op, const SparseMatrix& a) {
  check_sizes(op, {a.height, a.width});
  if (a.values.dim() != 1 || a.rows.shape() != a.values.shape() ||
      a.columns.shape() != a.values.shape()) {
    fail(op, ": the rows, columns and values must be vectors of one length, and are ",
         a.rows.type(), ", ", a.columns.type(), " and ", a.values.type());
  }
  return {a.height, a.width, checked_index(op, a.rows, 0, a.height, Negative::kRefuse),
          checked_index(op, a.columns, 1, a.width, Negative::kRefuse), a.values};
}

void check_operand(const char* op, const SparseMatrix& a, const Tensor& x, SymInt length) {
  check_same_dtype(op, a.values, x);
  if ((x.dim() != 1 && x.dim() != 2) || x.size(0) != length)
    fail(op, ": the matrix is ", a.height, " by ", a.width,
         ", and needs a vector or a matrix with ", length, " rows, not ", x.type());
}

}  // namespace

Tensor SparseMatrix::to_dense() const {
  const SparseMatrix a = checked("SparseMatrix::to_dense", *this);
  return index_add(zeros({height * width}, values.options()), 0, a.rows * width + a.columns, values)
      .view({height, width});
}

Tensor SparseMatrix::matmul(const Tensor& x) const {
  const SparseMatrix a = checked("SparseMatrix::matmul", *this);
  check_operand("SparseMatrix::matmul", a, x, width);
  const Tensor terms =
      (x.dim() == 1 ? values : values.unsqueeze(1)) * index_select(x, 0, a.columns);
  return index_add(zeros(with_size(x.shape(), 0, height), x.options()), 0, a.rows, terms);
}

Tensor SparseMatrix::solve(const Tensor& b) const {
  constexpr const char* kOp = "SparseMatrix::solve";
  const SparseMatrix a = checked(kOp, *this);
  if (height != width) fail(kOp, ": the matrix must be square, and is ", height, " by ", width);
  check_operand(kOp, a, b, height);
  if (b.dtype() != DType::kFloat32 && b.dtype() != DType::kFloat64)
    fail(kOp, ": needs float32 or float64, and got ", b.type());
  const auto solve_one = [&](const Tensor& column) { return solve_unchecked(a, column); };
  const Tensor x =
      b.dim() == 1 ? solve_one(b) : vmap(solve_one, {.in_dims = {1}, .out_dims = {1}})(b);
  return x - require("SparseMatrix::solve: the matrix is singular",
                     is_finite(x) | ~is_finite(b) | ~is_finite(values));
}

Tensor solvers::solve_unchecked(const SparseMatrix& a, const Tensor& b) {
  constexpr const char* kOp = "SparseMatrix::solve";
  const Bound equation(kOp, b, [&](const Tensor& x) { return a.matmul(x) - b; });
  return with_derivative(kOp, equation,
                         sparse_solve(a.rows, a.columns, detach(a.values), detach(b)),
                         count_for(b, 0) == 0, {LinearMethod::kSparse});
}

SparseMatrix solvers::run_sparse_derivative(bool hessian, Code f, const Tensor& x) {
  const char* op = hessian ? "sparse_hessian_at" : "sparse_jacobian_at";
  const auto value = [&](const Tensor& at) {
    const TensorList leaves = f({at});
    if (leaves.size() != 1 || leaves[0].dim() != 0)
      fail(op, ": the function must return one 0-dim tensor.\n  Reduce its result with sum().");
    return leaves[0];
  };
  const Bound traced(
      op, x, [&](const Tensor& at) { return hessian ? grad(value)(at) : packed(op, f({at})); });
  const Jacobian jacobian(op, traced, LinearMethod::kSparse);
  return {traced.result_type().shape[0], x.size(0), clone(jacobian.rows()),
          clone(jacobian.columns()), jacobian.values(x)};
}

}  // namespace lamina
