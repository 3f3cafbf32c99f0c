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
  // `f` maps (t, y). It serves any function with the same code.
  Stepper(const Bound& f, OdeMethod method, LinearMethod linear);

  // A step of `h`, which may be 0 or negative.
  Stepped operator()(const Bound& f, const Tensor& t, const Tensor& y, const Tensor& h) const;

 private:
  Stepped rosenbrock(const Bound& f, const Tensor& t, const Tensor& y, const Tensor& h) const;

  OdeMethod method_;
  // Of the function of y alone that captures t first. It is null if the Jacobian is dense.
  std::shared_ptr<const sparse::TermJacobian> terms_;
};

}  // namespace lamina::internal::solvers
