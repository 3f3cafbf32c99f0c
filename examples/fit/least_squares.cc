#include "lamina/examples/fit/least_squares.h"

#include <cmath>
#include <ostream>
#include <stdexcept>

#include "absl/strings/str_format.h"

namespace examples {
namespace {

using lamina::Tensor;

constexpr int kMaxSteps = 20000;

double length(const Tensor& x) { return vector_norm(x).item<double>(); }

// The residuals near `b`, as a linear function. One SVD serves for every amount of damping.
struct Linearisation {
  Linearisation(Tensor at, Tensor values, const Tensor& jacobian, const Tensor& old_scale)
      : b(std::move(at)),
        residuals(std::move(values)),
        cost(sum(square(residuals)).item<double>()),
        scale(maximum(vector_norm(jacobian, 2, 0), old_scale)) {
    std::tie(u, s, vh) = svd(jacobian / scale, /*full_matrices=*/false);
    removable = matmul(residuals, u);
  }

  bool is_finite() const { return std::isfinite(cost + length(removable)); }

  // Minimises |error + jacobian step|² + damping |scale step|².
  Tensor step_against(const Tensor& error, double damping) const {
    return -matmul(matmul(error, u) * s / (s * s + damping), vh) / scale;
  }
  Tensor step(double damping) const { return step_against(residuals, damping); }
  bool is_within(const Tensor& change, double tolerance) const {
    return length(change * scale) <= tolerance * length(b * scale);
  }

  // Near the minimum the cost is flat to within rounding, while `removable` still falls to zero.
  bool improves_on(const Linearisation& other) const {
    if (!is_finite()) return false;
    const double rounding =
        1e-13 * (other.cost + std::sqrt(other.cost) * length(other.b * other.scale));
    if (std::abs(cost - other.cost) > rounding) return cost < other.cost;
    return length(removable) < length(other.removable);
  }

  Tensor b;
  Tensor residuals;
  double cost;
  Tensor scale;  // The largest effect that each parameter has had lately. Their units cancel in it.
  Tensor u;
  Tensor s;
  Tensor vh;
  Tensor removable;  // The part of the residuals that a step can change.
};

}  // namespace

Fit least_squares(const std::function<Tensor(const Tensor&)>& residuals, const Tensor& start,
                  std::ostream& log) {
  const auto jacobian = lamina::compile(lamina::jacfwd(residuals));
  const auto second_derivative = lamina::compile([&](const Tensor& b, const Tensor& along) {
    const auto slope = [&](const Tensor& at) {
      return std::get<1>(lamina::jvp(residuals, at, along));
    };
    return std::get<1>(lamina::jvp(slope, b, along));
  });
  const auto linearise = [&](const Tensor& b, const Tensor& scale) {
    return Linearisation(b, residuals(b), jacobian(b), scale);
  };
  Linearisation here = linearise(start, full_like(start, 1e-100));
  if (!here.is_finite()) throw std::runtime_error("the model is not finite at the starting point");

  log << "  step    sum of squares    damping\n";
  double damping = 1;
  int steps = 0;
  for (; steps < kMaxSteps && !here.is_within(here.step(0), 1e-13); ++steps) {
    if (steps % (steps < 100 ? 10 : 100) == 0) {
      log << absl::StrFormat("%6d %17.10e %10.1e", steps, here.cost, damping) << std::endl;
    }
    const Tensor step = here.step(damping);
    // Geodesic acceleration bends the step along a curved valley. A large bend warns that the step
    // goes further than the linearisation holds, perhaps to where a parameter has no effect.
    const Tensor bend = here.step_against(second_derivative(here.b, step), damping) / 2;
    const bool gentle = length(bend * here.scale) <= 0.2 * length(step * here.scale);
    Linearisation there = linearise(here.b + step + bend, 0.9 * here.scale);
    if (gentle && there.improves_on(here)) {
      here = std::move(there);
      damping = std::max(damping / 3, 1e-300);
    } else if (here.is_within(step, 1e-14) || damping > 1e100) {
      break;
    } else {
      damping *= 4;
    }
  }
  if (!here.is_within(here.step(0), 1e-8)) {
    throw std::runtime_error(absl::StrFormat(
        "after %d steps, found no minimum that fixes all the parameters. Try another start.",
        steps));
  }

  // The covariance is the residuals' variance times (JᵀJ)⁻¹.
  const int64_t freedom = residuals(here.b).numel() - here.b.numel();
  const Tensor spread = vector_norm(here.vh.mT() / here.s, 2, 1) / here.scale;
  return {here.b, spread * std::sqrt(here.cost / static_cast<double>(freedom)), here.cost, steps};
}

}  // namespace examples
