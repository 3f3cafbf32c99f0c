// One step of each method for ODEs.
#pragma once

#include "lamina/solvers/jacobian.h"
#include "lamina/solvers/ode.h"

namespace lamina::internal::solvers {

// The state after a step, and its distance from that of a method of order 4.
struct Stepped {
  Tensor y;
  Tensor error;
};

class Stepper {
 public:
  // `f` maps (t, y), and `t` is any time. The stepper serves `f` with any derivatives of what it
  // captured.
  Stepper(const Bound& f, const Tensor& t, OdeMethod method, LinearMethod linear);

  // A step of `h`, which may be 0 or negative.
  Stepped operator()(const Bound& f, const Tensor& t, const Tensor& y, const Tensor& h) const;

 private:
  Stepped rosenbrock(const Bound& f, const Tensor& t, const Tensor& y, const Tensor& h) const;
  // The row and the column of each entry of the sparse system: the diagonal, and then the terms.
  std::pair<Tensor, Tensor> places(const Bound& f, const Tensor& t) const;

  OdeMethod method_;
  // Of the function of y alone that captures t first. It is null if the Jacobian is dense.
  std::shared_ptr<const sparse::TermJacobian> terms_;
  // Absent if the function computes indices from the time.
  std::optional<std::pair<Tensor, Tensor>> fixed_places_;
};

}  // namespace lamina::internal::solvers
