// Limiting a gradient, in place. Buffers and undefined tensors are left out. Nothing is read on the
// host, so it compiles with the rest of a step.
#pragma once

#include <vector>

#include "lamina/nn/contents.h"

namespace lamina {
namespace internal {

// By parameter, the parts of its gradient: one for each place that holds the parameter.
using GradientParts = std::vector<std::vector<Tensor>>;

GradientParts parts_of(const char* op, const ModuleContents& module,
                       const ModuleContents& gradient);
// Treats each tensor of `gradient` as the whole gradient of a parameter.
GradientParts parts_of(const ModuleContents& gradient);
// The grad()s of a module's parameters.
GradientParts accumulated_parts(const char* op, const ModuleContents& module);

Tensor clip_by_norm(const char* op, const GradientParts& parts, double max_norm, double norm_type);
void clip_by_value(const char* op, const GradientParts& parts, double clip_value);

// Whether the tree has no declared struct, and so cannot be a module's gradient.
template <class Tree>
constexpr bool is_bare_tensors() {
  if constexpr (Container<Tree>) {
    return []<class... Child>(Types<Child...>) {
      return (is_bare_tensors<Child>() && ...);
    }(child_types<Tree>());
  } else if constexpr (PointerNode<Tree>) {
    return is_bare_tensors<Pointee<Tree>>();
  } else {
    return !StructNode<Tree>;
  }
}

}  // namespace internal

namespace optim {

// Scales the gradient of `module` down so that its norm, as one long vector, is at most `max_norm`.
// Returns the norm that it had. A weight that the module holds in several places counts once, with
// the sum of its places' gradients.
template <class Module, class Gradient>
requires(internal::holds_tensors<Gradient>()) Tensor
    clip_norm_(const Module& module, const Gradient& gradient, double max_norm,
               double norm_type = 2) {
  using internal::contents_of;
  const char* op = "clip_norm_";
  return internal::clip_by_norm(
      op, internal::parts_of(op, contents_of(module, false), contents_of(gradient, false)),
      max_norm, norm_type);
}

// Clamps each element of the gradient of `module` to [-clip_value, clip_value]. A weight that is
// held in several places gets its whole gradient in the first of them.
template <class Module, class Gradient>
requires(internal::holds_tensors<Gradient>()) void clip_value_(const Module& module,
                                                               const Gradient& gradient,
                                                               double clip_value) {
  using internal::contents_of;
  const char* op = "clip_value_";
  internal::clip_by_value(
      op, internal::parts_of(op, contents_of(module, false), contents_of(gradient, false)),
      clip_value);
}

// Clip by norm or by value a tensor, or containers of tensors of which each is a whole gradient.
// These cannot know which weights are tied, so they do not take the gradient of a declared struct.
template <class Tensors>
requires(internal::is_bare_tensors<Tensors>()) Tensor
    clip_norm_(const Tensors& gradient, double max_norm, double norm_type = 2) {
  return internal::clip_by_norm("clip_norm_",
                                internal::parts_of(internal::contents_of(gradient, false)),
                                max_norm, norm_type);
}
template <class Tensors>
requires(internal::is_bare_tensors<Tensors>()) void clip_value_(const Tensors& gradient,
                                                                double clip_value) {
  internal::clip_by_value("clip_value_", internal::parts_of(internal::contents_of(gradient, false)),
                          clip_value);
}

// Clip by norm or by value the grad()s of a module's parameters, after backward().
template <class Module>
Tensor clip_grad_norm_(const Module& module, double max_norm, double norm_type = 2) {
  const char* op = "clip_grad_norm_";
  return internal::clip_by_norm(
      op, internal::accumulated_parts(op, internal::contents_of(module, false)), max_norm,
      norm_type);
}
template <class Module>
void clip_grad_value_(const Module& module, double clip_value) {
  const char* op = "clip_grad_value_";
  internal::clip_by_value(op, internal::accumulated_parts(op, internal::contents_of(module, false)),
                          clip_value);
}

}  // namespace optim
}  // namespace lamina
