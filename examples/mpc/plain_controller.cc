#include "lamina/examples/mpc/plain_controller.h"

#include <array>

#include <Eigen/Cholesky>
#include <unsupported/Eigen/AutoDiff>

#include "lamina/examples/mpc/quadrotor.h"

namespace examples {
namespace {

using Eigen::Map;
using Eigen::Matrix;

constexpr int kInputs = kStates + kControls;

// By forward mode, on Eigen's dual numbers.
Matrix<double, kStates, kInputs> jacobian(const State<double>& x, const Control<double>& u) {
  using Dual = Eigen::AutoDiffScalar<Matrix<double, kInputs, 1>>;
  State<Dual> dual_x;
  Control<Dual> dual_u;
  for (int i = 0; i < kStates; ++i) dual_x[i] = Dual(x[i], kInputs, i);
  for (int i = 0; i < kControls; ++i) dual_u[i] = Dual(u[i], kInputs, kStates + i);
  const State<Dual> next = next_state(dual_x, dual_u);
  Matrix<double, kStates, kInputs> rows;
  for (int i = 0; i < kStates; ++i) rows.row(i) = next[i].derivatives();
  return rows;
}

}  // namespace

void improve_plan_plainly(const double* state, double* plan, const double* targets,
                          const double* log_weights) {
  using Square = Matrix<double, kStates, kStates>;
  using Gain = Matrix<double, kControls, kStates>;
  const State<double> q = Map<const State<double>>(log_weights).array().exp();
  const Control<double> r = Map<const Control<double>>(log_weights + kStates).array().exp();
  const Map<const Matrix<double, kStates, kHorizon>> wanted(targets);
  Map<Matrix<double, kControls, kHorizon>> controls(plan);
  std::array<State<double>, kHorizon + 1> states;
  std::array<Gain, kHorizon> gains;
  std::array<Control<double>, kHorizon> changes;
  states[0] = Map<const State<double>>(state);
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    for (int t = 0; t < kHorizon; ++t)
      states[t + 1] = next_state<double>(states[t], controls.col(t));
    Square curvature = Square::Zero();
    State<double> slope = State<double>::Zero();
    for (int t = kHorizon; t-- > 0;) {
      const Matrix<double, kStates, kInputs> both = jacobian(states[t], controls.col(t));
      const Square a = both.leftCols<kStates>();
      const Matrix<double, kStates, kControls> b = both.rightCols<kControls>();
      curvature.diagonal() += q;
      slope += q.cwiseProduct(states[t + 1] - wanted.col(t));
      const Gain pulled = b.transpose().lazyProduct(curvature);
      const Gain coupling = pulled.lazyProduct(a);
      Matrix<double, kControls, kControls> effort = pulled.lazyProduct(b);
      effort.diagonal() += r;
      const auto factors = effort.llt();
      gains[t] = -factors.solve(coupling);
      changes[t] =
          -factors.solve(r.cwiseProduct(controls.col(t)) + b.transpose().lazyProduct(slope));
      const Square half = curvature.lazyProduct(a);
      const Square next =
          a.transpose().lazyProduct(half) + coupling.transpose().lazyProduct(gains[t]);
      curvature = (next + next.transpose()) / 2;
      slope =
          (a.transpose().lazyProduct(slope) + coupling.transpose().lazyProduct(changes[t])).eval();
    }
    State<double> x = states[0];
    for (int t = 0; t < kHorizon; ++t) {
      controls.col(t) += gains[t].lazyProduct(x - states[t]) + changes[t];
      x = next_state<double>(x, controls.col(t));
    }
  }
}

}  // namespace examples
