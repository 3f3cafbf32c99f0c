// The Krylov iterations, which start from zero and have no derivative.
#pragma once

#include "lamina/solvers/method.h"

namespace lamina::internal::solvers {

struct Iterate {
  Tensor x;
  Tensor status;
  Tensor steps;
  // The length of b - A x, computed afresh.
  Tensor residual;
};
LAMINA_TREE(Iterate, x, status, steps, residual);

using LinearMap = absl::FunctionRef<Tensor(const Tensor&)>;

// The settings that KrylovOptions give by default.
Settings krylov_defaults(const Tensor& b);

// The status is kRunning if the steps ran out.
Iterate conjugate_gradients(LinearMap product, const Bound& preconditioner, const Tensor& b,
                            const Settings& settings);
Iterate restarted_gmres(LinearMap product, const Bound& preconditioner, const Tensor& b,
                        const Settings& settings);

// The x with a x = b for a dense matrix, which is not finite if `a` is singular.
Tensor solve_unchecked(const Tensor& a, const Tensor& b);

}  // namespace lamina::internal::solvers
