// Fitting a Potential to energies and forces. The forces are a gradient, so the loss's gradient is
// a second derivative.
#pragma once

#include <iosfwd>
#include <optional>
#include <string>

#include "lamina/examples/potential/model.h"
#include "lamina/nn/schedules.h"

namespace examples {

// All that changes in training. The step count, which decides the rate and the batch, is the
// optimiser's.
struct TrainState {
  Potential model;
  lamina::optim::AdamW optimizer;
};
LAMINA_TREE(TrainState, model, optimizer);

// Means over a batch, as 0-dim tensors: the loss, and the squared errors of the energy per atom and
// of a force's components.
struct Errors {
  lamina::Tensor loss;
  lamina::Tensor energy;
  lamina::Tensor force;
};
LAMINA_TREE(Errors, loss, energy, force);

// In data-parallel training each replica has a part of the batch, and this adds up a tensor over
// the replicas, as distributed::all_reduce does. It is empty for one process.
using Total = std::function<lamina::Tensor(const lamina::Tensor&)>;

Errors errors_of(const Potential& model, const Batch& batch, const Total& total = {});

// Those, and the gradient of the loss.
std::tuple<Errors, Potential> errors_and_gradient(const Potential& model, const Batch& batch,
                                                  const Total& total = {});

// Takes the gradient, clips it, sets the rate, and updates the state in place. It compiles to one
// graph.
Errors train_step(const TrainState& state, const Batch& batch,
                  const lamina::optim::Schedule& schedule, const Total& total = {});

struct TrainOptions {
  ModelOptions model;
  int64_t steps = 2000;
  int64_t batch_size = 8;
  double lr = 1e-2;
  uint64_t seed = 0;
  // If not empty, the state is saved here now and then, and training goes on from what is there.
  std::string checkpoint;
  int64_t checkpoint_every = 200;
  // Stops at this step, as if interrupted.
  std::optional<int64_t> stop_at;
};

// Every tenth structure is held out.
struct DataSet {
  DataSet(const std::vector<Structure>& structures, double cutoff);

  std::vector<Sample> training;
  std::vector<Sample> held_out;
};

// The structures of one step. Each pass over the data has an order of its own, which depends on the
// seed alone, so a checkpoint need not hold it.
std::vector<const Sample*> samples_at(const std::vector<Sample>& data, int64_t step,
                                      const TrainOptions& options);

// A warm-up, and then half a cosine.
lamina::optim::Schedule schedule_for(const TrainOptions& options);

// It seeds the default generator.
TrainState initial_state(const DataSet& data, const TrainOptions& options);

struct Trained {
  TrainState state;
  // The root mean square errors on the held-out structures, or on all if there are none.
  double energy_error;
  double force_error;
  // Of the training step.
  int64_t compilations;
};

// Reports its progress on `log`. However often it is stopped and resumed, it ends with the same
// bits.
Trained train(const DataSet& data, const TrainOptions& options, std::ostream& log);

}  // namespace examples
