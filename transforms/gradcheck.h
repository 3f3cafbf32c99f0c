// gradcheck: a function's derivatives against finite differences.
#pragma once

#include "lamina/transforms/calling/invocation.h"

namespace lamina {

// The options of `gradcheck`.
struct GradcheckOptions {
  // The step of the central differences.
  double eps = 1e-6;
  // An entry passes if |derivative - difference| <= atol + rtol * |difference|.
  double atol = 1e-5;
  double rtol = 1e-3;
  // Order 2 checks all four pairings of forward and reverse mode, and so on.
  int order = 1;
  // If false, a mismatch makes gradcheck return false rather than throw.
  bool raise_exception = true;
};

namespace internal {
bool run_gradcheck(const GradcheckOptions& options, Tensors inputs, Body body);
}  // namespace internal

// Compares the whole Jacobian of `f` at `inputs`, by forward and by reverse mode, with central
// differences. Returns true, or throws an Error that names the mode and the worst entry. As in jvp,
// an outer tuple is the argument list. Floating-point inputs must be float64; they do not change.
template <class F = internal::UnaryFunction, class Inputs>
bool gradcheck(F&& f, const Inputs& inputs, const GradcheckOptions& options = {}) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  const Owned<Inputs> copy = owned(inputs);
  return run_gradcheck(options, leaves_of(copy), Invocation(copy, spread(f)));
}

}  // namespace lamina
