// L-BFGS, with a line search for the weak Wolfe conditions.
#include "lamina/solvers/implicit.h"
#include "lamina/solvers/nonlinear.h"

namespace lamina::internal::solvers {
namespace {

using X = const Tensor&;

constexpr char kOp[] = "minimize";

constexpr Failures kFailures = {
    "minimize: the gradient is still {} after max_steps steps.\n  Raise max_steps, or scale the "
    "unknowns alike. Check that the function has a minimum.",
    "minimize: no step lowers the function, though its gradient is {}.\n  Loosen gtol if that is "
    "rounding, and check that the function is smooth there.",
    "minimize: the function or its gradient is not finite at the starting point, where the "
    "gradient is {}.\n  Start elsewhere."};

struct Sample {
  Tensor x, value, slope;
};
LAMINA_TREE(Sample, x, value, slope);

Sample sample(const Bound& f, X x) {
  auto [value, slope] = value_and_grad([&](X at) { return f(at); })(x);
  return {x, std::move(value), std::move(slope)};
}

Sample either(X condition, const Sample& a, const Sample& b) {
  return {where(condition, a.x, b.x), where(condition, a.value, b.value),
          where(condition, a.slope, b.slope)};
}

// Past steps and how they changed the gradient, newest first. `weights` is 1 over the product of
// the two, and 0 for a row that is not in use.
struct History {
  Tensor steps, changes, weights;
};
LAMINA_TREE(History, steps, changes, weights);

// The gradient times the inverse Hessian that the history implies: Nocedal's two loops.
Tensor newton_direction(const History& past, X slope) {
  const auto [rest, shares] = scan(
      [](X q, const History& one) {
        const Tensor share = one.weights * dot(one.steps, q);
        return std::tuple(q - share * one.changes, share);
      },
      slope, past);
  const Tensor stiffness = where(
      past.weights[0] > 0, past.weights[0] * dot(past.changes[0], past.changes[0]), largest(slope));
  const auto add = [](X q, const std::tuple<History, Tensor>& entry) {
    const auto& [one, share] = entry;
    return std::tuple(q + (share - one.weights * dot(one.changes, q)) * one.steps, std::tuple());
  };
  return std::get<0>(scan(add, rest / stiffness, std::tuple(past, shares), {.reverse = true}));
}

// The step sought lies between `low`, where `best` is, and `high`.
struct Bracket {
  Sample best;
  Tensor low, high, trial, is_done;
};
LAMINA_TREE(Bracket, best, low, high, trial, is_done);

Bracket search_line(const Bound& f, const Sample& here, X direction, X longest) {
  constexpr int64_t kMostTrials = 60;
  const Tensor descent = dot(here.slope, direction);
  const Tensor rounding = 100 * epsilon(direction.dtype()) * abs(here.value);
  const auto narrow = [&](const Bracket& now) {
    const Sample there = sample(f, now.trial * direction + here.x);
    const Tensor slope = dot(there.slope, direction);
    const Tensor rise = there.value - here.value;
    // Where the fall is lost in rounding, the slope still says whether the step went too far.
    const Tensor falls =
        isfinite(slope) & isfinite(rise) &
        where(abs(rise) > rounding, rise <= 1e-4 * now.trial * descent, slope <= -0.8 * descent);
    const Tensor low = where(falls, now.trial, now.low);
    const Tensor high = where(falls, now.high, now.trial);
    const Tensor parabola =
        nan_to_num(-0.5 * descent * now.trial / (rise - descent * now.trial), 0, 0, 0);
    const Tensor shorter = where(low > 0, (low + high) / 2, high * clamp(parabola, 0.1, 0.5));
    return Bracket{either(falls, there, now.best), low, high,
                   where(isinf(high), minimum(4 * low, longest), shorter),
                   falls & ((slope >= 0.9 * descent) | (now.trial >= longest))};
  };
  return while_loop([](const Bracket& now) { return ~now.is_done; }, narrow,
                    Bracket{here, number_for(direction, 0), number_for(direction, INFINITY),
                            minimum(longest, 1), ~(descent < 0)},
                    {.max_steps = kMostTrials});
}

struct Descent {
  Sample here;
  History past;
  Tensor status, steps;
};
LAMINA_TREE(Descent, here, past, status, steps);

// With `is_flat`, a small gradient may only show that the function's scale is small.
Descent descend(const Bound& f, const Settings& settings, X is_flat, const Descent& now) {
  const Tensor direction = -newton_direction(now.past, now.here.slope);
  const Sample there =
      search_line(f, now.here, direction, settings.max_move / largest(direction)).best;
  const Tensor step = there.x - now.here.x;
  const Tensor change = there.slope - now.here.slope;
  const Tensor weight = 1 / dot(step, change);
  // Where the function curves downwards, or no step was found, the history says nothing useful.
  const Tensor is_useful = (weight > 0) & isfinite(weight);
  const auto with = [](X row, X rows) { return cat({row.unsqueeze(0), rows.slice(0, 0, -1)}); };
  const History past = {with(step, now.past.steps), with(change, now.past.changes),
                        where(is_useful, with(weight, now.past.weights), 0)};
  const Tensor is_stuck = all(step == 0) & (now.past.weights[0] == 0);
  const Tensor is_short = largest(step) <= std::sqrt(settings.atol) * maximum(largest(there.x), 1);
  return {there, past,
          where((largest(there.slope) <= settings.atol) & (is_short | ~is_flat),
                SolverStatus::kConverged, where(is_stuck, SolverStatus::kStalled, kRunning)),
          now.steps + 1};
}

TensorList lbfgs(const Settings& settings, const Bound& objective, const Bound& progress,
                 Tensors operands) {
  const Bound f = objective.detached();
  const Sample first = sample(f, detach(operands[0]));
  const Tensor rows = zeros({settings.history, first.x.size(0)}, first.x.options());
  const Tensor status =
      where(isfinite(first.value) & is_finite(first.slope),
            where(largest(first.slope) <= (settings.atol_is_default ? 0 : settings.atol),
                  SolverStatus::kConverged, kRunning),
            SolverStatus::kNotFinite);
  const Tensor is_flat = largest(first.slope) < (settings.atol_is_default ? 1 : 0);
  Descent last =
      while_loop([](const Descent& now) { return now.status == kRunning; },
                 [&](Descent now) {
                   now.here.x = reported(progress, now.here.x, now.steps, largest(now.here.slope));
                   return descend(f, settings, is_flat, now);
                 },
                 Descent{first,
                         {rows, rows, zeros({settings.history}, rows.options())},
                         status,
                         count_for(rows, 0)},
                 {.max_steps = settings.max_steps});
  const Tensor residual = largest(last.here.slope);
  conclude(settings, kFailures, last.status, last.here.x, residual);
  const Bound gradient(kOp, first.x, [&](X x) { return sample(objective, x).slope; });
  return {with_derivative(kOp, gradient, last.here.x, last.status == SolverStatus::kConverged,
                          {settings.linear}),
          last.status, last.steps, residual};
}

}  // namespace

TensorList run_minimize(Code f, const Tensor& start, const MinimizeOptions& options) {
  if (options.history < 1 || !(options.max_move > 0))
    fail(kOp, ": history and max_move must be positive, and are ", options.history, " and ",
         options.max_move);
  const auto checked = [&](Tensors x) {
    const TensorList values = f(x);
    if (values.size() != 1 || values[0].dim() != 0 || !values[0].is_floating_point())
      fail(kOp,
           ": the function must return one 0-dim floating-point tensor.\n  Reduce its result with "
           "sum().");
    return TensorList{values[0].to(start.dtype())};
  };
  const Settings settings = {
      .atol = options.gtol.value_or(start.dtype() == DType::kFloat64 ? 1e-8 : 1e-4),
      .atol_is_default = !options.gtol,
      .max_steps = options.max_steps,
      .linear = options.linear,
      .throws = options.throws,
      .history = options.history,
      .max_move = options.max_move};
  return run_with_progress(kStagedMethod<kOp, lbfgs>, settings, checked, start, options.progress);
}

}  // namespace lamina::internal::solvers
