// The layers for the ops of ops/nn/normalization.h. A weight starts as ones and a bias as zeros.
#pragma once

#include <optional>

#include "lamina/nn/contents.h"

namespace lamina::nn {

// The options of LayerNorm's constructor.
struct LayerNormOptions {
  // Added to the variance.
  double eps = 1e-5;
  // Whether there is a weight, and whether there is a bias as well.
  bool elementwise_affine = true;
  bool bias = true;
};

// Normalises over the last dims, whose sizes are `normalized_shape`.
struct LayerNorm {
  LayerNorm() = default;
  explicit LayerNorm(const Dims& normalized_shape, const LayerNormOptions& options = {});
  explicit LayerNorm(std::initializer_list<int64_t> normalized_shape,
                     const LayerNormOptions& options = {})
      : LayerNorm(Dims(normalized_shape), options) {}

  // `layer_norm` with the members below.
  Tensor operator()(const Tensor& x) const;

  // The weight and the bias have the sizes `normalized_shape`, or are undefined.
  Tensor weight;
  Tensor bias;
  Dims normalized_shape;
  double eps = 1e-5;
};
LAMINA_TREE(LayerNorm, weight, bias, normalized_shape, eps);

// The options of RMSNorm's constructor.
struct RMSNormOptions {
  // By default the machine epsilon.
  std::optional<double> eps;
  // Whether there is a weight.
  bool elementwise_affine = true;
};

// Divides by the root mean square of the last dims.
struct RMSNorm {
  RMSNorm() = default;
  explicit RMSNorm(const Dims& normalized_shape, const RMSNormOptions& options = {});
  explicit RMSNorm(std::initializer_list<int64_t> normalized_shape,
                   const RMSNormOptions& options = {})
      : RMSNorm(Dims(normalized_shape), options) {}

  // `rms_norm` with the members below.
  Tensor operator()(const Tensor& x) const;

  // The weight has the sizes `normalized_shape`, or is undefined.
  Tensor weight;
  Dims normalized_shape;
  std::optional<double> eps;
};
LAMINA_TREE(RMSNorm, weight, normalized_shape, eps);

// The options of GroupNorm's constructor.
struct GroupNormOptions {
  // Added to the variance.
  double eps = 1e-5;
  // Whether there are a weight and a bias.
  bool affine = true;
};

// Normalises each example of x [N, num_channels, ...] over each of `num_groups` channel groups.
struct GroupNorm {
  GroupNorm() = default;
  GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options = {});

  // `group_norm` with the members below.
  Tensor operator()(const Tensor& x) const;

  // The weight and the bias are [num_channels], or undefined.
  Tensor weight;
  Tensor bias;
  int64_t num_groups = 1;
  double eps = 1e-5;
};
LAMINA_TREE(GroupNorm, weight, bias, num_groups, eps);

// The options of BatchNorm's constructor.
struct BatchNormLayerOptions {
  // Added to the variance.
  double eps = 1e-5;
  // With std::nullopt, the running statistics are the plain average over all batches.
  std::optional<double> momentum = 0.1;
  // Whether there are a weight and a bias.
  bool affine = true;
  // If false, there are no buffers, and the batch's statistics serve in both modes.
  bool track_running_stats = true;
};

// Normalises each channel of x [N, num_features, ...], which has `kSpatial` more dims, or for
// BatchNorm1d perhaps none. In training it uses the batch's statistics, and updates its buffers in
// place, under grad, vmap and compile too.
template <int kSpatial>
struct BatchNorm {
  BatchNorm() = default;
  explicit BatchNorm(int64_t num_features, const BatchNormLayerOptions& options = {});

  // `batch_norm` with the members below.
  Tensor operator()(const Tensor& x) const;

  // These four are [num_features], or undefined.
  Tensor weight;
  Tensor bias;
  Buffer running_mean;
  Buffer running_var;
  // How many training batches the running statistics have seen.
  Buffer num_batches_tracked;
  // As in BatchNormLayerOptions.
  double eps = 1e-5;
  std::optional<double> momentum = 0.1;
  // Whether the batch's statistics are used. See nn::train.
  bool training = true;
};
using BatchNorm1d = BatchNorm<1>;
using BatchNorm2d = BatchNorm<2>;
LAMINA_INTERNAL_WHOLE_TREE(BatchNorm1d, weight, bias, running_mean, running_var,
                           num_batches_tracked, eps, momentum, training);
LAMINA_INTERNAL_WHOLE_TREE(BatchNorm2d, weight, bias, running_mean, running_var,
                           num_batches_tracked, eps, momentum, training);

}  // namespace lamina::nn
