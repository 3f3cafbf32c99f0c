// Activations, for floating-point tensors. With `inplace` the result is written to `x`, which is
// returned. relu and sigmoid are in ops/elementwise.h, and softmax is in ops/reductions.h.
#pragma once

#include <string_view>

#include "lamina/core/tensor.h"

namespace lamina {

// x * sigmoid(x).
Tensor silu(const Tensor& x);
Tensor silu(const Tensor& x, bool inplace);

// x times the normal distribution function at x. `approximate` is "none", the default, or "tanh".
Tensor gelu(const Tensor& x);
Tensor gelu(const Tensor& x, std::string_view approximate);

// x where it is positive, and alpha * (exp(x) - 1) elsewhere. The default alpha is 1.
Tensor elu(const Tensor& x);
Tensor elu(const Tensor& x, double alpha, bool inplace = false);

// x where it is positive, and negative_slope * x elsewhere. The default slope is 0.01.
Tensor leaky_relu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double negative_slope, bool inplace = false);

// log(1 + exp(beta * x)) / beta, and x itself where beta * x > threshold. The default beta is 1.
Tensor softplus(const Tensor& x);
Tensor softplus(const Tensor& x, double beta, double threshold = 20);

}  // namespace lamina
