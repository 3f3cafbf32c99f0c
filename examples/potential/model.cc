#include "lamina/examples/potential/model.h"

#include "lamina/nn/nn.h"

namespace examples {
namespace {

namespace nn = lamina::nn;
using lamina::DType;
using lamina::Tensor;

// How many Gaussians describe a distance.
constexpr int64_t kBasis = 20;

nn::Sequential two_layers(int64_t in, int64_t hidden, int64_t out) {
  return {nn::Linear(in, hidden), nn::SiLU(), nn::Linear(hidden, out)};
}

// The energies per element that fit the structures' best. A little damping settles what the data
// leaves open, as when all have one formula.
Tensor fit_element_energies(const Batch& all) {
  const Tensor counts =
      index_put(lamina::zeros({all.sizes.size(0), kLastElement + 1}, DType::kFloat64),
                {all.owners, all.elements}, 1.0, /*accumulate=*/true);
  const Tensor normal = matmul(counts.t(), counts);
  const Tensor damping = 1e-12 * trace(normal) * lamina::eye(kLastElement + 1, DType::kFloat64);
  return solve(normal + damping, matmul(counts.t(), all.energies));
}

}  // namespace

Batch make_batch(const std::vector<const Sample*>& samples) {
  std::vector<int64_t> elements, owners, firsts, seconds, sizes;
  std::vector<double> positions, forces, shifts, energies;
  const auto append = [](std::vector<double>& list, const Vector& v) {
    list.insert(list.end(), v.begin(), v.end());
  };
  for (const Sample* sample : samples) {
    const Structure& structure = sample->structure;
    for (const Pair& pair : sample->pairs) {
      firsts.push_back(std::ssize(elements) + pair.first);
      seconds.push_back(std::ssize(elements) + pair.second);
      append(shifts, pair.shift);
    }
    for (size_t i = 0; i < structure.elements.size(); ++i) {
      elements.push_back(structure.elements[i]);
      owners.push_back(std::ssize(sizes));
      append(positions, structure.positions[i]);
      append(forces, structure.forces.empty() ? Vector() : structure.forces[i]);
    }
    sizes.push_back(std::ssize(structure.elements));
    energies.push_back(structure.energy);
  }
  const auto list = [](const auto& values) {
    return lamina::from_blob(values.data(), {values.size()}).clone();
  };
  const auto rows = [&](const std::vector<double>& values) {
    return list(values).reshape({values.size() / 3, 3});
  };
  Batch batch = {list(elements), list(owners), rows(positions), rows(forces),  list(firsts),
                 list(seconds),  rows(shifts), list(sizes),     list(energies)};
  for (const Tensor& x : lamina::tree_leaves(batch)) mark_dynamic(x, 0);
  return batch;
}

Tensor distances(const Batch& batch, const Tensor& positions) {
  const Tensor bonds = positions.index_select(0, batch.seconds) -
                       positions.index_select(0, batch.firsts) + batch.shifts;
  return sqrt(sum(square(bonds), -1));
}

Tensor taper(const Tensor& r, double start, double end) {
  const Tensor t = clamp((end - r) / (end - start), 0, 1);
  return t * t * t * (10 + t * (6 * t - 15));
}

Prediction differentiate(const std::function<Tensor(const Tensor&)>& atom_energies,
                         const Batch& batch) {
  const auto [forces, each] = lamina::grad([&](const Tensor& positions) {
    const Tensor energies = atom_energies(positions);
    return lamina::WithAux{-sum(energies), energies};
  })(batch.positions);
  return {zeros_like(batch.energies).index_add(0, batch.owners, each), forces};
}

Potential::Potential(const ModelOptions& options, const std::vector<Sample>& data)
    : embedding(kLastElement + 1, options.features), cutoff(options.cutoff) {
  const int64_t width = options.features;
  for (int64_t i = 0; i < options.rounds; ++i) {
    rounds.push_back({two_layers(kBasis, width, width), nn::Linear(width, width, {.bias = false}),
                      two_layers(width, width, width)});
  }
  readout = two_layers(width, width, 1);
  nn::to(*this, DType::kFloat64);

  std::vector<const Sample*> samples;
  samples.reserve(data.size());
  for (const Sample& sample : data) samples.push_back(&sample);
  const Batch all = make_batch(samples);
  element_energies = fit_element_energies(all);
  const Tensor typical = sqrt(mean(square(all.forces)));
  force_scale = where(typical > 0, typical, 1);
  const Tensor bonds = sum(taper(distances(all, all.positions), 0, cutoff));
  coordination = clamp_min(2 * bonds / all.elements.size(0), 1);
}

Prediction Potential::operator()(const Batch& batch) const {
  const auto atom_energies = [&](const Tensor& positions) {
    const Tensor r = distances(batch, positions).unsqueeze(1);
    const Tensor basis = exp(-0.5 * square(r * (kBasis / cutoff) - arange(kBasis, r.options())));
    const Tensor fade = taper(r, 0, cutoff) * (4 / coordination);
    Tensor h = embedding(batch.elements);
    for (const Interaction& round : rounds) {
      // The two atoms of a pair share its filter.
      const Tensor filter = round.filter(basis) * fade;
      const Tensor sent = round.message(h);
      const Tensor received =
          zeros_like(h)
              .index_add(0, batch.firsts, filter * sent.index_select(0, batch.seconds))
              .index_add(0, batch.seconds, filter * sent.index_select(0, batch.firsts));
      h = h + round.update(received);
    }
    return readout(h).squeeze(1) * force_scale + element_energies.index_select(0, batch.elements);
  };
  return differentiate(atom_energies, batch);
}

}  // namespace examples
