#include "lamina/nn/optimizer.h"

#include "lamina/core/types/pairs.h"
#include "lamina/nn/checks.h"
#include "lamina/ops/complex.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/range.h"

namespace lamina {
namespace internal {
namespace {

using Kind = UpdateRule::Kind;

// In 16 bits, a gradient's square and `eps` would underflow.
DType working_dtype(const Tensor& x) {
  return real_dtype(x.dtype()) == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

const char* step_name(const UpdateRule& rule) {
  if (rule.kind == Kind::kSgd) return "SGD::step";
  return rule.kind == Kind::kAdam ? "Adam::step" : "AdamW::step";
}

// What one step changes: a parameter, with its state and its gradient, summed over tied uses.
struct Update {
  const Tensor* parameter = nullptr;
  const ParameterState* state = nullptr;
  Tensor slope;
};

void check_state(const char* op, const ModuleContents::Item& item, const ParameterState& state) {
  const Tensor& x = *item.slot;
  const Tensor& kept = state.exp_avg.defined() ? state.exp_avg : state.momentum_buffer;
  if (!kept.defined() ||
      kept.type() == TensorType{pair_shape(x.type()), working_dtype(x), x.device()})
    return;
  fail(op, ": the parameter \"", item.name, "\" is ", x.type(), ", and its state is ", kept.type(),
       ".\n  Make the optimiser after the module has been converted.");
}

// Everything is checked before anything changes.
std::vector<Update> plan_updates(const optim::Optimizer& optimizer, const ModuleContents& module,
                                 const std::vector<Tensor>& slopes) {
  const char* op = step_name(optimizer.rule);
  if (!optimizer.lr.defined()) fail("step: the optimiser was made with no module");
  std::map<std::string_view, Update> by_name;
  size_t count = 0;
  for (size_t i = 0; i < slopes.size(); ++i) {
    const ModuleContents::Item& item = module.items[i];
    if (!item.is_parameter()) continue;
    const auto entry = optimizer.state.find(item.name);
    if (entry == optimizer.state.end()) {
      fail(op, ": the optimiser was made for a module with no parameter \"", item.name, "\"");
    }
    ++count;
    const ParameterState& state = entry->second;
    check_state(op, item, state);
    Update& update = by_name[state.tied_to ? *state.tied_to : item.name];
    if (!state.tied_to) update = {item.slot, &state, update.slope};
    if (!slopes[i].defined()) continue;
    update.slope = update.slope.defined() ? update.slope + slopes[i] : slopes[i];
  }
  if (count != optimizer.state.size()) {
    fail(op, ": the optimiser was made for ", optimizer.state.size(),
         " parameters, and the module has ", count);
  }
  std::vector<Update> updates;
  for (const auto& entry : by_name) {
    if (entry.second.slope.defined()) updates.push_back(entry.second);
  }
  return updates;
}

// `sgd_change` and `adam_change` update the state, and return what to subtract from the parameter.

Tensor sgd_change(const UpdateRule& rule, const ParameterState& state, const Tensor& slope,
                  const Tensor& rate) {
  if (rule.momentum == 0) return slope * rate.to(slope.dtype());
  const Tensor& velocity = state.momentum_buffer;
  const Tensor push =
      rule.dampening == 0 ? slope : where(state.step == 0, slope, slope * (1 - rule.dampening));
  velocity.copy_(velocity * rule.momentum + push);
  const Tensor direction = rule.nesterov ? slope + velocity * rule.momentum : velocity;
  return direction * rate.to(slope.dtype());
}

// Adam's second moments are squares, which may lie outside the dtype's range where gradients do
// not. Such a moment is stored as the negative of its root.
class SecondMoment {
 public:
  // With a small `eps`, squares that underflow matter too.
  SecondMoment(DType dtype, double eps)
      : most_(std::sqrt(largest_finite(dtype)) / 2),
        least_(eps < 0x1p30 / most_ ? 16 / most_ : 0) {}

  // Gives the root of the new moment, or with amsgrad, of the largest so far.
  Tensor update(const ParameterState& state, const Tensor& slope, double beta) const {
    const Tensor& moment = state.exp_avg_sq;
    const Tensor& largest = state.max_exp_avg_sq;
    if (least_ == 0 && is_surely_within(slope, 0, most_) && is_surely_not_negative(moment) &&
        (!largest.defined() || is_surely_not_negative(largest))) {
      moment.mul_(beta).add_(square(slope).mul_(1 - beta));
      return sqrt(largest.defined() ? largest.copy_(maximum(largest, moment)) : moment);
    }
    const Tensor size = maximum(abs(slope), where(moment < 0, -moment, 0)).detach();
    const Tensor unit =
        where(is_in_range(size) | ~isfinite(size) | ((size < least_) & (moment > 0)), 1, size);
    const Tensor old = where(moment < 0, square(moment / unit), moment / unit / unit);
    const Tensor scaled = old * beta + square(slope / unit) * (1 - beta);
    Tensor root = sqrt(scaled) * unit;
    moment.copy_(where(is_in_range(root), scaled * unit * unit, -root));
    if (!largest.defined()) return root;
    const Tensor before = where(largest < 0, -largest, sqrt(largest));
    largest.copy_(where(before > root, largest, moment));
    return maximum(before, root);
  }

 private:
  Tensor is_in_range(const Tensor& root) const {
    return ~((root > most_) | ((root < least_) & (root > 0)));
  }

  double most_;
  double least_;
};

Tensor adam_change(const UpdateRule& rule, const ParameterState& state, const Tensor& slope,
                   const Tensor& rate) {
  const auto [beta1, beta2] = rule.betas;
  state.exp_avg.add_((slope - state.exp_avg).mul_(1 - beta1));
  const Tensor root = SecondMoment(slope.dtype(), rule.eps).update(state, slope, beta2);
  const Tensor count = (state.step + 1).to(DType::kFloat64);
  const Tensor length = (rate / (1 - pow(beta1, count))).to(slope.dtype());
  const Tensor correction = rsqrt(1 - pow(beta2, count)).to(slope.dtype());
  return (state.exp_avg / root.mul_(correction).add_(rule.eps)).mul_(length);
}

void apply_updates(const optim::Optimizer& optimizer, const ModuleContents& module,
                   const std::vector<Tensor>& slopes) {
  const UpdateRule& rule = optimizer.rule;
  const auto seen = [&](const Tensor& x) {
    return real_view(rule.differentiable ? x : x.detach());
  };
  for (const Update& update : plan_updates(optimizer, module, slopes)) {
    const ParameterState& state = *update.state;
    const Tensor parameter = seen(*update.parameter);
    const DType dtype = working_dtype(parameter);
    const Tensor value = parameter.to(dtype);
    const Tensor lr = seen(optimizer.lr);
    const Tensor rate = state.lr_scale == 1 ? lr : lr * state.lr_scale;
    const bool decoupled = rule.kind == Kind::kAdamW;

    Tensor slope = seen(update.slope).to(dtype);
    if (rule.maximize) slope = -slope;
    if (state.weight_decay != 0 && !decoupled) slope = slope + value * state.weight_decay;
    const Tensor change =
        (rule.kind == Kind::kSgd ? sgd_change : adam_change)(rule, state, slope, rate);
    if (state.weight_decay != 0 && decoupled) value *= (1 - rate * state.weight_decay).to(dtype);
    value -= change;
    if (dtype != parameter.dtype()) parameter.copy_(value);
    if (state.step.defined()) state.step += 1;
  }
  optimizer.step_count += 1;
}

}  // namespace

}  // namespace internal

namespace optim {
using namespace internal;

Optimizer::Optimizer(const ModuleContents& module, const SGDOptions& options)
    : rule{.kind = Kind::kSgd,
           .maximize = options.maximize,
           .differentiable = options.differentiable,
           .momentum = options.momentum,
           .dampening = options.dampening,
           .nesterov = options.nesterov} {
  require_at_least("SGD", "momentum", options.momentum);
  require_share("SGD", "dampening", options.dampening);
  if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
    fail("SGD: nesterov needs a momentum, and no dampening");
  }
  start("SGD", module, options.lr, options.weight_decay, options.groups, /*amsgrad=*/false);
}

Optimizer::Optimizer(const ModuleContents& module, const AdamOptions& options, bool decoupled)
    : rule{.kind = decoupled ? Kind::kAdamW : Kind::kAdam,
           .maximize = options.maximize,
           .differentiable = options.differentiable,
           .betas = options.betas,
           .eps = options.eps} {
  const char* op = decoupled ? "AdamW" : "Adam";
  for (const double beta : options.betas) require_below_one(op, "each of betas", beta);
  require_at_least(op, "eps", options.eps);
  start(op, module, options.lr, options.weight_decay.value_or(decoupled ? 0.01 : 0), options.groups,
        options.amsgrad);
}

void Optimizer::start(const char* op, const ModuleContents& module, double rate,
                      double weight_decay, const std::vector<ParameterGroup>& groups,
                      bool amsgrad) {
  require_at_least(op, "lr", rate);
  require_at_least(op, "weight_decay", weight_decay);
  const std::vector<size_t> first = module.first_places();
  std::vector<const ParameterGroup*> group_of(first.size());
  for (const ParameterGroup& group : groups) {
    require_at_least(op, "a group's lr_scale", group.lr_scale);
    require_at_least(op, "a group's weight_decay", group.weight_decay.value_or(0));
    const std::vector<bool> named = parameters_named(op, module, group.names);
    for (size_t i = 0; i < named.size(); ++i) {
      if (named[i] && group_of[first[i]] == nullptr) group_of[first[i]] = &group;
    }
  }

  for (size_t i = 0; i < first.size(); ++i) {
    const ModuleContents::Item& item = module.items[i];
    if (!item.is_parameter()) continue;
    const Tensor& x = *item.slot;
    if (state.empty()) {
      lr = full({}, rate, {DType::kFloat64, x.device()});
      step_count = zeros({}, {DType::kInt64, x.device()});
    }
    const auto [entry, is_new] = state.try_emplace(item.name);
    if (!is_new) fail(op, ": two parameters have the name \"", item.name, "\"");
    ParameterState& own = entry->second;
    if (first[i] != i && module.items[first[i]].is_parameter()) {
      own.tied_to = module.items[first[i]].name;
      continue;
    }
    const ParameterGroup* group = group_of[i];
    own.lr_scale = group != nullptr ? group->lr_scale : 1;
    own.weight_decay = group != nullptr ? group->weight_decay.value_or(weight_decay) : weight_decay;
    const bool adam = rule.kind != Kind::kSgd;
    const auto moment = [&](bool needed) {
      return needed ? zeros(pair_shape(x.type()), {working_dtype(x), x.device()}) : Tensor();
    };
    if (adam || rule.dampening != 0) own.step = zeros_like(step_count);
    own.momentum_buffer = moment(rule.momentum != 0);
    own.exp_avg = moment(adam);
    own.exp_avg_sq = moment(adam);
    own.max_exp_avg_sq = moment(amsgrad);
  }
  if (state.empty()) fail(op, ": the module has no parameters");
}

void Optimizer::update(const ModuleContents& module, const ModuleContents& gradient) const {
  apply_updates(*this, module, matched_gradients(step_name(rule), module, gradient));
}

void Optimizer::update(const ModuleContents& module) const {
  apply_updates(*this, module, accumulated_gradients(module));
}

}  // namespace optim
}  // namespace lamina
