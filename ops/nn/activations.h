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

// log(sigmoid(x)), without overflow.
Tensor logsigmoid(const Tensor& x);

// x * tanh(softplus(x)).
Tensor mish(const Tensor& x);
Tensor mish(const Tensor& x, bool inplace);

// `x` limited to [min_val, max_val], by default [-1, 1], with derivative 0 on a bound. It takes
// integers too.
Tensor hardtanh(const Tensor& x);
Tensor hardtanh(const Tensor& x, double min_val, double max_val = 1, bool inplace = false);

// hardtanh(x + 3, 0, 6) / 6, and x times that.
Tensor hardsigmoid(const Tensor& x);
Tensor hardsigmoid(const Tensor& x, bool inplace);
Tensor hardswish(const Tensor& x);
Tensor hardswish(const Tensor& x, bool inplace);

// `leaky_relu` with one slope for all, or a vector with one for each channel, which is dim 1.
Tensor prelu(const Tensor& x, const Tensor& weight);

// The first half of `x` along `dim`, times the sigmoid of the second half.
Tensor glu(const Tensor& x, int64_t dim = -1);

}  // namespace lamina
