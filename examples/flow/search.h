// Finds the vorticity that a fluid must start with to reach a given one.
#pragma once

#include <functional>

#include "lamina/examples/flow/fluid.h"

namespace examples {

struct SearchOptions {
  double dt = 0.02;
  int64_t steps = 100;
  int64_t iterations = 40;
  // Called before each iteration, and after the last. The error is the distance that is left, as a
  // share of the target's size.
  std::function<void(int64_t iteration, double error)> progress = [](int64_t, double) {};
};

// A letter L of vorticity that the fluid resolves, with a mean of zero.
lamina::Tensor letter(const Fluid& fluid);

// It starts from the target itself. Throws std::runtime_error if the flow blows up.
lamina::Tensor find_start(const Fluid& fluid, const lamina::Tensor& target,
                          const SearchOptions& options);

}  // namespace examples
