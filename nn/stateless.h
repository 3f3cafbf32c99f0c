// Layers with no tensors, for use in a Sequential. Each calls the op of the same name, and takes
// its arguments in braces: nn::Softmax{.dim = 1}, nn::MaxPool2d{.kernel_size = 3, .stride = 2}.
#pragma once

#include <optional>
#include <string>

#include "lamina/core/tree/tree.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/nn/activations.h"
#include "lamina/ops/nn/pooling.h"
#include "lamina/ops/random.h"
#include "lamina/ops/reductions.h"

namespace lamina::nn {

// Returns its input.
struct Identity {
  Tensor operator()(const Tensor& x) const { return x; }
};
LAMINA_TREE(Identity);

// Joins dims: by default, all but the batch.
struct Flatten {
  Tensor operator()(const Tensor& x) const { return x.flatten(start_dim, end_dim); }
  int64_t start_dim = 1;
  int64_t end_dim = -1;
};
LAMINA_TREE(Flatten, start_dim, end_dim);

// In training, zeroes each element with probability `p` and divides the others by 1 - p.
struct Dropout {
  Tensor operator()(const Tensor& x) const { return training ? dropout(x, p) : x; }
  double p = 0.5;
  bool training = true;
};
LAMINA_TREE(Dropout, p, training);

// max(x, 0).
struct ReLU {
  Tensor operator()(const Tensor& x) const { return relu(x); }
};
LAMINA_TREE(ReLU);

// x where it is positive, and negative_slope * x elsewhere.
struct LeakyReLU {
  Tensor operator()(const Tensor& x) const { return leaky_relu(x, negative_slope); }
  double negative_slope = 0.01;
};
LAMINA_TREE(LeakyReLU, negative_slope);

// x where it is positive, and alpha * (exp(x) - 1) elsewhere.
struct ELU {
  Tensor operator()(const Tensor& x) const { return elu(x, alpha); }
  double alpha = 1;
};
LAMINA_TREE(ELU, alpha);

// x times the normal distribution function at x. `approximate` is "none" or "tanh".
struct GELU {
  Tensor operator()(const Tensor& x) const { return gelu(x, approximate); }
  std::string approximate = "none";
};
LAMINA_TREE(GELU, approximate);

// x * sigmoid(x).
struct SiLU {
  Tensor operator()(const Tensor& x) const { return silu(x); }
};
LAMINA_TREE(SiLU);

// 1 / (1 + exp(-x)).
struct Sigmoid {
  Tensor operator()(const Tensor& x) const { return sigmoid(x); }
};
LAMINA_TREE(Sigmoid);

// The hyperbolic tangent.
struct Tanh {
  Tensor operator()(const Tensor& x) const { return tanh(x); }
};
LAMINA_TREE(Tanh);

// log(1 + exp(beta * x)) / beta, and x itself where beta * x > threshold.
struct Softplus {
  Tensor operator()(const Tensor& x) const { return softplus(x, beta, threshold); }
  double beta = 1;
  double threshold = 20;
};
LAMINA_TREE(Softplus, beta, threshold);

// exp(x), scaled to sum to 1 along `dim`.
struct Softmax {
  Tensor operator()(const Tensor& x) const { return softmax(x, dim); }
  int64_t dim = -1;
};
LAMINA_TREE(Softmax, dim);

// The logarithm of the softmax along `dim`.
struct LogSoftmax {
  Tensor operator()(const Tensor& x) const { return log_softmax(x, dim); }
  int64_t dim = -1;
};
LAMINA_TREE(LogSoftmax, dim);

// The maximum of each window. The members are those of MaxPoolOptions.
struct MaxPool2d {
  Tensor operator()(const Tensor& x) const {
    return max_pool2d(x, kernel_size, {stride, padding, dilation, ceil_mode});
  }
  Dims kernel_size;
  Dims stride = {};
  Dims padding = 0;
  Dims dilation = 1;
  bool ceil_mode = false;
};
LAMINA_TREE(MaxPool2d, kernel_size, stride, padding, dilation, ceil_mode);

// The mean of each window. The members are those of AvgPoolOptions.
struct AvgPool2d {
  Tensor operator()(const Tensor& x) const {
    return avg_pool2d(x, kernel_size,
                      {stride, padding, ceil_mode, count_include_pad, divisor_override});
  }
  // The size of a window, and then the options.
  Dims kernel_size;
  Dims stride = {};
  Dims padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override = {};
};
LAMINA_TREE(AvgPool2d, kernel_size, stride, padding, ceil_mode, count_include_pad,
            divisor_override);

// The means of the windows that bring the last two dims to `output_size`, whatever their sizes.
struct AdaptiveAvgPool2d {
  Tensor operator()(const Tensor& x) const;
  Dims output_size = 1;
};
LAMINA_TREE(AdaptiveAvgPool2d, output_size);

}  // namespace lamina::nn
