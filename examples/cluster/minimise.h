// Finds a local minimum with L-BFGS.
#pragma once

#include <functional>

#include "lamina/lamina.h"

namespace examples {

// A function at one point.
struct Sample {
  lamina::Tensor x;
  double value;
  lamina::Tensor gradient;

  double largest_slope() const { return gradient.abs().max().item<double>(); }
};

struct MinimiseOptions {
  double tolerance = 1e-9;  // For every component of the gradient.
  double max_move = 0.1;    // Of any coordinate, in one step.
  int max_steps = 20000;
  // Called at the start, and after each step.
  std::function<void(int step, const Sample&)> progress = [](int, const Sample&) {};
};

// Throws std::runtime_error unless it reaches the tolerance.
Sample minimise(const std::function<Sample(const lamina::Tensor&)>& evaluate,
                const lamina::Tensor& start, const MinimiseOptions& options);

}  // namespace examples
