// Learning rates that change, by the formulas of PyTorch's schedulers of the same names.
//
//   const optim::Schedule schedule = optim::cosine_annealing_lr(1e-3, 10'000);
//   optimizer.lr.fill_(schedule(optimizer.step_count));   // before each step
//
// A schedule has no state, so there is nothing to save, and one graph serves every step.
#pragma once

#include <functional>
#include <vector>

#include "lamina/nn/optimizer.h"

namespace lamina::optim {

// Maps an integer tensor, the number of steps or epochs so far, to the rate in float64.
using Schedule = std::function<Tensor(const Tensor& step)>;

// `lr`, times `gamma` after every `step_size` steps, at each milestone, and after every step.
Schedule step_lr(double lr, int64_t step_size, double gamma = 0.1);
Schedule multi_step_lr(double lr, std::vector<int64_t> milestones, double gamma = 0.1);
Schedule exponential_lr(double lr, double gamma);

// From lr * start_factor to lr * end_factor in a straight line, and then constant: a warm-up.
Schedule linear_lr(double lr, double start_factor = 1.0 / 3, double end_factor = 1,
                   int64_t total_iters = 5);

// lr * (1 - step / total_iters) ^ power, and then 0.
Schedule polynomial_lr(double lr, int64_t total_iters = 5, double power = 1);

// From `lr` to `eta_min` along half a cosine wave of `t_max` steps, after which it rises again.
Schedule cosine_annealing_lr(double lr, int64_t t_max, double eta_min = 0);
// Cosine annealing with restarts. The first period is `t_0` steps, and each later period is
// `t_mult` times the one before.
Schedule cosine_annealing_warm_restarts(double lr, int64_t t_0, int64_t t_mult = 1,
                                        double eta_min = 0);

// The options of `one_cycle_lr`.
struct OneCycleOptions {
  // The share of the steps in which the rate rises.
  double pct_start = 0.3;
  // The first rate is max_lr / div_factor, and the last is that over final_div_factor.
  double div_factor = 25;
  double final_div_factor = 1e4;
};

// Up to `max_lr` and down again along cosines, and then constant. It leaves the momentum alone.
Schedule one_cycle_lr(double max_lr, int64_t total_steps, const OneCycleOptions& options = {});

// Each schedule in turn. At each milestone the next takes over, and counts from 0.
Schedule sequential_lr(std::vector<Schedule> schedules, std::vector<int64_t> milestones);

// The options of ReduceLROnPlateau.
struct PlateauOptions {
  // Whether a higher metric is better, as with PyTorch's mode "max".
  bool maximize = false;
  // A cut multiplies the rate by this.
  double factor = 0.1;
  // How many calls in a row may bring no improvement before the rate is cut.
  int64_t patience = 10;
  // An improvement is by more than this share of the best metric.
  double threshold = 1e-4;
  // How many calls after a cut do not count.
  int64_t cooldown = 0;
  // No cut goes below this.
  double min_lr = 0;
};
LAMINA_TREE(PlateauOptions, maximize, factor, patience, threshold, cooldown, min_lr);

// Cuts an optimiser's rate when a metric stops improving. It has state, and is a tree to be saved.
struct ReduceLROnPlateau {
  explicit ReduceLROnPlateau(const PlateauOptions& options = {});

  // `metric` is a number or a 0-dim tensor.
  void step(const Optimizer& optimizer, const Operand& metric) const;

  // The best metric, the calls since it, and the calls of the cooldown that are left.
  nn::Buffer best;
  nn::Buffer num_bad_epochs;
  nn::Buffer cooldown_counter;
  // As given to the constructor.
  PlateauOptions options;
};
LAMINA_TREE(ReduceLROnPlateau, best, num_bad_epochs, cooldown_counter, options);

}  // namespace lamina::optim
