#include "lamina/examples/cluster/minimise.h"

#include <cmath>
#include <deque>
#include <stdexcept>
#include <vector>

#include "absl/strings/str_format.h"

namespace examples {
namespace {

using lamina::Tensor;

constexpr size_t kMemory = 10;

double inner(const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); }

// A past step, and how it changed the gradient.
struct Secant {
  Tensor step;
  Tensor change;
  double curvature;  // inner(step, change)
};

// The gradient times the inverse Hessian that the past steps imply: Nocedal's two loops.
Tensor newton_direction(Tensor q, const std::deque<Secant>& past) {
  std::vector<double> weights(past.size());
  for (size_t i = past.size(); i-- > 0;) {
    weights[i] = inner(past[i].step, q) / past[i].curvature;
    q = q - weights[i] * past[i].change;
  }
  q = q * (past.back().curvature / inner(past.back().change, past.back().change));
  for (size_t i = 0; i < past.size(); ++i) {
    q = q + (weights[i] - inner(past[i].change, q) / past[i].curvature) * past[i].step;
  }
  return q;
}

// Halves `step` until it lowers the value enough.
Sample search_line(const std::function<Sample(const Tensor&)>& evaluate, const Sample& here,
                   Tensor step) {
  // Near the minimum, the gradient still points the way when the value's fall is lost in rounding.
  const double rounding = 1e-13 * std::abs(here.value);
  for (int halvings = 0; halvings < 100; ++halvings, step = step / 2) {
    Sample there = evaluate(here.x + step);
    if (there.value <= here.value + 1e-4 * inner(here.gradient, step) + rounding) return there;
  }
  throw std::runtime_error("no step along the force lowers the energy");
}

}  // namespace

Sample minimise(const std::function<Sample(const Tensor&)>& evaluate, const Tensor& start,
                const MinimiseOptions& options) {
  Sample here = evaluate(start);
  if (!std::isfinite(here.value + here.largest_slope())) {
    throw std::runtime_error("the energy at the start is not finite: two atoms all but coincide");
  }
  std::deque<Secant> past;
  for (int count = 0;; ++count) {
    options.progress(count, here);
    if (here.largest_slope() <= options.tolerance) return here;
    if (count >= options.max_steps) {
      throw std::runtime_error(
          absl::StrFormat("after %d steps the largest force is still %.1e. Raise --max_steps.",
                          count, here.largest_slope()));
    }
    Tensor step = past.empty() ? -here.gradient : -newton_direction(here.gradient, past);
    const double move = step.abs().max().item<double>();
    if (past.empty() || move > options.max_move) step = step * (options.max_move / move);

    const Sample there = search_line(evaluate, here, step);
    const Tensor change = there.gradient - here.gradient;
    past.push_back({there.x - here.x, change, inner(there.x - here.x, change)});
    if (past.size() > kMemory) past.pop_front();
    // Where the function curves downwards, the past steps say nothing about a minimum.
    if (!(past.back().curvature > 0)) past.clear();
    here = there;
  }
}

}  // namespace examples
