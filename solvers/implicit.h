// Implicit differentiation: the derivatives of an answer, from the equation that it meets.
#pragma once

#include "lamina/solvers/method.h"

namespace lamina::internal::solvers {

// How the derivatives solve their linear systems. See Jacobian.
struct Linear {
  LinearMethod method;
  Bound preconditioner;
  std::optional<Settings> krylov;
};

// The vector `answer`, with the derivatives of the x at which equation(x) is zero, to any order.
// They are NaN unless the 0-dim bool `holds` is true.
Tensor with_derivative(const char* op, const Bound& equation, const Tensor& answer,
                       const Tensor& holds, const Linear& linear);

}  // namespace lamina::internal::solvers
