#include "lamina/examples/flow/search.h"

#include <cmath>
#include <stdexcept>

#include "lamina/nn/lbfgs.h"

namespace examples {

using namespace lamina;

Tensor letter(const Fluid& fluid) {
  const Tensor x = grid(fluid.ky.size(0));
  const Tensor y = x.unsqueeze(1);
  const auto between = [](const Tensor& t, double low, double high) {
    return sigmoid((t - low) * 10) * sigmoid((high - t) * 10);
  };
  const Tensor shape = 3 * maximum(between(x, 2.0, 2.8) * between(y, 1.5, 4.8),
                                   between(x, 2.0, 4.4) * between(y, 1.5, 2.3));
  return resolved(fluid, shape - mean(shape));
}

Tensor find_start(const Fluid& fluid, const Tensor& target, const SearchOptions& options) {
  const auto loss_and_slope = compile(value_and_grad(mismatch), {.fullgraph = true});
  const Tensor start = target.clone();
  const auto evaluate = [&] {
    return loss_and_slope(start, target, fluid, options.dt, options.steps);
  };
  const auto size = mean(square(target)).item<double>();
  const auto report = [&](int64_t iteration, const Tensor& loss) {
    const double error = std::sqrt(loss.item<double>() / size);
    if (!std::isfinite(error))
      throw std::runtime_error(
          "the flow has blown up: the time step is too long for this grid and viscosity");
    options.progress(iteration, error);
  };
  const optim::LBFGS optimizer(
      start, {.max_iter = 1, .max_eval = 20, .tolerance_grad = 0, .tolerance_change = 0});
  for (int64_t iteration = 0; iteration < options.iterations; ++iteration)
    report(iteration, optimizer.step(start, evaluate));
  report(options.iterations, std::get<0>(evaluate()));
  return resolved(fluid, start);
}

}  // namespace examples
