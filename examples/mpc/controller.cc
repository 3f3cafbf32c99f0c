#include "lamina/examples/mpc/controller.h"

#include <stdexcept>

#include "lamina/examples/mpc/quadrotor.h"
#include "lamina/real/real.h"

namespace examples {

using namespace lamina;

namespace {

constexpr DType kFloat64 = DType::kFloat64;

using Pair = std::tuple<Tensor, Tensor>;

// The state before each step of a plan, and the state after it.
Pair roll_out(const Dynamics& advance, const Tensor& state, const Tensor& plan) {
  const auto step = [&](const Tensor& x, const Tensor& u) {
    const Tensor next = advance(x, u);
    return std::tuple(next, Pair(x, next));
  };
  return std::get<1>(scan(step, state, plan));
}

// The backward pass gives a gain for each step. Its last column is the step's own change.
Tensor gains(const Dynamics& advance, const Tensor& before, const Tensor& plan,
             const Tensor& errors, const Tensor& weights) {
  const Tensor q = weights.slice(0, 0, kStates);
  const Tensor r = weights.slice(0, kStates);
  const auto step = [&](const Pair& value, const std::tuple<Pair, Tensor, Tensor>& now) {
    const auto& [jacobians, u, error] = now;
    const auto& [a, b] = jacobians;
    const Tensor curvature = std::get<0>(value) + diag(q);
    const Tensor slope = std::get<1>(value) + q * error;
    const Tensor pulled = mm(b.t(), curvature);
    const Tensor coupling = mm(pulled, a);
    const Tensor sides = cat({coupling, (r * u + mv(b.t(), slope)).unsqueeze(1)}, 1);
    const Tensor gain = -cholesky_solve(sides, std::get<0>(cholesky_ex(diag(r) + mm(pulled, b))));
    const Tensor next = mm(a.t(), mm(curvature, a)) + mm(coupling.t(), gain.slice(1, 0, kStates));
    return std::tuple(
        Pair((next + next.t()) / 2, mv(a.t(), slope) + mv(coupling.t(), gain.select(1, kStates))),
        gain);
  };
  const Pair last(zeros({kStates, kStates}, kFloat64), zeros({kStates}, kFloat64));
  const Pair jacobians = vmap(jacfwd<0, 1>(advance))(before, plan);
  return std::get<1>(scan(step, last, std::tuple(jacobians, plan, errors), {.reverse = true}));
}

}  // namespace

Tensor Dynamics::operator()(const Tensor& state, const Tensor& control) const {
  Tensor next = to_tensor(next_state(real_vector<kStates>(state), real_vector<kControls>(control)));
  if (!network) return next;
  const Tensor learnt = (*network)(state, control).at(0);
  if (learnt.shape() != next.shape())
    throw std::runtime_error("the network must give a vector of 12 rates");
  return next + kTimeStep * learnt;
}

Tensor improve_plan(const Dynamics& advance, const Tensor& state, const Tensor& plan,
                    const Tensor& targets, const Tensor& log_weights) {
  const auto follow = [&](const Tensor& x, const std::tuple<Tensor, Tensor, Tensor>& now) {
    const auto& [planned, u, gain] = now;
    const Tensor control = u + mv(gain.slice(1, 0, kStates), x - planned) + gain.select(1, kStates);
    return Pair(advance(x, control), control);
  };
  const auto iterate = [&](const Tensor& old, std::tuple<> none) {
    const auto [before, after] = roll_out(advance, state, old);
    const Tensor all = gains(advance, before, old, after - targets, exp(log_weights));
    return std::tuple(std::get<1>(scan(follow, state, std::tuple(before, old, all))), none);
  };
  return std::get<0>(scan(iterate, plan, std::tuple(), {.length = kIterations}));
}

Tensor first_log_weights() { return zeros({kStates + kControls}, kFloat64); }

Tensor figure_of_eight(int64_t steps) {
  constexpr double kRate = 1.05;
  const Tensor angle = arange(1, steps + kHorizon + 1, kFloat64) * (kRate * kTimeStep);
  const Tensor places = stack({2 * sin(angle), sin(2 * angle), (1 - cos(angle)) / 2}, 1);
  return pad(places, {0, kStates - 3});
}

Tensor fly(const Dynamics& advance, const Tensor& log_weights, const Tensor& course) {
  const auto step = [&](const Pair& now, const Tensor& targets) {
    const auto& [state, old] = now;
    const Tensor plan = improve_plan(advance, state, old, targets, log_weights);
    const Tensor next = advance(state, plan[0]);
    return std::tuple(Pair(next, cat({plan.slice(0, 1), plan.slice(0, -1)})), next);
  };
  const Pair rest(zeros({kStates}, kFloat64), zeros({kHorizon, kControls}, kFloat64));
  return std::get<1>(scan(step, rest, course.slice(0, 0, -1).unfold(0, kHorizon, 1).mT()));
}

Tensor flight_cost(const Dynamics& advance, const Tensor& log_weights, const Tensor& course) {
  const Tensor errors = square(fly(advance, log_weights, course) - course.slice(0, 0, -kHorizon));
  return mean(sum(errors.slice(1, 0, 3), 1) + 0.002 * sum(errors.slice(1, 9), 1));
}

}  // namespace examples
