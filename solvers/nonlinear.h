// Roots, fixed points, least squares and minima. Their derivatives come from the equation that the
// answer meets, and not from the steps, so the starting point gets none.
#pragma once

#include <limits>

#include "lamina/solvers/call.h"

namespace lamina {

// The options of `find_root` and `fixed_point`. In all the options, `throws = false` makes a
// failure show only in the status.
struct RootOptions {
  // It has converged when no unknown changes by more than `atol` plus `rtol` times its size, where
  // an unknown counts as at least a thousandth of the largest. `find_root` goes on to refine
  // smaller ones for as long as that lowers the residual. The defaults suit the dtype.
  std::optional<double> rtol;
  std::optional<double> atol;
  // By default 100 for `find_root`, and 10,000 for `fixed_point`.
  std::optional<int64_t> max_steps;
  LinearMethod linear = LinearMethod::kAuto;
  bool throws = true;
  std::optional<Progress> progress;
};

// What a residual of squared length s costs, for a `loss_scale` of 1: s; s up to 1 and 2 √s - 1
// beyond; 2 (√(1 + s) - 1); and log(1 + s).
enum class Loss : uint8_t { kSquared, kHuber, kSoftL1, kCauchy };

// The options of `least_squares`.
struct LeastSquaresOptions {
  // It has converged when a step changes the residuals by at most `rtol` times what the unknowns
  // themselves contribute and gains less than a tenth of the cost, when no unknown moves by more
  // than `atol`, or when only rounding is left.
  std::optional<double> rtol;
  std::optional<double> atol;
  int64_t max_steps = 1000;
  // The first step's damping, as a share of the diagonal of JᵀJ. A good start needs little.
  double damping = 1;
  // Bends each step along the residuals' curvature, and refuses one that would bend much. That
  // keeps a fit from a poor start off plateaus, and costs steps where there are none.
  bool geodesic = true;
  // Residuals longer than `loss_scale` count for less. With `by_rows`, the last dim of each tensor
  // is one residual, and otherwise each element is.
  Loss loss = Loss::kSquared;
  double loss_scale = 1;
  bool by_rows = false;
  // It needs a matrix, so kAuto, kDense or kSparse.
  LinearMethod linear = LinearMethod::kAuto;
  bool throws = true;
  std::optional<Progress> progress;
};

// The options of `minimize`.
struct MinimizeOptions {
  // It has converged when no element of the gradient exceeds this: by default 1e-8, or 1e-4 for
  // float32. With the default, a search whose gradient starts below 1 also goes on until its steps
  // are short.
  std::optional<double> gtol;
  int64_t max_steps = 10000;
  // How many past steps are kept, and the most that an unknown may move in one.
  int64_t history = 10;
  double max_move = std::numeric_limits<double>::infinity();
  // For the derivatives, which solve with the Hessian.
  LinearMethod linear = LinearMethod::kAuto;
  bool throws = true;
  std::optional<Progress> progress;
};

namespace internal::solvers {

Tensor run_implicit(Code equation, const Tensor& answer, LinearMethod linear);
TensorList run_find_root(Code f, const Tensor& start, const RootOptions& options);
TensorList run_fixed_point(Code f, const Tensor& start, const RootOptions& options);
TensorList run_least_squares(Code residuals, const Tensor& start,
                             const LeastSquaresOptions& options);
TensorList run_minimize(Code f, const Tensor& start, const MinimizeOptions& options);

}  // namespace internal::solvers

// `answer`, which any solver has found, with the derivatives of the x at which equation(x) is zero.
// The equation has as many elements as the answer. Whether the answer meets it is not checked.
template <class F, class Tree>
auto with_implicit_derivative(F&& equation, const Tree& answer,
                              LinearMethod linear = LinearMethod::kAuto) {
  const internal::solvers::Packing packing("with_implicit_derivative", answer);
  return packing.tree(internal::solvers::run_implicit(
      [&](internal::Tensors x) { return packing.leaves(equation, x[0]); }, packing.start(),
      linear));
}

// An x at which f(x), which has as many elements, is zero: Newton's method with a line search. The
// residual is the largest element of |f(x)|.
template <class F, class Tree>
auto find_root(F&& f, const Tree& start, const RootOptions& options = {}) {
  const internal::solvers::Packing packing("find_root", start);
  return packing.solution(internal::solvers::run_find_root(
      [&](internal::Tensors x) { return packing.leaves(f, x[0]); }, packing.start(), options));
}

// An x that equals f(x): iteration with Anderson's acceleration, which needs no Jacobian. The
// residual is the largest element of |f(x) - x|.
template <class F, class Tree>
auto fixed_point(F&& f, const Tree& start, const RootOptions& options = {}) {
  const internal::solvers::Packing packing("fixed_point", start);
  return packing.solution(internal::solvers::run_fixed_point(
      [&](internal::Tensors x) { return internal::TensorList{packing.mapped(f, x[0])}; },
      packing.start(), options));
}

// A local minimum of the total cost of residuals(x), which is any tree: Levenberg and Marquardt's
// method with geodesic acceleration. The residual is that cost, by default the sum of the squares.
template <class F, class Tree>
auto least_squares(F&& residuals, const Tree& start, const LeastSquaresOptions& options = {}) {
  const internal::solvers::Packing packing("least_squares", start);
  return packing.solution(internal::solvers::run_least_squares(
      [&](internal::Tensors x) { return packing.leaves(residuals, x[0]); }, packing.start(),
      options));
}

// A point downhill from `start` at which the gradient of the 0-dim f(x) vanishes: L-BFGS. The
// residual is the largest element of the gradient.
template <class F, class Tree>
auto minimize(F&& f, const Tree& start, const MinimizeOptions& options = {}) {
  const internal::solvers::Packing packing("minimize", start);
  return packing.solution(internal::solvers::run_minimize(
      [&](internal::Tensors x) { return packing.leaves(f, x[0]); }, packing.start(), options));
}

}  // namespace lamina
