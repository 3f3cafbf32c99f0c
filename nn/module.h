// What works on any module. A module is a tree (core/tree/tree.h), so transforms take it as it is:
//
//   struct Net {
//     nn::Linear hidden{784, 64};
//     nn::Linear out{64, 10};
//     Tensor operator()(const Tensor& x) const { return out(relu(hidden(x))); }
//   };
//   LAMINA_TREE(Net, hidden, out);
//
// Its parameters are its floating-point and complex Tensors, and its buffers are its nn::Buffers
// and its other Tensors. Each is named by its path, as in PyTorch: "hidden.weight", and
// "blocks.3.bias" in a vector. A pointer adds nothing to a name. A copy of a module shares its
// tensors.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "lamina/core/tree/tree_key.h"
#include "lamina/nn/contents.h"

namespace lamina {
namespace nn {

// Tensors by name.
using StateDict = std::map<std::string, Tensor>;
// Tensors with their names, in the order of a module's members.
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

// The options of `load_state_dict`.
struct LoadOptions {
  // Missing and unexpected keys are errors. A shape that differs always is.
  bool strict = true;
  // The module takes the given tensors themselves, with their dtype and device, and nothing is
  // copied. So it may have been made inside a FakeMode, which skips its initialisation.
  bool assign = false;
};

// The keys that a non-strict load skipped.
struct IncompatibleKeys {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

}  // namespace nn

namespace internal {
nn::NamedTensors named_tensors(const ModuleContents& contents, bool parameters);
nn::StateDict state_dict_of(const ModuleContents& contents);
nn::IncompatibleKeys load_contents(const ModuleContents& contents, const nn::StateDict& state,
                                   const nn::LoadOptions& options);
void convert_contents(const ModuleContents& contents, const TensorOptions& options);
void set_modes(const ModuleContents& contents, bool training);
void clone_contents(const ModuleContents& contents);
TensorList stack_leaves(const std::vector<TensorList>& modules);
std::vector<TensorList> unstack_leaves(Tensors stacked);
}  // namespace internal

namespace nn {

// The parameters, and the buffers. A tensor that is held in two places is listed once.
template <class Module>
NamedTensors named_parameters(const Module& module) {
  return internal::named_tensors(internal::contents_of(module), /*parameters=*/true);
}
template <class Module>
NamedTensors named_buffers(const Module& module) {
  return internal::named_tensors(internal::contents_of(module), /*parameters=*/false);
}

// All the tensors of a module or an optimiser. They share their elements with it.
template <class Module>
StateDict state_dict(const Module& module) {
  return internal::state_dict_of(internal::contents_of(module));
}

// Copies `state` into the tensors of a module or an optimiser, which keep their dtype and device.
// If it throws, nothing has changed, and the message lists the keys at fault.
template <class Module>
IncompatibleKeys load_state_dict(Module& module, const StateDict& state,
                                 const LoadOptions& options = {}) {
  static_assert(!std::is_const_v<Module>, "load_state_dict changes the module");
  return internal::load_contents(internal::contents_of(module), state, options);
}

// Sets every declared member `bool training`, at any depth, and returns the module. A module is in
// training mode at first.
template <class Module>
Module train(Module&& module, bool mode = true) {
  static_assert(!std::is_const_v<std::remove_reference_t<Module>>, "this changes the module");
  internal::set_modes(internal::contents_of(module, /*named=*/false), mode);
  return std::forward<Module>(module);
}
template <class Module>
Module eval(Module&& module) {
  return nn::train(std::forward<Module>(module), false);
}

// Gives the floating-point tensors a dtype, or all tensors a device, or both, and returns the
// module. Those that change are replaced, so copies of the module keep the old ones.
template <class Module>
Module to(Module&& module, const TensorOptions& options) {
  static_assert(!std::is_const_v<std::remove_reference_t<Module>>, "this changes the module");
  internal::convert_contents(internal::contents_of(module, /*named=*/false), options);
  return std::forward<Module>(module);
}

// A copy with tensors of its own, and objects of its own behind its pointers.
template <class Module>
auto deep_copy(const Module& module) {
  auto copy = internal::copy_tree(internal::owned(module));
  internal::clone_contents(internal::contents_of(copy, /*named=*/false));
  return copy;
}

// One module whose tensors are those of `modules`, stacked along a new first dim: an ensemble to
// pass to vmap. They must agree in all but the elements of their tensors.
template <class Module>
Module stack_modules(const std::vector<Module>& modules) {
  std::vector<internal::TensorList> leaves;
  for (const Module& module : modules) {
    if (internal::comparable_key_of("stack_modules", module) != internal::key_of(modules[0])) {
      internal::fail("stack_modules: module ", leaves.size(),
                     " differs from module 0 in its structure, its options or its mode");
    }
    leaves.push_back(internal::leaves_of(module));
  }
  const internal::TensorList stacked = internal::stack_leaves(leaves);
  return internal::with_leaves(modules[0], stacked);
}

// The members of an ensemble, each with tensors of its own.
template <class Module>
std::vector<Module> unstack_modules(const Module& ensemble) {
  std::vector<Module> modules;
  for (const auto& leaves : internal::unstack_leaves(internal::leaves_of(ensemble))) {
    modules.push_back(internal::with_leaves(ensemble, leaves));
  }
  return modules;
}

}  // namespace nn
}  // namespace lamina
