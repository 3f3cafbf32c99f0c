// Incompressible flow on the periodic square [0, 2π)², by a pseudo-spectral method.
//
// A field is a float64 [n, n] whose first dim is y. The state is the vorticity ω, which obeys
// ∂ω/∂t + u·∇ω = ν ∇²ω, where u = (∂ψ/∂y, -∂ψ/∂x) and ∇²ψ = -ω.
#pragma once

#include "lamina/lamina.h"

namespace examples {

struct Fluid {
  // On a grid of n by n points, with n even.
  Fluid(int64_t n, double viscosity);

  // Wave numbers, shaped to broadcast over a half spectrum.
  lamina::Tensor kx;
  lamina::Tensor ky;
  // 1 / k², with 0 for the mean, and ν k².
  lamina::Tensor inverse_k2;
  lamina::Tensor damping;
  // 1 for the waves that are kept, which are the lower two thirds, so that no product is aliased.
  lamina::Tensor kept;
};
LAMINA_TREE(Fluid, kx, ky, inverse_k2, damping, kept);

// The coordinates of the grid's points along one axis.
lamina::Tensor grid(int64_t n);

// The part of a field that the kept waves make up.
lamina::Tensor resolved(const Fluid& fluid, const lamina::Tensor& field);

// The vorticity after `steps` steps of the classical Runge-Kutta method.
lamina::Tensor evolve(const Fluid& fluid, const lamina::Tensor& vorticity, double dt,
                      int64_t steps);

// The mean square of the distance from that vorticity to `target`.
lamina::Tensor mismatch(const lamina::Tensor& vorticity, const lamina::Tensor& target,
                        const Fluid& fluid, double dt, int64_t steps);

}  // namespace examples
