// A message-passing interatomic potential, after SchNet. Each atom starts from its element's
// features, and in each round adds up its neighbours', filtered by a function of the distance.
#pragma once

#include <functional>
#include <tuple>
#include <vector>

#include "lamina/examples/potential/structure.h"
#include "lamina/nn/layers.h"
#include "lamina/nn/sequential.h"

namespace examples {

// Any number of structures, side by side. Its sizes are marked as dynamic, so one compiled graph
// serves all batches, from the first on.
struct Batch {
  // One entry for each atom. `owners` says which structure it is in.
  lamina::Tensor elements;
  lamina::Tensor owners;
  lamina::Tensor positions;
  lamina::Tensor forces;
  // One for each Pair.
  lamina::Tensor firsts;
  lamina::Tensor seconds;
  lamina::Tensor shifts;
  // One for each structure. `sizes` counts its atoms.
  lamina::Tensor sizes;
  lamina::Tensor energies;
};
LAMINA_TREE(Batch, elements, owners, positions, forces, firsts, seconds, shifts, sizes, energies);

// A structure with its neighbour list.
struct Sample {
  Structure structure;
  std::vector<Pair> pairs;
};

// The real numbers are float64. Forces that a structure lacks are zeros.
Batch make_batch(const std::vector<const Sample*>& samples);

// The length of each pair, with the atoms at `positions`.
lamina::Tensor distances(const Batch& batch, const lamina::Tensor& positions);

// 1 up to `start`, and 0 from `end` on, with two continuous derivatives. So the forces stay smooth
// as a pair leaves the neighbour list, and dynamics conserves energy.
lamina::Tensor taper(const lamina::Tensor& r, double start, double end);

// {the energy of each structure, the force on each atom}, from the energy of each atom.
using Prediction = std::tuple<lamina::Tensor, lamina::Tensor>;
Prediction differentiate(const std::function<lamina::Tensor(const lamina::Tensor&)>& atom_energies,
                         const Batch& batch);

struct ModelOptions {
  double cutoff = 5;
  int64_t features = 24;
  int64_t rounds = 2;
};

struct Interaction {
  lamina::nn::Sequential filter;
  lamina::nn::Linear message;
  lamina::nn::Sequential update;
};
LAMINA_TREE(Interaction, filter, message, update);

struct Potential {
  // With random weights, and units that suit `data`.
  Potential(const ModelOptions& options, const std::vector<Sample>& data);

  Prediction operator()(const Batch& batch) const;

  lamina::nn::Embedding embedding;
  std::vector<Interaction> rounds;
  lamina::nn::Sequential readout;
  // Found from the data, so that the network works with numbers near 1: each element's mean energy,
  // the root mean square force, and the mean number of neighbours.
  lamina::nn::Buffer element_energies;
  lamina::nn::Buffer force_scale;
  lamina::nn::Buffer coordination;
  double cutoff;
};
LAMINA_TREE(Potential, embedding, rounds, readout, element_energies, force_scale, coordination,
            cutoff);

}  // namespace examples
