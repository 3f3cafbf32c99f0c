// Gradients of modules. A gradient has the type of its module, with an undefined tensor wherever
// there is no gradient. Clipping and the optimisers skip those places, as they skip buffers.
#pragma once

#include <string>
#include <vector>

#include "lamina/nn/contents.h"
#include "lamina/transforms/grad.h"

namespace lamina {
namespace internal {

// The positions among the items of the parameters that are not frozen.
std::vector<size_t> trainable_positions(const ModuleContents& contents,
                                        const std::vector<std::string>& frozen);
void set_requires_grad(const ModuleContents& contents, bool requires_grad);
// Rebinds each parameter to its grad(), and each other tensor to nothing.
void replace_by_grads(const ModuleContents& contents);

}  // namespace internal

namespace nn {

// value_and_grad of `f(module, args...)` with respect to the module's parameters. Its buffers, and
// the parameters that `frozen` names, are constants, and have no gradient:
//
//   auto [value, gradient] = nn::loss_and_grads(loss, {"encoder", "*.bias"})(net, x, y);
//
// A name is that of a parameter or of a submodule, and `*` in it stands for any text. One that
// matches no parameter is an error.
template <class F>
auto loss_and_grads(F f, std::vector<std::string> frozen = {}) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  const auto run = [frozen = std::move(frozen)](F& function, const auto& given, auto&... args) {
    using Module = Owned<decltype(given)>;
    const Module module = owned(given);
    auto gradient = copy_tree(module);
    const ModuleContents places = contents_of(gradient, !frozen.empty());
    const std::vector<size_t> positions = trainable_positions(places, frozen);
    const auto fill = [&](const ModuleContents& into, const std::vector<Tensor>& values) {
      for (size_t i = 0; i < values.size(); ++i) *into.items[positions[i]].slot = values[i];
    };
    std::vector<Tensor> trainable;
    trainable.reserve(positions.size());
    for (const size_t position : positions) trainable.push_back(*places.items[position].slot);

    auto both = lamina::value_and_grad([&](const std::vector<Tensor>& tracked) {
      auto copy = copy_tree(module);
      fill(contents_of(copy, /*named=*/false), tracked);
      return function(root_of<Module>(copy), args...);
    })(trainable);
    for (const auto& item : places.items) *item.slot = Tensor();
    fill(places, std::get<1>(both));
    return std::make_tuple(std::move(std::get<0>(both)), std::move(gradient));
  };
  return transformed<Selection<0>>(std::move(f), run);
}

// For eager autograd: makes the parameters require grad, which by default they do not, so that
// backward() finds their gradients. With `false` it freezes them. Returns the module.
template <class Module>
Module requires_grad_(Module&& module, bool requires_grad = true) {
  internal::set_requires_grad(internal::contents_of(module, /*named=*/false), requires_grad);
  return std::forward<Module>(module);
}

// Clears the grad() of each parameter.
template <class Module>
void zero_grad(const Module& module) {
  internal::clear_grads(internal::contents_of(module, /*named=*/false));
}

// A copy of the module with each parameter replaced by its grad(). A tied parameter's gradient
// appears only in its first place.
template <class Module>
auto grads(const Module& module) {
  auto gradient = internal::copy_tree(internal::owned(module));
  internal::replace_by_grads(internal::contents_of(gradient, /*named=*/false));
  return gradient;
}

}  // namespace nn
}  // namespace lamina
