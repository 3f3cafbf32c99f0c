// Normalisations, softmax, losses and dropout.
#include "lamina/io/onnx/ops/shared.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/linalg/norms.h"
#include "lamina/ops/nn/losses.h"
#include "lamina/ops/nn/normalization.h"
#include "lamina/ops/random.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal::onnx {
namespace {

using C = const Call&;
using X = const Tensor&;

double epsilon_of(C c) { return c.number("epsilon", 1e-5F); }

Values layer_normalization(C c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(x, -1);
  const Tensor scaled =
      layer_norm(x, subshape(x.shape(), axis, x.dim()), {}, {}, epsilon_of(c)) * c[1];
  const Tensor y = c.has(2) ? scaled + c[2] : scaled;
  if (!c.wants(1) && !c.wants(2)) return {y};
  const Dims dims = dims_between(axis, x.dim());
  const DType stash = c.dtype("stash_type", DType::kFloat32);
  return {y, mean(wide(x), dims, true).to(stash),
          rsqrt(var(wide(x), dims, 0, true) + epsilon_of(c)).to(stash)};
}

Tensor rms_normalization(C c) {
  const Tensor x = c[0];
  const Tensor scale = c[1];
  return rms_norm(x, subshape(x.shape(), c.axis(x, -1), x.dim()), {}, epsilon_of(c))
             .to(scale.dtype()) *
         scale;
}

Values batch_normalization(C c) {
  const Tensor given = c.ranked(0, 1);
  const Tensor x = wide(given.dim() == 1 ? given.unsqueeze(1) : given);
  const auto operand = [&](size_t i) { return c[i].to(x.dtype()); };
  const auto normalized = [&](X centre, X variance) {
    return batch_norm(x, centre, variance, operand(1), operand(2), {.eps = epsilon_of(c)})
        .reshape(given.shape())
        .to(given.dtype());
  };
  if (!c.flag("training_mode")) {
    if (c.wants(1)) refuse("the training outputs of an opset before 14");
    return {normalized(operand(3), operand(4))};
  }
  Dims dims = dims_between(1, x.dim());
  dims[0] = 0;
  const Tensor centre = mean(x, dims);
  const Tensor variance = var(x, dims, 0);
  const auto moved = [&](size_t i, X batch) {
    return lerp(batch, operand(i), c.number("momentum", 0.9F)).to(c[i].dtype());
  };
  return {normalized(centre, variance), moved(3, centre), moved(4, variance)};
}

Tensor group_normalization(C c) {
  const Tensor x = c.ranked(0, 2);
  const int64_t groups = c.integer("num_groups");
  // Before opset 21, there was a scale and a bias for each group.
  const auto per_channel = [&](X p) {
    return c.node.opset >= 21 ? p : p.unsqueeze(1).expand({groups, x.size(1) / groups}).flatten();
  };
  return group_norm(x, groups, per_channel(c[1]), per_channel(c[2]), epsilon_of(c));
}

Tensor lp_normalization(C c) {
  const Tensor x = wide(c[0]);
  const Tensor norm = vector_norm(x, static_cast<double>(c.integer("p", 2)), c.axis(x, -1), true);
  return (x / where(norm == 0, 1, norm)).to(c[0].dtype());
}

Tensor mean_variance_normalization(C c) {
  const Tensor x = wide(c[0]);
  const Dims dims = c.integers("axes", {0, 2, 3});
  return ((x - mean(x, dims, true)) / (stddev(x, dims, 0, true) + c.number("epsilon", 1e-9F)))
      .to(c[0].dtype());
}

Tensor local_response_normalization(C c) {
  const Tensor x = wide(c.ranked(0, 2));
  const SymInt size = c.integer("size");
  const Tensor energy =
      padded_along(square(x), 1, (size - 1) / 2, size / 2).unfold(1, size, 1).mean(-1);
  return (x / pow(c.number("bias", 1) + c.number("alpha", 1e-4F) * energy, c.number("beta", 0.75)))
      .to(c[0].dtype());
}

// ONNX asks for a small relative error where the result is near 0, so the largest term's 1 is kept
// out of the sum.
Tensor precise_log_softmax(X x, int64_t dim) {
  if (x.size(dim) == 0) return wide(x);
  const Tensor shifted = wide(x) - amax(x.detach(), dim, true);
  const Tensor is_largest = (shifted == 0).to(shifted.dtype());
  return shifted -
         log1p(sum(exp(shifted) - is_largest, dim, true) + (sum(is_largest, dim, true) - 1));
}

Tensor hardmax(X x, int64_t dim) {
  return argmax(x, dim, true) == along_dim(arange(x.size(dim)), dim, x.dim());
}

// Before opset 13, these ops ran over all the dims from the axis on.
Tensor over_axis(C c, Tensor (*f)(X, int64_t)) {
  const Tensor x = c[0];
  if (c.node.opset >= 13) return f(x, c.axis(x, -1)).to(x.dtype());
  const int64_t axis = c.axis(x, 1);
  return f(x.flatten(axis), axis).reshape(x.shape()).to(x.dtype());
}

Tensor likelihood_loss(C c, X log_probabilities) {
  const NllLossOptions options = {wide(c.optional(2)), c.integer("ignore_index", -Value::kFarthest),
                                  c.choice("reduction", {"mean", "sum", "none"})};
  return nll_loss(log_probabilities, c[1].to(DType::kInt64), options).to(c[0].dtype());
}

Values cross_entropy_loss(C c) {
  const Tensor log_probabilities = precise_log_softmax(c.ranked(0, 2), 1);
  return {likelihood_loss(c, log_probabilities), log_probabilities.to(c[0].dtype())};
}

Values dropout_op(C c) {
  const Tensor x = c[0];
  const bool training = c.has(2) && c.value(2).read_size() != 0;
  const std::vector<double> ratios =
      training && c.has(1) ? c.value(1).read_numbers() : std::vector{0.5};
  if (ratios.size() != 1) fail("the ratio must be one number");
  if (!training || ratios[0] == 0) return {x, c.wants(1) ? ones_like(x, DType::kBool) : Tensor()};
  if (c.find("seed") != nullptr)
    refuse("dropout with a seed of its own, whose draws no standard defines");
  const Tensor gains = dropout(ones_like(x), ratios[0]);
  return {x * gains, gains != 0};
}

}  // namespace

Tensor softmax_of(X x, int64_t dim) {
  if (x.dtype() != DType::kFloat16 || x.size(dim) == 0) return softmax(x, dim);
  const Tensor terms = exp(x - amax(x.detach(), dim, true));
  return terms / sum(terms, dim, true);
}

std::vector<Op> layer_ops() {
  return {
      {"LayerNormalization", 1, layer_normalization},
      {"RMSNormalization", 23, rms_normalization},
      Op("BatchNormalization", 9, batch_normalization).with_settings(3, 4),
      {"GroupNormalization", 18, group_normalization},
      {"InstanceNormalization", 6,
       [](C c) { return group_norm(c[0], c[0].size(1), c[1], c[2], epsilon_of(c)); }},
      {"LpNormalization", 1, lp_normalization},
      {"MeanVarianceNormalization", 9, mean_variance_normalization},
      {"LRN", 1, local_response_normalization},
      {"Softmax", 1, [](C c) { return over_axis(c, softmax_of); }},
      {"LogSoftmax", 1, [](C c) { return over_axis(c, precise_log_softmax); }},
      {"Hardmax", 1, [](C c) { return over_axis(c, hardmax); }},
      Op("NegativeLogLikelihoodLoss", 12, [](C c) { return likelihood_loss(c, wide(c[0])); })
          .with_settings(2, 2),
      Op("SoftmaxCrossEntropyLoss", 12, cross_entropy_loss).with_settings(2, 2),
      Op("Dropout", 10, dropout_op).with_settings(1, 1),
  };
}

}  // namespace lamina::internal::onnx
