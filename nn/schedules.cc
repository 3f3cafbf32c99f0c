#include "lamina/nn/schedules.h"

#include <limits>
#include <numbers>

#include "lamina/nn/checks.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"

namespace lamina::optim {
namespace {

using internal::fail;
using internal::require_at_least;

Tensor real(const Tensor& x) { return x.to(DType::kFloat64); }

// From `first` at a `share` of 0 to `last` at 1.
Tensor along_cosine(double first, double last, const Tensor& share) {
  return last + (first - last) / 2 * (1 + cos(share * std::numbers::pi));
}

void check_decay(const char* op, double lr, double gamma) {
  require_at_least(op, "lr", lr);
  require_at_least(op, "gamma", gamma);
}

}  // namespace

Schedule step_lr(double lr, int64_t step_size, double gamma) {
  check_decay("step_lr", lr, gamma);
  require_at_least("step_lr", "step_size", step_size, 1);
  return [=](const Tensor& step) { return lr * pow(gamma, floor(real(step) / step_size)); };
}

Schedule multi_step_lr(double lr, std::vector<int64_t> milestones, double gamma) {
  check_decay("multi_step_lr", lr, gamma);
  return [lr, gamma, milestones = std::move(milestones)](const Tensor& step) {
    Tensor rate = full_like(step, lr, DType::kFloat64);
    for (const int64_t milestone : milestones) rate = where(step >= milestone, rate * gamma, rate);
    return rate;
  };
}

Schedule exponential_lr(double lr, double gamma) {
  check_decay("exponential_lr", lr, gamma);
  return [=](const Tensor& step) { return lr * pow(gamma, real(step)); };
}

Schedule linear_lr(double lr, double start_factor, double end_factor, int64_t total_iters) {
  require_at_least("linear_lr", "lr", lr);
  require_at_least("linear_lr", "start_factor", start_factor);
  require_at_least("linear_lr", "end_factor", end_factor);
  require_at_least("linear_lr", "total_iters", total_iters, 1);
  return [=](const Tensor& step) {
    const Tensor share = clamp_max(real(step) / total_iters, 1);
    return lr * (start_factor * (1 - share) + end_factor * share);
  };
}

Schedule polynomial_lr(double lr, int64_t total_iters, double power) {
  require_at_least("polynomial_lr", "lr", lr);
  require_at_least("polynomial_lr", "total_iters", total_iters, 1);
  require_at_least("polynomial_lr", "power", power);
  return [=](const Tensor& step) {
    return lr * pow(clamp_min(1 - real(step) / total_iters, 0), power);
  };
}

Schedule cosine_annealing_lr(double lr, int64_t t_max, double eta_min) {
  require_at_least("cosine_annealing_lr", "lr", lr);
  require_at_least("cosine_annealing_lr", "t_max", t_max, 1);
  require_at_least("cosine_annealing_lr", "eta_min", eta_min);
  return [=](const Tensor& step) { return along_cosine(lr, eta_min, real(step) / t_max); };
}

Schedule cosine_annealing_warm_restarts(double lr, int64_t t_0, int64_t t_mult, double eta_min) {
  const char* op = "cosine_annealing_warm_restarts";
  require_at_least(op, "lr", lr);
  require_at_least(op, "t_0", t_0, 1);
  require_at_least(op, "t_mult", t_mult, 1);
  require_at_least(op, "eta_min", eta_min);
  return [=](const Tensor& step) {
    const Tensor t = real(step);
    if (t_mult == 1) return along_cosine(lr, eta_min, (t - floor(t / t_0) * t_0) / t_0);
    // Half a step keeps the logarithm's rounding away from the restarts.
    const Tensor restarts = floor(log((t + 0.5) * (t_mult - 1) / t_0 + 1) / std::log(t_mult));
    const Tensor length = round(t_0 * pow(t_mult, restarts));
    return along_cosine(lr, eta_min, (t - (length - t_0) / (t_mult - 1)) / length);
  };
}

Schedule one_cycle_lr(double max_lr, int64_t total_steps, const OneCycleOptions& options) {
  const char* op = "one_cycle_lr";
  require_at_least(op, "max_lr", max_lr);
  require_at_least(op, "total_steps", total_steps, 1);
  internal::require_share(op, "pct_start", options.pct_start);
  internal::require_positive(op, "div_factor", options.div_factor);
  internal::require_positive(op, "final_div_factor", options.final_div_factor);
  const double first = max_lr / options.div_factor;
  const double last = first / options.final_div_factor;
  const double peak = options.pct_start * static_cast<double>(total_steps) - 1;
  const auto end = static_cast<double>(total_steps - 1);
  return [=](const Tensor& step) {
    const Tensor t = real(step);
    const Tensor falling =
        where(t >= end, last, along_cosine(max_lr, last, (t - peak) / (end - peak)));
    return where(t < peak, along_cosine(first, max_lr, t / peak), falling);
  };
}

Schedule sequential_lr(std::vector<Schedule> schedules, std::vector<int64_t> milestones) {
  if (schedules.size() != milestones.size() + 1) {
    fail("sequential_lr: there must be one schedule more than milestones, and there are ",
         schedules.size(), " and ", milestones.size());
  }
  if (std::count(schedules.begin(), schedules.end(), nullptr) > 0) {
    fail("sequential_lr: a schedule is empty");
  }
  if (!std::is_sorted(milestones.begin(), milestones.end())) {
    fail("sequential_lr: the milestones ", Dims(milestones), " must not decrease");
  }
  return
      [schedules = std::move(schedules), milestones = std::move(milestones)](const Tensor& step) {
        Tensor rate = schedules[0](step);
        for (size_t i = 0; i < milestones.size(); ++i) {
          const Tensor since = step - milestones[i];
          rate = where(since >= 0, schedules[i + 1](clamp_min(since, 0)), rate);
        }
        return rate;
      };
}

ReduceLROnPlateau::ReduceLROnPlateau(const PlateauOptions& options) : options(options) {
  const char* op = "ReduceLROnPlateau";
  internal::require_below_one(op, "factor", options.factor);
  require_at_least(op, "patience", options.patience);
  internal::require_below_one(op, "threshold", options.threshold);
  require_at_least(op, "cooldown", options.cooldown);
  require_at_least(op, "min_lr", options.min_lr);
  const double infinity = std::numeric_limits<double>::infinity();
  best = tensor(options.maximize ? -infinity : infinity, DType::kFloat64);
  num_bad_epochs = zeros({}, DType::kInt64);
  cooldown_counter = zeros({}, DType::kInt64);
}

void ReduceLROnPlateau::step(const Optimizer& optimizer, const Operand& metric) const {
  const Tensor value = metric.is_tensor() ? metric.tensor().detach().to(best.options())
                                          : full_like(best, metric.number());
  if (value.dim() != 0) {
    fail("ReduceLROnPlateau::step: the metric must be one number, and is ", metric.tensor().type());
  }
  const Tensor better = options.maximize ? value > best * (1 + options.threshold)
                                         : value < best * (1 - options.threshold);
  const Tensor bad = where(better | (cooldown_counter > 0), 0, num_bad_epochs + 1);
  const Tensor cut = bad > options.patience;
  const Tensor& lr = optimizer.lr;
  const Tensor lower = minimum(clamp_min(lr * options.factor, options.min_lr), lr);
  lr.copy_(where(cut.to(lr.device()), lower, lr));
  best.copy_(where(better, value, best));
  num_bad_epochs.copy_(where(cut, 0, bad));
  cooldown_counter.copy_(where(cut, options.cooldown, clamp_min(cooldown_counter - 1, 0)));
}

}  // namespace lamina::optim
