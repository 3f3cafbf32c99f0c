#include "lamina/examples/flow/fluid.h"

#include <complex>
#include <numbers>

namespace examples {
namespace {

using namespace lamina;
using namespace std::complex_literals;

// ∂ω/∂t, from spectrum to spectrum. Derivatives are taken there, and the product on the grid.
Tensor tendency(const Fluid& fluid, const Tensor& w) {
  const Tensor psi = w * fluid.inverse_k2;
  const Tensor u = irfft2(1i * (fluid.ky * psi));
  const Tensor v = irfft2(-1i * (fluid.kx * psi));
  const Tensor advection = u * irfft2(1i * (fluid.kx * w)) + v * irfft2(1i * (fluid.ky * w));
  return -(rfft2(advection) * fluid.kept + fluid.damping * w);
}

}  // namespace

Fluid::Fluid(int64_t n, double viscosity)
    : kx(rfftfreq(n, 1.0 / static_cast<double>(n), DType::kFloat64).unsqueeze(0)),
      ky(fftfreq(n, 1.0 / static_cast<double>(n), DType::kFloat64).unsqueeze(1)) {
  const Tensor k2 = square(kx) + square(ky);
  inverse_k2 = where(k2 == 0, 0, 1 / k2);
  damping = viscosity * k2;
  kept = (round(maximum(kx, abs(ky))) * 3 < n).to(DType::kFloat64);
}

Tensor grid(int64_t n) { return arange(n, DType::kFloat64) * (2 * std::numbers::pi) / n; }

Tensor resolved(const Fluid& fluid, const Tensor& field) {
  return irfft2(rfft2(field) * fluid.kept);
}

Tensor evolve(const Fluid& fluid, const Tensor& vorticity, double dt, int64_t steps) {
  const auto step = [&](const Tensor& w, const Tensor& /*index*/) {
    const Tensor k1 = tendency(fluid, w);
    const Tensor k2 = tendency(fluid, w + dt / 2 * k1);
    const Tensor k3 = tendency(fluid, w + dt / 2 * k2);
    const Tensor k4 = tendency(fluid, w + dt * k3);
    return std::tuple(w + dt / 6 * (k1 + 2 * (k2 + k3) + k4), std::tuple());
  };
  return irfft2(std::get<0>(scan(step, rfft2(vorticity) * fluid.kept, arange(steps))));
}

Tensor mismatch(const Tensor& vorticity, const Tensor& target, const Fluid& fluid, double dt,
                int64_t steps) {
  return mean(square(evolve(fluid, vorticity, dt, steps) - target));
}

}  // namespace examples
