// find_root, fixed_point and with_implicit_derivative.
#include "lamina/solvers/implicit.h"
#include "lamina/solvers/iterations.h"
#include "lamina/solvers/jacobian.h"
#include "lamina/solvers/nonlinear.h"

namespace lamina::internal::solvers {
namespace {

using X = const Tensor&;

constexpr char kImplicit[] = "with_implicit_derivative";
constexpr char kFindRoot[] = "find_root";
constexpr char kFixedPoint[] = "fixed_point";

constexpr Failures kRootFailures = {
    "find_root: the largest residual is still {} after max_steps steps.\n  Start nearer a root, or "
    "raise max_steps.",
    "find_root: no step lowers the residual, whose largest element is {}. The Jacobian may be "
    "singular there.\n"
    "  Start elsewhere, or loosen rtol if that is rounding. least_squares comes as near as it can.",
    "find_root: the function is {} at the starting point.\n  Start where it is finite."};
constexpr Failures kFixedPointFailures = {
    "fixed_point: an unknown still changes by {} after max_steps steps.\n  Raise max_steps, loosen "
    "rtol, or use find_root.",
    nullptr,
    "fixed_point: the change is {}, so the iteration has diverged or left the function's domain.\n "
    " Start nearer, or use find_root."};

Tensor equations(const char* op, Tensors leaves, X x) {
  Tensor flat = packed(op, leaves);
  if (flat.type() != x.type()) {
    fail(op, ": it needs one equation for each unknown, in their precision. The unknowns are ",
         x.type(), ", and the equations ", flat.type());
  }
  return flat;
}

// An unknown counts as at least `least` times the largest.
Tensor is_small(X change, X x, const Settings& settings, double least = 1e-3) {
  return all(abs(change) <= settings.atol + settings.rtol * maximum(abs(x), largest(x) * least));
}

struct Newton {
  Tensor x, r, status, steps;
};
LAMINA_TREE(Newton, x, r, status, steps);

Newton newton_step(const Bound& f, const Jacobian& jacobian, const Settings& settings,
                   const Newton& now) {
  constexpr double kShortest = 0x1p-30;
  const Tensor step = -jacobian.solve(now.x, now.r);
  const Tensor size = vector_norm(now.r);
  const Tensor is_last = is_small(step, now.x, settings, std::sqrt(epsilon(step.dtype())));
  const auto is_accepted = [&](X share, X r) {
    const Tensor length = vector_norm(r);
    return (length <= (1 - 1e-4 * share) * size) & (length < size);
  };
  const auto [share, r] = while_loop(
      [&](X own, X there) { return ~is_accepted(own, there) & ~is_last & (own > kShortest); },
      [&](X own, X /*there*/) { return std::tuple(own / 2, f(now.x + own / 2 * step)); },
      std::tuple(number_for(step, 1), f(now.x + step)));
  const Tensor moves = is_accepted(share, r) & is_finite(step);
  // A step is short beside a pole or a cusp too. At a root it shrinks the residual, or else the
  // slope holds along it, so that only rounding can be in the way.
  // Roots of any order leave less than 1 / e of the residual, and poles more.
  const Tensor is_straight = vector_norm(f.times(now.x + step, step) + now.r) <= 0.6 * size;
  const Tensor has_converged = (moves & all(r == 0)) |
                               (is_last & ((vector_norm(r) <= 0.35 * size) | is_straight)) |
                               (~moves & is_straight & is_small(step, now.x, settings));
  return {where(moves, now.x + share * step, now.x), where(moves, r, now.r),
          where(has_converged, SolverStatus::kConverged,
                where(moves, kRunning, SolverStatus::kStalled)),
          now.steps + 1};
}

TensorList newton(const Settings& settings, const Bound& equation, const Bound& progress,
                  Tensors operands) {
  const Bound f = equation.detached();
  const Jacobian jacobian(kFindRoot, f, settings.linear);
  const Tensor start = detach(operands[0]);
  const Tensor r = f(start);
  const Tensor status = where(is_finite(r), where(all(r == 0), SolverStatus::kConverged, kRunning),
                              SolverStatus::kNotFinite);
  Newton last =
      while_loop([](const Newton& now) { return now.status == kRunning; },
                 [&](Newton now) {
                   now.x = reported(progress, now.x, now.steps, largest(now.r));
                   return newton_step(f, jacobian, settings, now);
                 },
                 Newton{start, r, status, count_for(r, 0)}, {.max_steps = settings.max_steps});
  const Tensor residual = largest(last.r);
  conclude(settings, kRootFailures, last.status, last.x, residual);
  return {with_derivative(kFindRoot, equation, last.x, last.status == SolverStatus::kConverged,
                          {jacobian.method()}),
          last.status, last.steps, residual};
}

// `change` is f(x) - x. The rows of the last two hold how it, and f(x), differed between steps.
struct Anderson {
  Tensor x, change, steps, change_history, image_history;
};
LAMINA_TREE(Anderson, x, change, steps, change_history, image_history);

Anderson anderson_step(const Bound& f, const Anderson& now) {
  const Tensor& history = now.change_history;
  // The rows have length 1 or 0, and may be nearly dependent.
  const Tensor gram = matmul(history, history.mT()) +
                      eye(history.size(0), history.options()) * (1e3 * epsilon(history.dtype()));
  const Tensor plain = now.x + now.change;
  const Tensor mixed =
      plain - matmul(solve_unchecked(gram, matmul(history, now.change)), now.image_history);
  const Tensor mixed_change = f(mixed) - mixed;
  // Where the mixture does harm, it takes the plain step and forgets the past.
  const Tensor helps = vector_norm(mixed_change) <= vector_norm(now.change);
  const Tensor x = where(helps, mixed, plain);
  const Tensor change = cond(
      helps, [&] { return Tensor(mixed_change); }, [&] { return f(plain) - plain; });
  const Tensor length = vector_norm(change - now.change);
  const auto with_row = [&](X rows, X row) {
    return cat(
        {where(length > 0, row / length, 0).unsqueeze(0), where(helps, rows.slice(0, 0, -1), 0)});
  };
  return {x, change, now.steps + 1, with_row(history, change - now.change),
          with_row(now.image_history, x + change - plain)};
}

TensorList anderson(const Settings& settings, const Bound& map, const Bound& progress,
                    Tensors operands) {
  constexpr int64_t kHistory = 5;
  const Bound f = map.detached();
  const Tensor start = detach(operands[0]);
  const Tensor none =
      zeros({sym_max(sym_min(kHistory, start.size(0)), 1), start.size(0)}, start.options());
  const auto status_of = [&](const Anderson& now) {
    return where(is_finite(now.change),
                 where(is_small(now.change, now.x, settings), SolverStatus::kConverged, kRunning),
                 SolverStatus::kNotFinite);
  };
  Anderson last = while_loop([&](const Anderson& now) { return status_of(now) == kRunning; },
                             [&](Anderson now) {
                               now.x = reported(progress, now.x, now.steps, largest(now.change));
                               return anderson_step(f, now);
                             },
                             Anderson{start, f(start) - start, count_for(start, 0), none, none},
                             {.max_steps = settings.max_steps});
  Tensor status = status_of(last);
  const Tensor residual = largest(last.change);
  conclude(settings, kFixedPointFailures, status, last.x, residual);
  const Bound equation(kFixedPoint, start, [&](X x) { return x - map(x); });
  return {with_derivative(kFixedPoint, equation, last.x, status == SolverStatus::kConverged,
                          {settings.linear}),
          status, last.steps, residual};
}

TensorList given_answer(const Settings& settings, const Bound& equation, const Bound& /*helper*/,
                        Tensors operands) {
  return {with_derivative(kImplicit, equation, operands[0], count_for(operands[0], 0) == 0,
                          {settings.linear})};
}

Settings settings_of(const RootOptions& options, X start, double rtol, int64_t max_steps) {
  const double eps = epsilon(start.dtype());
  return {.rtol = options.rtol.value_or(rtol),
          .atol = options.atol.value_or(eps * eps),
          .max_steps = options.max_steps.value_or(max_steps),
          .linear = options.linear,
          .throws = options.throws};
}

}  // namespace

Tensor run_implicit(Code equation, const Tensor& answer, LinearMethod linear) {
  const auto flat = [&](Tensors x) {
    return TensorList{equations(kImplicit, equation(x), answer)};
  };
  return run_method(
      kStagedMethod<kImplicit, given_answer>,
      {{.linear = linear}, flat, {answer}, no_code, {}, {answer}, {answer.type()}})[0];
}

// Newton's last step doubles the digits, so its tolerance can be the root of the precision.
TensorList run_find_root(Code f, const Tensor& start, const RootOptions& options) {
  const auto flat = [&](Tensors x) { return TensorList{equations(kFindRoot, f(x), start)}; };
  return run_with_progress(kStagedMethod<kFindRoot, newton>,
                           settings_of(options, start, std::sqrt(epsilon(start.dtype())), 100),
                           flat, start, options.progress);
}

TensorList run_fixed_point(Code f, const Tensor& start, const RootOptions& options) {
  const double rtol = start.dtype() == DType::kFloat64 ? 1e-11 : 1e-4;
  return run_with_progress(kStagedMethod<kFixedPoint, anderson>,
                           settings_of(options, start, rtol, 10000), f, start, options.progress);
}

}  // namespace lamina::internal::solvers
