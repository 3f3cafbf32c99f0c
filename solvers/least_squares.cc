// Levenberg and Marquardt's method on the normal equations, with geodesic acceleration.
#include <cmath>

#include "lamina/solvers/factors/factors.h"
#include "lamina/solvers/implicit.h"
#include "lamina/solvers/jacobian.h"
#include "lamina/solvers/nonlinear.h"

namespace lamina::internal::solvers {
namespace {

using X = const Tensor&;

constexpr char kOp[] = "least_squares";

constexpr Failures kFailures = {
    "least_squares: the cost is {}, and still falling after max_steps steps.\n  Start nearer, or "
    "raise max_steps.",
    "least_squares: no step lowers the cost, which is {}, though its gradient is not zero.\n  "
    "Check that the residuals are smooth there, or start elsewhere.",
    "least_squares: the residuals or their derivatives are not finite, and the cost is {}.\n  "
    "Start where they are finite."};

// The residuals whose squares are the costs.
Tensor robust(X given, const LeastSquaresOptions& options) {
  if (options.loss == Loss::kSquared) return given;
  const Tensor squares = given.is_complex() ? sum(square(view_as_real(given)), -1) : square(given);
  const Tensor s = (options.by_rows ? sum(squares, -1, /*keepdim=*/true) : squares) /
                   (options.loss_scale * options.loss_scale);
  if (options.loss == Loss::kHuber) return given * where(s <= 1, 1, sqrt((2 * sqrt(s) - 1) / s));
  if (options.loss == Loss::kSoftL1) return given * sqrt(2 / (sqrt(1 + s) + 1));
  return given * sqrt(where(s < 1e-4, 1 - s * (1.0 / 2 - s * (1.0 / 3 - s / 4)), log1p(s) / s));
}

// JᵀJ + damping D² at one point. D, the scale, is the largest effect that each unknown has had
// lately, so that their units cancel.
class Damped {
 public:
  Damped(const Jacobian& jacobian, X x, X old_scale, X damping) : jacobian_(jacobian) {
    const bool is_dense = jacobian.method() == LinearMethod::kDense;
    values_ = is_dense ? jacobian.matrix(x) : jacobian.values(x);
    const Tensor lengths =
        is_dense ? vector_norm(values_, 2, 0)
                 : sqrt(scatter_add(zeros_like(x), 0, jacobian.columns(), square(values_)));
    scale = maximum(lengths, 0.9 * old_scale);
    unit_ = where(scale > 0, scale, 1);
    diagonal = damping * square(unit_);
    if (!is_dense) return;
    const Tensor scaled = values_ / unit_;
    factor_ = std::get<0>(
        cholesky_ex(matmul(scaled.mT(), scaled) + damping * eye(x.size(0), x.options())));
  }

  // It is NaN if rounding has made the matrix indefinite.
  Tensor solve(X b) const {
    if (!factor_.defined())
      return sparse_normal_solve(jacobian_.rows(), jacobian_.columns(), values_, diagonal, b);
    return cholesky_solve((b / unit_).unsqueeze(1), factor_).squeeze(1) / unit_;
  }
  Tensor length(X v) const { return vector_norm(v * scale); }

  Tensor scale;
  Tensor diagonal;

 private:
  const Jacobian& jacobian_;
  Tensor values_;
  Tensor unit_;
  Tensor factor_;
};

// `idle` counts the steps since one lowered the cost, or was shorter than `shortest`.
struct Fit {
  Tensor x, r, scale, damping, shortest, idle, status, steps;
};
LAMINA_TREE(Fit, x, r, scale, damping, shortest, idle, status, steps);

Fit improved(const Bound& f, const Jacobian& jacobian, const Settings& settings, const Fit& now) {
  const double eps = epsilon(now.x.dtype());
  const Damped system(jacobian, now.x, now.scale, now.damping);
  const Tensor slope = f.transposed_times(now.x, now.r);
  const Tensor step = -system.solve(slope);
  const Tensor length = system.length(step);
  const Tensor size = vector_norm(now.r);
  const Tensor reach = system.length(now.x);

  // The acceleration bends the step along a curved valley. A large bend warns that the step goes
  // further than the linearisation holds, perhaps to where an unknown has no effect.
  const auto along = [&](X x) { return f.times(x, step); };
  const Tensor linear = along(now.x);
  Tensor bend = zeros_like(step);
  if (settings.geodesic) {
    const Tensor curvature = std::get<1>(jvp(along, now.x, step));
    bend =
        where(is_finite(curvature), system.solve(f.transposed_times(now.x, curvature)) * -0.5, 0);
  }
  const Tensor x = now.x + step + bend;
  const Tensor r = f(x);

  // Near the minimum the cost is flat to within rounding, while the steps still shrink.
  const Tensor gain = sum((now.r - r) * (now.r + r));
  const Tensor is_flat = abs(gain) <= 100 * eps * size * (size + reach);
  const Tensor moves = (system.length(bend) <= 0.2 * length) & ((gain > 0) | is_flat);
  const Tensor agreement = gain / -sum(linear * (2 * now.r + linear));
  const Tensor factor =
      where(moves, where(is_flat | (agreement > 0.9), 0.1, where(agreement > 0.25, 1 / 3.0, 1)), 4);

  // A step may be short only because it is damped. Then most of it answers the damping's own pull.
  const Tensor is_free = system.length(system.solve(system.diagonal * step)) <= 0.5 * length;
  const Tensor is_short =
      is_free & (((length <= settings.rtol * reach) & ~(gain > 0.1 * square(size))) |
                 (largest(step) <= settings.atol));
  const Tensor idle =
      where((moves & ~is_flat) | (is_free & (length < now.shortest * 0.99)), 0, now.idle + 1);
  const Tensor is_rounding =
      (idle >= 8) & ((is_free & (length <= std::sqrt(eps) * reach)) |
                     all(abs(slope) <= 100 * eps * (size + reach) * system.scale));
  const Tensor status = where(
      is_finite(slope),
      where(
          is_short | is_rounding | all(slope == 0), SolverStatus::kConverged,
          where((now.damping > 1 / (eps * eps)) | (idle >= 200), SolverStatus::kStalled, kRunning)),
      SolverStatus::kNotFinite);
  const Tensor shortest = where(moves & ~is_flat, INFINITY,
                                where(is_free, minimum(length, now.shortest), now.shortest));
  return {where(moves, x, now.x),
          where(moves, r, now.r),
          system.scale,
          maximum(now.damping * factor.to(x.dtype()), eps),
          shortest,
          idle,
          status,
          now.steps + 1};
}

TensorList levenberg_marquardt(const Settings& settings, const Bound& residuals,
                               const Bound& progress, Tensors operands) {
  const Bound f = residuals.detached();
  const Jacobian jacobian(kOp, f, settings.linear);
  if (jacobian.method() != LinearMethod::kDense && jacobian.method() != LinearMethod::kSparse) {
    fail(kOp, ": it needs the Jacobian as a matrix, which for ", operands[0].size(0),
         " unknowns has to be sparse.\n",
         "  Pass LinearMethod::kDense if there is memory for that, or use minimize.");
  }
  const Tensor start = detach(operands[0]);
  const Tensor r = f(start);
  const Tensor none = count_for(start, 0);
  Fit last = while_loop([](const Fit& now) { return now.status == kRunning; },
                        [&](Fit now) {
                          now.x = reported(progress, now.x, now.steps, sum(square(now.r)));
                          return improved(f, jacobian, settings, now);
                        },
                        Fit{start, r, zeros_like(start), number_for(start, settings.damping),
                            number_for(start, INFINITY), none,
                            where(is_finite(r), kRunning, SolverStatus::kNotFinite), none},
                        {.max_steps = settings.max_steps});
  const Tensor cost = sum(square(last.r));
  conclude(settings, kFailures, last.status, last.x, cost);
  const Bound gradient(
      kOp, start, [&](X x) { return grad([&](X y) { return sum(square(residuals(y))); })(x); });
  return {with_derivative(kOp, gradient, last.x, last.status == SolverStatus::kConverged,
                          {settings.linear}),
          last.status, last.steps, cost};
}

}  // namespace

TensorList run_least_squares(Code residuals, const Tensor& start,
                             const LeastSquaresOptions& options) {
  if (!(options.damping > 0 && options.loss_scale > 0))
    fail(kOp, ": damping and loss_scale must be positive, and are ", options.damping, " and ",
         options.loss_scale);
  const auto flat = [&](Tensors x) {
    TensorList leaves = residuals(x);
    for (Tensor& leaf : leaves) leaf = robust(leaf, options);
    Tensor r = packed(kOp, leaves);
    if (r.dtype() != start.dtype())
      fail(kOp, ": the unknowns are ", start.dtype(), ", and the residuals ", r.dtype(),
           ". Convert one with to().");
    return TensorList{std::move(r)};
  };
  const double eps = epsilon(start.dtype());
  const Settings settings = {
      .rtol = options.rtol.value_or(start.dtype() == DType::kFloat64 ? 1e-10 : 1e-5),
      .atol = options.atol.value_or(eps * eps),
      .max_steps = options.max_steps,
      .linear = options.linear,
      .throws = options.throws,
      .damping = options.damping,
      .geodesic = options.geodesic};
  return run_with_progress(kStagedMethod<kOp, levenberg_marquardt>, settings, flat, start,
                           options.progress);
}

}  // namespace lamina::internal::solvers
