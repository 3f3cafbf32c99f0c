// Normalisation layers. Each gives (x - mean) / sqrt(variance + eps) * weight + bias, with the
// biased variance, in the dtype of `x`. An undefined tensor, `{}`, stands for an absent one. With a
// 16-bit `x`, the other tensors may be float32.
#pragma once

#include <optional>

#include "lamina/core/tensor.h"

namespace lamina {

// Normalises over the last dims. They, `weight` and `bias` have the sizes `normalized_shape`.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

// Like `layer_norm`, with the mean taken to be 0 and no bias. The default `eps` is the machine
// epsilon of the dtype that it computes in.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});

// Normalises x [N, C, ...] over each example's groups of C / num_groups channels. `weight` and
// `bias` are [C].
Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);

// The options of `batch_norm`.
struct BatchNormOptions {
  // Use the batch's statistics, and move the running statistics towards them.
  bool training = false;
  // The share of the way that the running statistics move.
  double momentum = 0.1;
  // Added to the variance.
  double eps = 1e-5;
};

// Normalises x [N, C, ...] over all dims but C. The other tensors are [C]. Training updates the
// running statistics in place, if they are given, with the unbiased variance and no derivative.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {},
                  const BatchNormOptions& options = {});

// The options of `instance_norm`.
struct InstanceNormOptions {
  // Use each example's statistics, and move the running statistics towards their means.
  bool use_input_stats = true;
  // As in BatchNormOptions.
  double momentum = 0.1;
  double eps = 1e-5;
};

// Like `batch_norm`, but each channel of each example is normalised by itself.
Tensor instance_norm(const Tensor& x, const Tensor& running_mean = {},
                     const Tensor& running_var = {}, const Tensor& weight = {},
                     const Tensor& bias = {}, const InstanceNormOptions& options = {});

}  // namespace lamina
