// Molecular dynamics at constant energy, and training data that it samples from a known potential.
#pragma once

#include <functional>
#include <vector>

#include "lamina/examples/potential/model.h"

namespace examples {

// Its energy must not depend on pairs that are `cutoff` or more apart.
struct ForceField {
  std::function<Prediction(const Batch&)> predict;
  double cutoff;
};

// The model, compiled.
ForceField learnt_field(const Potential& model);

// Gupta's potential for copper and silver, which fades out between 4 and 5 angstroms. An atom's
// bonding goes with the root of a sum over its neighbours, so no pair potential can fit it.
ForceField reference_field();

struct DynamicsOptions {
  int64_t steps = 2000;
  // In femtoseconds.
  double dt = 1;
  // In kelvins, of the random velocities at the start.
  double temperature = 300;
  uint64_t seed = 0;
};

// The state after `step` steps. The structure has the field's energy and forces.
struct Moment {
  double total() const { return structure.energy + kinetic; }

  int64_t step;
  const Structure& structure;
  double kinetic;
};

// Velocity Verlet. It shows `watch` the start and each step, and returns the total energy's largest
// departure from its first value.
double simulate(const ForceField& field, const Structure& start, const DynamicsOptions& options,
                const std::function<void(const Moment&)>& watch = {});

// `count` snapshots of hot clusters of 6 to `most_atoms` atoms, under the reference field.
std::vector<Structure> reference_data(int64_t count, int64_t most_atoms, uint64_t seed);

}  // namespace examples
