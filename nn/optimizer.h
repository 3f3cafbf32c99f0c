// SGD, Adam and AdamW, with PyTorch's arguments and arithmetic.
//
//   optim::AdamW optimizer(net, {.lr = 3e-4});
//   optimizer.step(net, grad(loss)(net, x, y));
//
// An optimiser is a tree, and all that changes in it is a tensor that is written in place. So a
// whole step compiles to one graph, whether the module and the optimiser are arguments or captured,
// and nn::state_dict, nn::load_state_dict, nn::deep_copy and nn::stack_modules work on it.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lamina/nn/contents.h"

namespace lamina {
namespace optim {

// Other settings for some parameters. A parameter belongs to the first group that names it.
struct ParameterGroup {
  // Names of parameters or submodules, where `*` stands for any text. Each must match a parameter.
  std::vector<std::string> names;
  // Their learning rate is the optimiser's times this.
  double lr_scale = 1;
  std::optional<double> weight_decay;
};

// The options of SGD.
struct SGDOptions {
  // The initial learning rate.
  double lr = 1e-3;
  // A step follows buffer = momentum * buffer + (1 - dampening) * gradient.
  double momentum = 0;
  double dampening = 0;
  // This times a parameter is added to its gradient.
  double weight_decay = 0;
  // A step follows gradient + momentum * buffer instead.
  bool nesterov = false;
  // Goes up the gradient.
  bool maximize = false;
  // Lets a derivative pass through the steps, as in meta-learning.
  bool differentiable = false;
  // Other settings for some parameters.
  std::vector<ParameterGroup> groups;
};

// The options of Adam and AdamW.
struct AdamOptions {
  // The initial learning rate.
  double lr = 1e-3;
  // The decay rates of the running averages of the gradient and of its square.
  std::array<double, 2> betas = {0.9, 0.999};
  // Added to the root of the squared gradient's average.
  double eps = 1e-8;
  // By default 0 for Adam and 0.01 for AdamW.
  std::optional<double> weight_decay;
  // Divides by the root of the largest average of the squared gradient so far.
  bool amsgrad = false;
  // Goes up the gradient.
  bool maximize = false;
  // As in SGDOptions.
  bool differentiable = false;
  std::vector<ParameterGroup> groups;
};

}  // namespace optim

namespace internal {

struct UpdateRule {
  enum class Kind : uint8_t { kSgd, kAdam, kAdamW };

  Kind kind = Kind::kSgd;
  bool maximize = false;
  bool differentiable = false;
  double momentum = 0;
  double dampening = 0;
  bool nesterov = false;
  std::array<double, 2> betas = {};
  double eps = 0;
};
LAMINA_TREE(UpdateRule, kind, maximize, differentiable, momentum, dampening, nesterov, betas, eps);

// A tensor that the rule does not need is undefined. The names are part of saved checkpoints.
struct ParameterState {
  nn::Buffer step;
  nn::Buffer momentum_buffer;
  nn::Buffer exp_avg;
  nn::Buffer exp_avg_sq;
  nn::Buffer max_exp_avg_sq;
  double lr_scale = 1;
  double weight_decay = 0;
  // For a tied parameter, the name of its first occurrence, which holds the state.
  std::optional<std::string> tied_to;
};
LAMINA_TREE(ParameterState, step, momentum_buffer, exp_avg, exp_avg_sq, max_exp_avg_sq, lr_scale,
            weight_decay, tied_to);

}  // namespace internal

namespace optim {

// The base of SGD, Adam and AdamW, which can hold any of them. A copy shares its state.
class Optimizer {
 public:
  // One with no parameters, to be assigned to.
  Optimizer() = default;

  // Updates the parameters of `module` in place. They must have the names and types that the
  // optimiser was made for. A parameter with no gradient is skipped, and its state is unchanged.
  template <class Module, class Gradient = Module>
  void step(const Module& module, const Gradient& gradient) const {
    update(internal::contents_of(module), internal::contents_of(gradient));
  }
  // Updates the parameters from their grad()s, after backward().
  template <class Module>
  void step(const Module& module) const {
    update(internal::contents_of(module));
  }

  // The learning rate, a 0-dim float64 tensor. Change it with lr.fill_(rate).
  nn::Buffer lr;
  // How many steps it has taken, a 0-dim int64 tensor: what a schedule takes.
  nn::Buffer step_count;

  // The rest is for Lamina's own use.
  std::map<std::string, internal::ParameterState> state;
  internal::UpdateRule rule;

 protected:
  Optimizer(const internal::ModuleContents& module, const SGDOptions& options);
  Optimizer(const internal::ModuleContents& module, const AdamOptions& options, bool decoupled);

 private:
  void start(const char* op, const internal::ModuleContents& module, double rate,
             double weight_decay, const std::vector<ParameterGroup>& groups, bool amsgrad);
  void update(const internal::ModuleContents& module,
              const internal::ModuleContents& gradient) const;
  void update(const internal::ModuleContents& module) const;
};
LAMINA_TREE(Optimizer, lr, step_count, state, rule);

// Gradient descent, with momentum if asked, on any tree of parameters.
struct SGD : Optimizer {
  SGD() = default;
  template <class Module>
  requires(!std::derived_from<Module, Optimizer>) explicit SGD(const Module& module,
                                                               const SGDOptions& options = {})
      : Optimizer(internal::contents_of(module), options) {}
};
LAMINA_TREE(SGD, lr, step_count, state, rule);

// Adam, which adds the weight decay to the gradient.
struct Adam : Optimizer {
  Adam() = default;
  template <class Module>
  requires(!std::derived_from<Module, Optimizer>) explicit Adam(const Module& module,
                                                                const AdamOptions& options = {})
      : Optimizer(internal::contents_of(module), options, /*decoupled=*/false) {}
};
LAMINA_TREE(Adam, lr, step_count, state, rule);

// Adam with a weight decay that shrinks the parameters directly.
struct AdamW : Optimizer {
  AdamW() = default;
  template <class Module>
  requires(!std::derived_from<Module, Optimizer>) explicit AdamW(const Module& module,
                                                                 const AdamOptions& options = {})
      : Optimizer(internal::contents_of(module), options, /*decoupled=*/true) {}
};
LAMINA_TREE(AdamW, lr, step_count, state, rule);

}  // namespace optim
}  // namespace lamina
