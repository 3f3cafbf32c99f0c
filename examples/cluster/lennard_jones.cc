#include "lamina/examples/cluster/lennard_jones.h"

#include <ostream>
#include <stdexcept>

#include "absl/strings/str_format.h"
#include "lamina/solvers/solvers.h"

namespace examples {
namespace {

using lamina::Tensor;

// Forces of 1e-9 leave the curvature of a free rotation far below this, and a bond's is near 100.
constexpr double kFlat = 1e-6;

Tensor pair_energy(const Tensor& separation) {
  const Tensor r2 = sum(square(separation), -1);
  const Tensor attraction = 1 / (r2 * r2 * r2);
  return 4 * attraction * (attraction - 1);
}

// [atoms, atoms, 3]. An atom is put at a distance of 1 from itself, where a pair's energy is 0.
Tensor separations(const Tensor& x) {
  const Tensor itself = lamina::eye(x.size(0), x.options()).unsqueeze(-1);
  return x.unsqueeze(1) - x.unsqueeze(0) + itself * lamina::tensor({1, 0, 0}, x.options());
}

}  // namespace

Tensor neighbour_list(const Tensor& positions, double cutoff) {
  return nonzero(triu(vector_norm(separations(positions), 2, -1) < cutoff, 1));
}

Tensor energy(const Tensor& positions, const Tensor& pairs) {
  return sum(pair_energy(positions[pairs.select(1, 0)] - positions[pairs.select(1, 1)]));
}

// This equals hessian(energy), which would carry 3 n directions through all n² pairs. Each pair
// depends on only three.
Tensor force_constants(const Tensor& positions) {
  const int64_t n = positions.size(0);
  const Tensor springs =
      lamina::vmap(lamina::vmap(lamina::hessian(pair_energy)))(separations(positions));
  const Tensor itself = lamina::eye(n, positions.options()).reshape({n, n, 1, 1});
  const Tensor blocks = itself * sum(springs, 1, /*keepdim=*/true) - springs;
  return blocks.transpose(1, 2).reshape({3 * n, 3 * n});
}

Minimum relax(const Tensor& positions, int max_steps, std::ostream& log) {
  const Tensor pairs = neighbour_list(positions);
  const lamina::Progress progress([&](int64_t step, double force) {
    if (step == 0) log << "  step   largest force\n";
    if (step % (step < 100 ? 10 : 100) == 0)
      log << absl::StrFormat("%6d %15.2e", step, force) << std::endl;
  });
  const auto settle = lamina::compile([&](const Tensor& start) {
    return lamina::minimize(
               [&](const Tensor& x) { return energy(x, pairs); }, start,
               {.gtol = 1e-9, .max_steps = max_steps, .max_move = 0.1, .progress = progress})
        .value;
  });

  // Far from the origin, the coordinates' rounding alone would make forces.
  const Tensor centre = mean(positions, 0);
  Tensor start = positions - centre;
  for (int attempt = 0; attempt < 100; ++attempt) {
    const Tensor rest = settle(start);
    log << "Finding the " << rest.numel() << " normal modes" << std::endl;
    const Tensor stiffness = force_constants(rest);
    const Tensor curvatures = eigvalsh(stiffness);
    if (curvatures[0].item<double>() > -kFlat) {
      const auto zero_modes = sum(curvatures < kFlat).item<int64_t>();
      return {rest + centre, energy(rest, pairs).item<double>(), zero_modes,
              sqrt(curvatures.slice(0, zero_modes)).to_vector<double>()};
    }
    // Forces keep a symmetry, so a flat or straight start comes to rest where it is not stable.
    log << "This is a saddle point. Going on down its steepest mode." << std::endl;
    start = rest + 0.1 * std::get<1>(eigh(stiffness)).select(1, 0).reshape({-1, 3});
  }
  throw std::runtime_error("found only saddle points. Move the atoms a little, and try again.");
}

}  // namespace examples
