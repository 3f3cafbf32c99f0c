#include "lamina/nn/normalization.h"

#include "lamina/nn/checks.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/nn/normalization.h"

namespace lamina::nn {
namespace {

using internal::fail;
using internal::require_at_least;

void check_normalized(const char* op, const Dims& shape) {
  if (shape.empty()) fail(op, ": normalized_shape is empty");
  for (const int64_t size : shape) require_at_least(op, "each size", size);
}

}  // namespace

LayerNorm::LayerNorm(const Dims& normalized_shape, const LayerNormOptions& options)
    : normalized_shape(normalized_shape), eps(options.eps) {
  check_normalized("LayerNorm", normalized_shape);
  require_at_least("LayerNorm", "eps", eps);
  if (options.elementwise_affine) weight = ones(normalized_shape);
  if (options.elementwise_affine && options.bias) bias = zeros(normalized_shape);
}

Tensor LayerNorm::operator()(const Tensor& x) const {
  return layer_norm(x, normalized_shape, weight, bias, eps);
}

RMSNorm::RMSNorm(const Dims& normalized_shape, const RMSNormOptions& options)
    : normalized_shape(normalized_shape), eps(options.eps) {
  check_normalized("RMSNorm", normalized_shape);
  require_at_least("RMSNorm", "eps", eps.value_or(0));
  if (options.elementwise_affine) weight = ones(normalized_shape);
}

Tensor RMSNorm::operator()(const Tensor& x) const {
  return rms_norm(x, normalized_shape, weight, eps);
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, const GroupNormOptions& options)
    : num_groups(num_groups), eps(options.eps) {
  require_at_least("GroupNorm", "num_groups", num_groups, 1);
  require_at_least("GroupNorm", "num_channels", num_channels);
  require_at_least("GroupNorm", "eps", eps);
  if (num_channels % num_groups != 0) {
    fail("GroupNorm: ", num_channels, " channels do not form ", num_groups, " equal groups");
  }
  if (!options.affine) return;
  weight = ones({num_channels});
  bias = zeros({num_channels});
}

Tensor GroupNorm::operator()(const Tensor& x) const {
  return group_norm(x, num_groups, weight, bias, eps);
}

template <int kSpatial>
BatchNorm<kSpatial>::BatchNorm(int64_t num_features, const BatchNormLayerOptions& options)
    : eps(options.eps), momentum(options.momentum) {
  const char* op = kSpatial == 1 ? "BatchNorm1d" : "BatchNorm2d";
  require_at_least(op, "num_features", num_features);
  require_at_least(op, "eps", eps);
  internal::require_share(op, "momentum", momentum.value_or(0));
  if (options.affine) {
    weight = ones({num_features});
    bias = zeros({num_features});
  }
  if (options.track_running_stats) {
    running_mean = zeros({num_features});
    running_var = ones({num_features});
    num_batches_tracked = zeros({}, DType::kInt64);
  }
}

template <int kSpatial>
Tensor BatchNorm<kSpatial>::operator()(const Tensor& x) const {
  if (x.dim() != kSpatial + 2 && !(kSpatial == 1 && x.dim() == 2)) {
    fail(kSpatial == 1 ? "BatchNorm1d: the input must be [N, C] or [N, C, L]"
                       : "BatchNorm2d: the input must be [N, C, H, W]",
         ", and is ", x.type());
  }
  if (!running_mean.defined()) return batch_norm(x, {}, {}, weight, bias, {true, 0, eps});
  const Tensor mean = running_mean.detach();
  const Tensor variance = running_var.detach();
  if (!training) return batch_norm(x, mean, variance, weight, bias, {false, 0, eps});

  Tensor y;
  if (momentum) {
    y = batch_norm(x, mean, variance, weight, bias, {true, *momentum, eps});
  } else {
    // The averaging weight is a tensor, so that one graph serves every batch.
    const Tensor batch_mean = mean.clone();
    const Tensor batch_variance = variance.clone();
    y = batch_norm(x, batch_mean, batch_variance, weight, bias, {true, 1, eps});
    const Tensor share = 1 / (num_batches_tracked + 1).to(DType::kFloat64);
    mean.copy_(lerp(mean, batch_mean, share));
    variance.copy_(lerp(variance, batch_variance, share));
  }
  num_batches_tracked += 1;
  return y;
}

template struct BatchNorm<1>;
template struct BatchNorm<2>;

}  // namespace lamina::nn
