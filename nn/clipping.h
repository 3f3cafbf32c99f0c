// Limiting a gradient, in place. Buffers and undefined tensors are left out. Nothing is read on the
// host, so it compiles with the rest of a step.
#pragma once

#include <vector>

#include "lamina/nn/contents.h"

namespace lamina {
namespace internal {
// The parameters themselves, or their grad()s.
std::vector<Tensor> tensors_to_clip(const char* op, const ModuleContents& contents, bool grads);
Tensor clip_by_norm(const char* op, const std::vector<Tensor>& tensors, double max_norm,
                    double norm_type);
void clip_by_value(const char* op, const std::vector<Tensor>& tensors, double clip_value);
}  // namespace internal

namespace optim {

// Scales a gradient down so that its norm, as one long vector, is at most `max_norm`. Returns the
// norm that it had.
template <class Tree>
Tensor clip_norm_(const Tree& gradient, double max_norm, double norm_type = 2) {
  const char* op = "clip_norm_";
  return internal::clip_by_norm(
      op, internal::tensors_to_clip(op, internal::contents_of(gradient, false), false), max_norm,
      norm_type);
}

// Clamps each element of a gradient to [-clip_value, clip_value].
template <class Tree>
void clip_value_(const Tree& gradient, double clip_value) {
  const char* op = "clip_value_";
  internal::clip_by_value(
      op, internal::tensors_to_clip(op, internal::contents_of(gradient, false), false), clip_value);
}

// The same two for the grad()s of a module's parameters, after backward().
template <class Module>
Tensor clip_grad_norm_(const Module& module, double max_norm, double norm_type = 2) {
  const char* op = "clip_grad_norm_";
  return internal::clip_by_norm(
      op, internal::tensors_to_clip(op, internal::contents_of(module, false), true), max_norm,
      norm_type);
}
template <class Module>
void clip_grad_value_(const Module& module, double clip_value) {
  const char* op = "clip_grad_value_";
  internal::clip_by_value(
      op, internal::tensors_to_clip(op, internal::contents_of(module, false), true), clip_value);
}

}  // namespace optim
}  // namespace lamina
