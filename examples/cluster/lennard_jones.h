// A cluster of atoms that attract and repel in pairs, with the energy 4 (r⁻¹² - r⁻⁶). Sigma,
// epsilon and each atom's mass are 1. Positions are float64 [atoms, 3].
#pragma once

#include <iosfwd>
#include <limits>
#include <vector>

#include "lamina/lamina.h"

namespace examples {

// The pairs of atoms that are nearer than `cutoff`, each once, as int64 [pairs, 2].
lamina::Tensor neighbour_list(const lamina::Tensor& positions,
                              double cutoff = std::numeric_limits<double>::infinity());

// The energy of the listed pairs. Compiled, one graph serves any number of atoms and of pairs.
lamina::Tensor energy(const lamina::Tensor& positions, const lamina::Tensor& pairs);

// The second derivatives of the energy, as a symmetric [3 atoms, 3 atoms] matrix.
lamina::Tensor force_constants(const lamina::Tensor& positions);

struct Minimum {
  lamina::Tensor positions;
  double energy;
  int64_t zero_modes;
  std::vector<double> frequencies;  // The angular frequencies of the other modes, ascending.
};

// Follows the forces down to a local minimum, and reports its progress on `log`.
Minimum relax(const lamina::Tensor& positions, int max_steps, std::ostream& log);

}  // namespace examples
