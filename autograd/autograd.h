// Eager autograd, in PyTorch's style: mark tensors, compute, and ask for gradients afterwards.
//
//   Tensor x = tensor({1.0, 2.0}).requires_grad_();
//   sum(x * x).backward();
//   std::cout << x.grad();   // [2., 4.]
//
// Eager autograd is the outermost derivative, below every transform, and uses the same rules. So
// `vmap`, `jvp`, `grad` and `compile` may stand anywhere between a marked tensor and the loss. Its
// methods on Tensor are in core/tensor.h.
#pragma once

#include <optional>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina::autograd {

// The options of `autograd::grad`.
struct GradOptions {
  // A cotangent for each output. A missing or undefined one is 1, if that output has one element.
  std::vector<Tensor> grad_outputs;
  // As in BackwardOptions.
  std::optional<bool> retain_graph;
  bool create_graph = false;
  // Gives an undefined tensor, and no error, for an input that the outputs were not computed from.
  bool allow_unused = false;
};

// The gradient of the outputs with respect to each input, leaf or not. No `.grad()` changes.
std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const GradOptions& options = {});

// The gradient of one output with respect to one input.
Tensor grad(const Tensor& output, const Tensor& input, const GradOptions& options = {});

}  // namespace lamina::autograd
