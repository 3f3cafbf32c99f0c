// Linear systems with the Jacobian of a traced function, by any LinearMethod.
#pragma once

#include "lamina/solvers/method.h"
#include "lamina/sparse/terms.h"

namespace lamina::internal::solvers {

// The method that `wanted` stands for, which is never kAuto. For kSparse, it sets `terms`.
LinearMethod choose_method(const char* op, const Bound& f, LinearMethod wanted,
                           std::shared_ptr<const sparse::TermJacobian>& terms);

// A function that solves with `a`, which is factorised once. Its results are not finite if `a` is
// singular.
std::function<Tensor(const Tensor&)> dense_solver(const Tensor& a);

// Make it outside a loop, since it may look for a pattern.
class Jacobian {
 public:
  // `f` is detached. The preconditioner, which may be absent, and the tolerances, the steps and the
  // restart of `krylov` serve the methods that need no matrix.
  Jacobian(const char* op, Bound f, LinearMethod method, Bound preconditioner = {},
           const std::optional<Settings>& krylov = {});

  // It is never kAuto.
  LinearMethod method() const { return method_; }

  // For kDense.
  Tensor matrix(const Tensor& x) const;
  // For kSparse: the entries, and where they stand.
  Tensor values(const Tensor& x) const { return terms_->values(x, f_.captured); }
  const Tensor& rows() const { return rows_; }
  const Tensor& columns() const { return columns_; }

  // The v with J v = b, for a square Jacobian at `x`. It is not finite if there is none, or the
  // method does not converge.
  Tensor solve(const Tensor& x, const Tensor& b) const;

 private:
  Bound f_;
  Bound preconditioner_;
  std::optional<Settings> krylov_;
  std::shared_ptr<const sparse::TermJacobian> terms_;
  LinearMethod method_;
  Tensor rows_;
  Tensor columns_;
};

}  // namespace lamina::internal::solvers
