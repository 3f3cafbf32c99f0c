#include "lamina/solvers/krylov.h"

#include "lamina/solvers/implicit.h"
#include "lamina/solvers/iterations.h"

namespace lamina::internal::solvers {
namespace {

constexpr char kCg[] = "cg";
constexpr char kGmres[] = "gmres";

constexpr Failures kCgFailures = {
    "cg: the residual is still {} after max_steps steps.\n  Give a preconditioner, or raise "
    "max_steps.",
    "cg: the residual has stopped falling, at {}.\n  Loosen rtol. If the map is not symmetric and "
    "positive definite, use gmres.",
    "cg: the residual is {}.\n  Check that b is finite, and that the map is positive definite."};
constexpr Failures kGmresFailures = {
    "gmres: the residual is still {} after max_steps steps.\n  Give a preconditioner, or raise "
    "restart or max_steps.",
    "gmres: the residual has stopped falling, at {}.\n  Raise restart, give a preconditioner, or "
    "loosen rtol.",
    "gmres: the residual is {}.\n  Check that b is finite, and that the map is not singular."};

TensorList solve_linear(const Settings& settings, const Bound& a, const Bound& preconditioner,
                        Tensors operands) {
  const bool is_cg = settings.linear == LinearMethod::kCg;
  const char* op = is_cg ? kCg : kGmres;
  const Tensor& b = operands[0];
  Iterate found = (is_cg ? conjugate_gradients : restarted_gmres)(
      a.detached(), preconditioner.detached(), detach(b), settings);
  conclude(settings, is_cg ? kCgFailures : kGmresFailures, found.status, found.x, found.residual);
  // A tangent has a scale of its own, which an absolute tolerance does not fit.
  Settings relative = settings;
  relative.atol = 0;
  if (relative.rtol == 0) relative.rtol = krylov_defaults(b).rtol;
  const Bound equation(op, b, [&](const Tensor& x) { return a(x) - b; });
  return {with_derivative(op, equation, found.x, found.status == SolverStatus::kConverged,
                          {settings.linear, preconditioner, relative}),
          found.status, found.steps, found.residual};
}

}  // namespace

TensorList run_krylov(LinearMethod method, Code product, Code preconditioner, const Tensor& b,
                      const KrylovOptions& options) {
  if (options.restart < 1) fail("gmres: restart must be positive, and is ", options.restart);
  const Settings settings = {.rtol = options.rtol.value_or(krylov_defaults(b).rtol),
                             .atol = options.atol,
                             .max_steps = options.max_steps,
                             .linear = method,
                             .throws = options.throws,
                             .restart = options.restart};
  return run_method(method == LinearMethod::kCg ? kStagedMethod<kCg, solve_linear>
                                                : kStagedMethod<kGmres, solve_linear>,
                    request_for(settings, product, b, preconditioner, {b}));
}

}  // namespace lamina::internal::solvers
