// Eager autograd, in PyTorch's style: mark tensors, compute, and ask for gradients afterwards.
//
//   Tensor x = tensor({1.0, 2.0}).requires_grad_();
//   sum(x * x).backward();
//   std::cout << x.grad();   // [2., 4.]
//
// It is the outermost derivative, below every transform, and uses the same rules. So `vmap`, `jvp`,
// `grad` and `compile` may stand anywhere between a marked tensor and the loss. The methods that go
// with it are in core/tensor.h.
#pragma once

#include <optional>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina::autograd {

// The options of `autograd::grad`.
struct GradOptions {
  // A cotangent for each output. One that is left out or undefined is 1, for a single element.
  std::vector<Tensor> grad_outputs;
  // As in BackwardOptions.
  std::optional<bool> retain_graph;
  bool create_graph = false;
  // Gives an undefined tensor, and no error, for an input that the outputs were not computed from.
  bool allow_unused = false;
};

// The gradient of the outputs by each of the inputs, which need not be leaves. No `.grad()`
// changes.
std::vector<Tensor> grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const GradOptions& options = {});

// The same for one output and one input.
Tensor grad(const Tensor& output, const Tensor& input, const GradOptions& options = {});

}  // namespace lamina::autograd
