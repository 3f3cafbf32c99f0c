#include "lamina/examples/potential/dynamics.h"

#include <cmath>
#include <cstring>
#include <stdexcept>

#include "lamina/lamina.h"

namespace examples {
namespace {

using lamina::DType;
using lamina::Tensor;

constexpr double kBoltzmann = 8.617333e-5;
// The unit of time that goes with angstroms, electronvolts and daltons.
constexpr double kFemtosecondsPerUnit = 10.180506;
// The neighbour list reaches this far past the cutoff, and so lasts until an atom has moved by
// half.
constexpr double kSkin = 0.6;

constexpr int64_t kCopper = 29;
constexpr int64_t kSilver = 47;

std::vector<Vector> to_vectors(const Tensor& rows) {
  const std::vector<double> values = rows.to_vector<double>();
  std::vector<Vector> vectors(values.size() / 3);
  std::memcpy(vectors.data(), values.data(), values.size() * sizeof(double));
  return vectors;
}

Tensor gupta_energies(const Batch& batch, const Tensor& positions) {
  // The bond length, the strengths of repulsion and bonding, and their decays. A mixed pair has the
  // means.
  const Tensor table =
      lamina::tensor({{2.556, 0.0855, 1.224, 10.960, 2.278}, {2.889, 0.1028, 1.178, 10.928, 3.139}},
                     DType::kFloat64);
  const Tensor own = table.index_select(0, (batch.elements == kSilver).to(DType::kInt64));
  const std::vector<Tensor> p =
      ((own.index_select(0, batch.firsts) + own.index_select(0, batch.seconds)) / 2).unbind(1);
  const Tensor r = distances(batch, positions);
  const Tensor stretch = r / p[0] - 1;
  const auto per_atom = [&](const Tensor& terms) {
    return lamina::zeros(batch.elements.shape(), r.options())
        .index_add(0, batch.firsts, terms)
        .index_add(0, batch.seconds, terms);
  };
  const Tensor fade = taper(r, 4, 5);
  return per_atom(p[1] * exp(-p[3] * stretch) * fade) -
         sqrt(per_atom(square(p[2] * exp(-p[4] * stretch) * fade)));
}

// The sites of a face-centred cubic lattice that are nearest to a random point, with a random share
// of silver.
Structure random_cluster(int64_t atoms, const lamina::Generator& random) {
  const auto draw = [&] { return rand({}, random, DType::kFloat64).item<double>(); };
  const double silver = draw();
  const double spacing = (2.5 + 0.3 * silver) / std::sqrt(2.0);
  const Vector centre = {draw(), draw(), draw()};
  const int reach = 2 + static_cast<int>(std::cbrt(atoms));
  Structure cluster;
  for (int a = -reach; a <= reach; ++a) {
    for (int b = -reach; b <= reach; ++b) {
      for (int c = -reach + std::abs(a + b + reach) % 2; c <= reach; c += 2) {
        cluster.positions.push_back(
            {spacing * (a - centre[0]), spacing * (b - centre[1]), spacing * (c - centre[2])});
      }
    }
  }
  std::ranges::sort(cluster.positions, {},
                    [](const Vector& x) { return std::hypot(x[0], x[1], x[2]); });
  cluster.positions.resize(atoms);
  for (int64_t i = 0; i < atoms; ++i)
    cluster.elements.push_back(draw() < silver ? kSilver : kCopper);
  return cluster;
}

}  // namespace

ForceField learnt_field(const Potential& model) {
  return {lamina::compile([model](const Batch& batch) { return model(batch); },
                          {.fullgraph = true, .dynamic = lamina::Dynamic::kNever}),
          model.cutoff};
}

ForceField reference_field() {
  const auto predict = [](const Batch& batch) {
    return differentiate([&](const Tensor& x) { return gupta_energies(batch, x); }, batch);
  };
  return {predict, 5};
}

double simulate(const ForceField& field, const Structure& start, const DynamicsOptions& options,
                const std::function<void(const Moment&)>& watch) {
  const double dt = options.dt / kFemtosecondsPerUnit;
  std::vector<double> masses;
  masses.reserve(start.elements.size());
  for (const int64_t element : start.elements) masses.push_back(atomic_mass(element));
  const Tensor mass = lamina::tensor(masses).unsqueeze(1);
  Tensor velocity = randn({masses.size(), 3}, lamina::Generator(options.seed), DType::kFloat64) *
                    sqrt(kBoltzmann * options.temperature / mass);
  velocity = velocity - sum(mass * velocity, 0) / sum(mass);

  Sample now = {start};
  Batch batch;
  Tensor listed_at;
  Tensor forces;
  const auto list_neighbours = [&] {
    now.pairs = neighbours(now.structure, field.cutoff + kSkin);
    batch = make_batch({&now});
    listed_at = batch.positions.clone();
  };
  const auto find_forces = [&] {
    Tensor energy;
    std::tie(energy, forces) = field.predict(batch);
    now.structure.energy = energy.item<double>();
    now.structure.forces = to_vectors(forces);
  };

  list_neighbours();
  find_forces();
  double first_total = 0;
  double drift = 0;
  for (int64_t step = 0;; ++step) {
    const Moment moment = {step, now.structure, sum(mass * square(velocity)).item<double>() / 2};
    if (!std::isfinite(moment.total())) {
      throw std::runtime_error("the energy is not finite at step " + std::to_string(step) +
                               " of the dynamics. Lower --dt or --temperature.");
    }
    if (step == 0) first_total = moment.total();
    drift = std::max(drift, std::abs(moment.total() - first_total));
    if (watch) watch(moment);
    if (step >= options.steps) return drift;

    velocity += forces / mass * (dt / 2);
    batch.positions += velocity * dt;
    now.structure.positions = to_vectors(batch.positions);
    if (vector_norm(batch.positions - listed_at, 2, 1).max().item<double>() > kSkin / 2) {
      list_neighbours();
    }
    find_forces();
    velocity += forces / mass * (dt / 2);
  }
}

std::vector<Structure> reference_data(int64_t count, int64_t most_atoms, uint64_t seed) {
  constexpr int64_t kPerCluster = 4;
  constexpr int64_t kSpacing = 16;
  const lamina::Generator random(seed);
  const ForceField field = reference_field();
  std::vector<Structure> data;
  while (std::ssize(data) < count) {
    const auto below = [&](int64_t end) { return randint(end, {}, random).item<int64_t>(); };
    const Structure cluster = random_cluster(6 + below(most_atoms - 5), random);
    const DynamicsOptions options = {.steps = kPerCluster * kSpacing,
                                     .dt = 8,
                                     .temperature = static_cast<double>(200 + below(1800)),
                                     .seed = static_cast<uint64_t>(below(INT32_MAX))};
    simulate(field, cluster, options, [&](const Moment& moment) {
      if (moment.step > 0 && moment.step % kSpacing == 0) data.push_back(moment.structure);
    });
  }
  data.resize(count);
  return data;
}

}  // namespace examples
