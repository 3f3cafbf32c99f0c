#include "lamina/examples/fit/fit.h"

#include <cmath>
#include <ostream>
#include <stdexcept>

#include "absl/strings/str_format.h"
#include "lamina/solvers/solvers.h"

namespace examples {

using lamina::Tensor;

Fit fit_model(const std::function<Tensor(const Tensor&)>& residuals, const Tensor& start,
              std::ostream& log) {
  if (!all(isfinite(residuals(start))).item<bool>())
    throw std::runtime_error("the model is not finite at the starting point");
  log << "  step    sum of squares\n";
  const lamina::Progress progress([&](int64_t step, double cost) {
    if (step % (step < 100 ? 10 : 100) == 0)
      log << absl::StrFormat("%6d %17.10e", step, cost) << std::endl;
  });
  const auto [b, status, steps, cost] = lamina::least_squares(
      residuals, start, {.rtol = 1e-14, .max_steps = 20000, .progress = progress});

  // The covariance is the residuals' variance times (JᵀJ)⁻¹. The parameters' units cancel in
  // `scale`.
  const Tensor jacobian = lamina::jacfwd(residuals)(b);
  const Tensor scale = clamp(vector_norm(jacobian, 2, 0), 1e-300);
  const auto [u, s, vh] = svd(jacobian / scale, /*full_matrices=*/false);
  if (!(s[-1] > 1e-12 * s[0]).item<bool>())
    throw std::runtime_error("found no minimum that fixes all the parameters. Try another start.");
  const Tensor variance = cost / (jacobian.size(0) - b.size(0));
  return {b, vector_norm(vh.mT() / s, 2, 1) / scale * sqrt(variance), cost.item<double>(),
          steps.item<int64_t>()};
}

}  // namespace examples
