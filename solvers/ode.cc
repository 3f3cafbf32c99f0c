// The choice of steps, the output times, and events.
//
// Derivatives are those of the steps, and not of their choice, so reverse mode has the bounded
// memory of `scan` and `while_loop`.
#include "lamina/solvers/ode.h"

#include "lamina/dispatch/level.h"
#include "lamina/graph/rewrite.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/support/rules.h"
#include "lamina/solvers/implicit.h"
#include "lamina/solvers/ode_steps.h"

namespace lamina::internal::solvers {
namespace {

using X = const Tensor&;

constexpr char kOp[] = "odeint";

constexpr Failures kFailures = {
    "odeint: it has taken max_steps steps, and is only at t = {}.\n  If the problem is stiff, use "
    "OdeMethod::kStiff. Otherwise raise max_steps, or loosen the tolerances.",
    "odeint: at t = {} the step is too short to change the time. The solution may blow up there, "
    "or leave the function's domain.\n  If it does not, loosen the tolerances.",
    "odeint: the state or its slope is not finite at the starting time, t = {}."};

// The status when the next step would pass an event.
constexpr int64_t kAtEvent = -2;

// `h` is the length of the next step, and is not negative. The probe is a tangent of the
// time and the state, and may be undefined.
struct Path {
  Tensor t, y, probe_t, probe, h, status, steps;
};
LAMINA_TREE(Path, t, y, probe_t, probe, h, status, steps);

// Whether f(t, y) may be discontinuous.
bool may_jump(const Graph& graph) {
  std::vector<bool> moves(graph.value_count());
  moves[graph.source(0).id] = moves[graph.source(1).id] = true;
  for (const Node& node : graph.nodes()) {
    bool reads = false;
    for_each_use(node, [&](Value value) { reads = reads || moves[value.id]; });
    if (!reads) continue;
    const Primitive* op = &node.primitive();
    if (op->jvp == zero_jvp || op->family == Family::kOpaque || op == &kFmod || op == &kAtan2)
      return true;
    for (const Value output : node.outputs()) moves[output.id] = true;
  }
  return false;
}

// How the length of a step answers a change of its start: by -(by_t dt + by_y · dy).
struct Shift {
  Tensor operator()(X dt, X dy) const { return -(scale(dt, by_t) + sum(scale(dy, by_y))); }

  Tensor by_t, by_y;
};

Tensor irregular_like(X x, double seed) {
  return reshape(1 + 0.5 * sin(arange(x.numel(), x.options()) * 2.4 + seed), x.shape());
}

Tensor absolute_tolerance(const Settings& settings, X start) {
  if (!settings.atol_is_default) return number_for(start, settings.atol);
  const Tensor size = largest(start);
  return settings.atol * where((size > 0) & (size < 1), size, 1);
}

class Integrator {
 public:
  // Steps that suit the state need not suit its derivatives: at an equilibrium, they grow without
  // bound. With `probes`, the error of one derivative, in an irregular direction, is controlled
  // too.
  Integrator(const Settings& settings, Bound f, Bound event, const Stepper& stepper, X start,
             X times, bool probes)
      : settings_(settings),
        f_(std::move(f)),
        event_(std::move(event)),
        stepper_(stepper),
        times_(times),
        sign_(where(times[-1] >= times[0], 1, -ones({}, times.options()))),
        atol_(absolute_tolerance(settings, detach(start))),
        longest_(settings.max_step > 0 ? number_for(start, settings.max_step)
                                       : detach(abs(times[-1] - times[0])) / 16),
        probes_(probes),
        shifts_(probes && !may_jump(f_.code->graph())) {}

  // Gives the results of odeint, with the status still to be concluded.
  TensorList run(X start) const {
    const auto reach = [&](Path now, X goal) {
      const Tensor limit = now.steps + settings_.max_steps;
      // Even a step of length 0 is taken, since it has a derivative.
      now.status = where(now.status == SolverStatus::kConverged, kRunning, now.status);
      now = while_loop([&](const Path& at) { return (at.status == kRunning) & (at.steps < limit); },
                       [&](const Path& at) { return advanced(at, goal); }, now);
      now.status = where(now.status == kRunning, SolverStatus::kTooManySteps, now.status);
      return std::tuple(now, std::tuple(now.y, now.status == SolverStatus::kConverged));
    };
    const auto [last, outputs] = scan(reach, first_path(start), times_.slice(0, 1));
    const auto& [rows, is_reached] = outputs;
    const Tensor has_event = last.status == kAtEvent;
    Tensor time = last.t;
    Tensor rest = full_like(start, NAN);
    if (event_) {
      const Path end = last;
      std::tie(time, rest) = cond(
          has_event, [&] { return located(end); }, [&] { return std::tuple(end.t, rest); });
    }
    return {cat({start.unsqueeze(0), where(is_reached.unsqueeze(1), rows, rest)}),
            where(has_event, SolverStatus::kConverged, last.status), last.steps, time, has_event};
  }

 private:
  Tensor error_size(X error, X scale) const {
    return sqrt(sum(square(where(error == 0, 0, error / scale))) / sym_max(error.numel(), 1));
  }

  Path first_path(X start) const {
    const Tensor y = detach(start);
    const Tensor slope = f_.detached()(detach(times_[0]), y);
    const Tensor scale = atol_ + settings_.rtol * abs(y);
    const Tensor span = detach(abs(times_[-1] - times_[0]));
    const Tensor guess = 0.01 * maximum(error_size(y, scale), 1) / error_size(slope, scale);
    const Tensor size = where(largest(y) > 0, largest(y), 1);
    return {
        times_[0],
        start,
        probes_ ? number_for(y, 0) : Tensor(),
        probes_ ? irregular_like(y, 0) * where(y == 0, size * 1e-3, y) : Tensor(),
        minimum(where(guess > 0, guess, 1e-6 * span), 1e-3 * span),
        where(is_finite(y) & is_finite(slope), SolverStatus::kConverged, SolverStatus::kNotFinite),
        count_for(y, 0)};
  }

  // The exact solution does not depend on where steps end, so they may move with the parameters.
  // These follow the solution's phase. At fixed times, the derivative within a sharp front can be a
  // billion times what is left after it, and its error would swamp that. Steps must not move past a
  // jump of f, whose own time would then seem to move too.
  Shift shift_at(const Path& now) const {
    const Tensor y = detach(now.y);
    const Tensor size = largest(y);
    const Tensor speeds = f_.detached()(detach(now.t), y) / size;
    // Where the state changes slowly, the steps stay put, which serves higher derivatives better.
    const Tensor clock = square(100 / detach(times_[-1] - times_[0]));
    const Tensor total = sum(square(speeds)) + clock;
    return {nan_to_num(clock / total, 0, 0, 0), nan_to_num(speeds / size / total, 0, 0, 0)};
  }

  // The derivative of a step along the probe, while the captures move too.
  Stepped probed(const Path& now, X h, X probe_h) const {
    const Bound fixed = f_.detached();
    TensorList tangents = {shifts_ ? now.probe_t : Tensor(), now.probe, probe_h};
    for (const Tensor& x : fixed.captured) {
      tangents.push_back(x.is_floating_point()
                             ? irregular_like(x, static_cast<double>(tangents.size())) *
                                   where(x == 0, 1, x)
                             : Tensor());
    }
    const auto step = [&](Tensors all) {
      const Stepped next = stepper_({f_.code, all.subspan(3)}, all[0], all[1], all[2]);
      return results(next.y, next.error);
    };
    const Duals next = jvp_lists(
        step, list_of({detach(now.t), detach(now.y), detach(h)}, fixed.captured), tangents);
    return {next.tangents[0], or_zeros(next.tangents[1], now.y)};
  }

  Tensor crosses(X before, X after) const {
    const Tensor rises = (before < 0) & (after >= 0);
    const Tensor falls = (before > 0) & (after <= 0);
    return settings_.event_direction == 0 ? rises | falls
                                          : (settings_.event_direction > 0 ? rises : falls);
  }

  Path advanced(const Path& now, X goal) const {
    const Tensor left = goal - now.t;
    const Tensor wanted = minimum(now.h, longest_);
    const Tensor arrives = wanted >= abs(left);
    Tensor h = sign_ * wanted;
    Tensor probe_h;
    if (shifts_) {
      const Shift shift = shift_at(now);
      h = h + shift(perturbation(now.t), perturbation(now.y));
      probe_h = where(arrives, -now.probe_t, shift(now.probe_t, now.probe));
    }
    h = where(arrives, left, h);
    const Tensor length = abs(detach(h));
    const Stepped next = stepper_(f_, now.t, now.y, h);
    const Tensor y = detach(next.y);
    Tensor error = error_size(detach(next.error),
                              atol_ + settings_.rtol * maximum(abs(detach(now.y)), abs(y)));
    Tensor probe;
    if (probes_) {
      const Stepped moved = probed(now, h, probe_h);
      const Tensor size = maximum(largest(moved.y), largest(now.probe));
      error =
          maximum(error, nan_to_num(error_size(moved.error, atol_ + settings_.rtol * size), 0, 0));
      probe = moved.y;
    }
    const Tensor is_accepted = (error <= 1) & is_finite(y);
    const Tensor growth =
        where(isfinite(error) & is_finite(y), clamp(0.9 * pow(error, -0.2), 0.2, 6), 0.2);
    const Tensor t = where(arrives, goal, now.t + h);
    // A step that was cut short to arrive says little about the next.
    Tensor next_h = where(is_accepted & arrives, maximum(length * growth, now.h), length * growth);
    Tensor moves = is_accepted;
    Tensor status = where(is_accepted & arrives, SolverStatus::kConverged,
                          where(now.t + next_h * sign_ == now.t, SolverStatus::kStalled, kRunning));
    if (event_) {
      const Tensor hits = is_accepted & crosses(event_(now.t, now.y), event_(t, next.y));
      moves = moves & ~hits;
      status = where(hits, kAtEvent, status);
      next_h = where(hits, length, next_h);
    }
    return {where(moves, t, now.t),
            where(moves, next.y, now.y),
            shifts_ ? where(moves, now.probe_t + probe_h, now.probe_t) : now.probe_t,
            probes_ ? where(moves, probe, now.probe) : Tensor(),
            next_h,
            status,
            now.steps + 1};
  }

  // The time and the state of the event within the next step. Bisection ends just past the change
  // of sign, so a solve that starts there does not meet the same event at once.
  std::tuple<Tensor, Tensor> located(const Path& before) const {
    const auto after = [&](X h) { return stepper_(f_, before.t, before.y, h[0]).y; };
    const Bound level(kOp, before.h.unsqueeze(0),
                      [&](X h) { return event_(before.t + h[0], after(h)).unsqueeze(0); });
    const Bound fixed = level.detached();
    const Tensor side = sign(detach(event_(before.t, before.y)));
    const Tensor whole = detach(before.h * sign_).unsqueeze(0);
    const auto halve = [&](X low, X high) {
      const Tensor middle = (low + high) / 2;
      const Tensor is_before = fixed(middle) * side > 0;
      return std::tuple(where(is_before, middle, low), where(is_before, high, middle));
    };
    const auto is_wide = [&](X low, X high) {
      return abs(high - low) > epsilon(high.dtype()) * abs(high);
    };
    const Tensor found = std::get<1>(
        while_loop(is_wide, halve, std::tuple(zeros_like(whole), whole), {.max_steps = 200}));
    const Tensor h = with_derivative(kOp, level, found, side != 0, {LinearMethod::kDense});
    return {before.t + h[0], after(h)};
  }

  const Settings& settings_;
  const Bound f_;
  const Bound event_;
  const Stepper& stepper_;
  const Tensor times_;
  const Tensor sign_;
  const Tensor atol_;
  const Tensor longest_;
  const bool probes_;
  const bool shifts_;
};

// In a trace it may be, later. A plan leaves out what only a derivative needs.
bool may_be_differentiated(Tensors tensors) {
  return ops_are_withheld() || std::ranges::any_of(tensors, [](X x) {
           const Tensor value = through_levels(x, [](const Level& owner, X /*wrapper*/) {
             return std::string_view(owner.kind()) == "batched";
           });
           return !value.defined() || is_tracked(value);
         });
}

TensorList integrate(const Settings& settings, const Bound& f, const Bound& event,
                     Tensors operands) {
  const Tensor& start = operands[0];
  const Tensor gaps = diff(detach(operands[1]));
  const Tensor times =
      operands[1] + require("odeint: the times must be finite, and must all rise or all fall",
                            is_finite(detach(operands[1])) & (all(gaps >= 0) | all(gaps <= 0)));
  const Stepper stepper(f.detached(), detach(times[0]), settings.method, settings.linear);
  TensorList found = Integrator(settings, f.detached(), event.detached(), stepper, start,
                                detach(times), /*probes=*/false)
                         .run(detach(start));
  conclude(settings, kFailures, found[1], found[0], found[3]);
  if (may_be_differentiated(list_of(operands, f.captured, event.captured))) {
    TensorList careful =
        Integrator(settings, f, event, stepper, start, times, /*probes=*/true).run(start);
    Tensor validity = where((careful[1] == SolverStatus::kConverged) & (careful[4] == found[4]), 1,
                            number_for(start, NAN));
    // A plan for the derivative alone has no other check.
    conclude(settings, kFailures, careful[1], validity, detach(careful[3]));
    for (const size_t i : {0, 3}) found[i] = found[i] + perturbation(scale(careful[i], validity));
  }
  return found;
}

}  // namespace

TensorList run_odeint(Code f, Code event, const Tensor& start, const Tensor& times,
                      const OdeOptions& options) {
  if (times.dim() != 1 || times.size(0) < 1 || times.is_complex())
    fail(kOp, ": the times must be a real vector that begins with the starting time, and are ",
         times.type());
  if (options.max_step && !(*options.max_step > 0))
    fail(kOp, ": max_step must be positive, and is ", *options.max_step);
  const bool is_wide = start.dtype() == DType::kFloat64;
  const Settings settings = {.rtol = options.rtol.value_or(is_wide ? 1e-8 : 1e-5),
                             .atol = options.atol.value_or(is_wide ? 1e-10 : 1e-7),
                             .atol_is_default = !options.atol,
                             .max_steps = options.max_steps,
                             .linear = options.linear,
                             .throws = options.throws,
                             .method = options.method,
                             .max_step = options.max_step.value_or(0),
                             .event_direction = options.event_direction};
  const auto checked = [&](Tensors at) {
    TensorList levels = event(at);
    if (levels.size() > 1 ||
        (levels.size() == 1 && (levels[0].dim() != 0 || !levels[0].is_floating_point())))
      fail(kOp,
           ": the event must return one 0-dim floating-point tensor.\n  Join several with "
           "minimum().");
    for (Tensor& level : levels) level = level.to(start.dtype());
    return levels;
  };
  const Tensor t = number_for(start, 0);
  const TensorType count = {{}, DType::kInt64, start.device()};
  return run_method(kStagedMethod<kOp, integrate>,
                    {settings,
                     f,
                     {t, start},
                     checked,
                     {t, start},
                     {start, times.to(start.options())},
                     {{{times.size(0), start.size(0)}, start.dtype(), start.device()},
                      count,
                      count,
                      t.type(),
                      {{}, DType::kBool, start.device()}}});
}

}  // namespace lamina::internal::solvers
