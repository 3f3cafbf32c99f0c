// What a solver gives, and the options that several of them share.
#pragma once

#include <functional>

#include "lamina/core/tree/tree.h"
#include "lamina/transforms/custom/custom_op.h"

namespace lamina {

// The values of a solution's `status`.
struct SolverStatus {
  // It has met its tolerance. An ODE has reached its last time, or its event.
  static constexpr int64_t kConverged = 0;
  // It has taken `max_steps` steps.
  static constexpr int64_t kTooManySteps = 1;
  // No step makes progress.
  static constexpr int64_t kStalled = 2;
  // The function, or its derivative, is infinite or NaN.
  static constexpr int64_t kNotFinite = 3;
};

// The answer of a solver. Under vmap, each example has its own status and counts.
template <class Tree>
struct Solution {
  // Where it has not converged, this is the last iterate, and its derivative is NaN.
  Tree value;
  // 0-dim int64 tensors: a SolverStatus, and the number of steps, with those that were refused.
  Tensor status;
  Tensor steps;
  // A 0-dim tensor with no derivative, which each solver defines.
  Tensor residual;

  // The rest is for Lamina's own use.
  friend auto lamina_tree_members(Solution& self) {
    return std::tie(self.value, self.status, self.steps, self.residual);
  }
  friend auto lamina_tree_members(const Solution& self) {
    return std::tie(self.value, self.status, self.steps, self.residual);
  }
  friend constexpr const char* lamina_tree_names(const Solution* /*self*/) {
    return "value, status, steps, residual";
  }
};

// How systems with a function's Jacobian are solved, in a solver's steps and in its derivatives.
enum class LinearMethod : uint8_t {
  // Dense for up to 200 unknowns. For more, sparse if the Jacobian is, and otherwise dense for up
  // to 3,000 and GMRES beyond.
  kAuto,
  kDense,
  kSparse,
  // These two need no matrix. Conjugate gradients are for a symmetric and definite Jacobian.
  kGmres,
  kCg,
};

// A function of yours that a solver calls before each step, with the number of steps so far and the
// residual. Under vmap it gets the largest of each. Make it once and keep it, since a compiled
// function compiles again for a new one.
class Progress {
 public:
  explicit Progress(std::function<void(int64_t steps, double residual)> report);

  // For Lamina's own use. It gives `steps` back, which keeps the call in a graph.
  Tensor operator()(const Tensor& steps, const Tensor& residual) const;

 private:
  CustomOp op_;
};

}  // namespace lamina
