// Model-predictive control of the quadrotor by iLQR, on tensors of float64.
#pragma once

#include "lamina/io/onnx.h"
#include "lamina/lamina.h"

namespace examples {

inline constexpr int kHorizon = 20;
// Each call starts from the last plan, so a few iterations with no line search are enough.
inline constexpr int kIterations = 2;

struct Dynamics {
  // The quadrotor's next state.
  lamina::Tensor operator()(const lamina::Tensor& state, const lamina::Tensor& control) const;

  // What the physics leaves out. It maps the state and the control to an addition to the rates.
  std::optional<lamina::io::OnnxModel> network;
};

// Improves `plan`, which has a control for each step of the horizon. `targets` has the wanted state
// after each step. `log_weights` has the logarithms of the cost's weights on the states, and then
// on the controls.
lamina::Tensor improve_plan(const Dynamics& advance, const lamina::Tensor& state,
                            const lamina::Tensor& plan, const lamina::Tensor& targets,
                            const lamina::Tensor& log_weights);

// The weights that a user might guess.
lamina::Tensor first_log_weights();

// The wanted states along a figure of eight, for `steps` steps and a horizon beyond them.
lamina::Tensor figure_of_eight(int64_t steps);

// The state after each step of a flight along `course`, from rest at the origin.
lamina::Tensor fly(const Dynamics& advance, const lamina::Tensor& log_weights,
                   const lamina::Tensor& course);

// The mean squared distance of that flight from the course, with a small charge for fast turns.
lamina::Tensor flight_cost(const Dynamics& advance, const lamina::Tensor& log_weights,
                           const lamina::Tensor& course);

}  // namespace examples
