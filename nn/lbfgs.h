// L-BFGS, for smooth losses that are computed on all the data at once.
//
//   optim::LBFGS optimizer(net, {.max_iter = 200});
//   auto fast = compile(value_and_grad(loss));
//   optimizer.step(net, [&] { return fast(net, x, y); });
//
// The optimiser reads the loss on the host, so compile the closure and not the step.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lamina/nn/contents.h"

namespace lamina::optim {

// The options of LBFGS.
struct LBFGSOptions {
  // The first step length that each line search tries.
  double lr = 1;
  // One step() ends after this many iterations, or with the one that brings its calls of the
  // closure to `max_eval`, which is by default a quarter more.
  int64_t max_iter = 20;
  std::optional<int64_t> max_eval;
  // A step stops when no element of the gradient exceeds `tolerance_grad`, or when the loss or the
  // parameters change by less than `tolerance_change`.
  double tolerance_grad = 1e-7;
  double tolerance_change = 1e-9;
  // How many past updates are kept. Each costs two copies of the parameters.
  int64_t history_size = 100;
  // "strong_wolfe", or std::nullopt for steps of length `lr`, which is PyTorch's default.
  std::optional<std::string> line_search_fn = "strong_wolfe";
};
LAMINA_TREE(LBFGSOptions, lr, max_iter, max_eval, tolerance_grad, tolerance_change, history_size,
            line_search_fn);

// The L-BFGS optimiser. Like an Optimizer, it is a tree whose state is written in place.
class LBFGS {
 public:
  LBFGS() = default;
  template <class Module>
  requires(!std::same_as<Module, LBFGS>) explicit LBFGS(const Module& module,
                                                        const LBFGSOptions& options = {})
      : options(options) {
    start(internal::contents_of(module));
  }

  // Moves the parameters of `module` downhill, in place, and returns the loss that they began with.
  // `closure()` evaluates them as they are. It returns {loss, gradient}, or calls backward() and
  // returns the loss; the grad()s are cleared before each call. If it throws, the parameters are
  // left where the last whole iteration put them.
  template <class Module, class Closure>
  Tensor step(const Module& module, Closure&& closure) const {
    const internal::ModuleContents contents = internal::contents_of(module);
    return minimise(contents, [&]() -> Evaluation {
      if constexpr (std::is_convertible_v<decltype(closure()), Tensor>) {
        return after_backward(contents, closure);
      } else {
        const auto [loss, gradient] = closure();
        return {loss, flat_gradient(contents, internal::contents_of(gradient))};
      }
    });
  }

  // How many iterations, and calls of the closure, it has made in all: 0-dim int64 tensors.
  nn::Buffer n_iter;
  nn::Buffer func_evals;

  // The rest is for Lamina's own use. The names are part of saved checkpoints.
  LBFGSOptions options;
  // Pair k of a move and the gradient's change is in row k % history_size.
  nn::Buffer pair_count;
  nn::Buffer moves;
  nn::Buffer changes;
  // The latest move, and the gradient before it.
  nn::Buffer last_move;
  nn::Buffer last_gradient;

 private:
  struct Evaluation {
    Tensor loss;
    Tensor gradient;
  };

  void start(const internal::ModuleContents& module);
  static Tensor flat_gradient(const internal::ModuleContents& module,
                              const internal::ModuleContents& gradient);
  static Evaluation after_backward(const internal::ModuleContents& module,
                                   absl::FunctionRef<Tensor()> closure);
  Tensor minimise(const internal::ModuleContents& module,
                  absl::FunctionRef<Evaluation()> evaluate) const;
};
LAMINA_TREE(LBFGS, n_iter, func_evals, options, pair_count, moves, changes, last_move,
            last_gradient);

}  // namespace lamina::optim
