#include "lamina/nn/layers.h"

#include "lamina/nn/checks.h"
#include "lamina/nn/initial.h"
#include "lamina/nn/stateless.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/nn/support.h"

namespace lamina::nn {
namespace {

using internal::fail;
using internal::require_at_least;
using internal::uniform_for_fan;

// An option with an entry for each spatial dim.
Dims per_dim(const char* op, const char* name, const Dims& given, size_t count, int least) {
  internal::spatial_option(op, name, given, static_cast<int64_t>(count), least);
  return given.size() == count ? given : Dims(count, given[0]);
}

void check_groups(const char* op, int64_t in_channels, int64_t out_channels, int64_t groups) {
  require_at_least(op, "in_channels", in_channels);
  require_at_least(op, "out_channels", out_channels);
  require_at_least(op, "groups", groups, 1);
  if (in_channels % groups != 0 || out_channels % groups != 0) {
    fail(op, ": ", groups, " groups must divide both the ", in_channels, " input and the ",
         out_channels, " output channels");
  }
}

// Weights of this shape, and if asked a bias of `outputs` entries.
std::pair<Tensor, Tensor> initial_pair(const Shape& shape, bool has_bias, int64_t outputs) {
  double fan = 1;
  for (size_t d = 1; d < shape.size(); ++d) fan *= static_cast<double>(shape[d]);
  Tensor weight = uniform_for_fan(shape, fan);
  return {std::move(weight), has_bias ? uniform_for_fan({outputs}, fan) : Tensor()};
}

Shape filter_shape(int64_t first, int64_t second, const Dims& kernel) {
  Shape shape = {first, second};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  return shape;
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options) {
  require_at_least("Linear", "in_features", in_features);
  require_at_least("Linear", "out_features", out_features);
  std::tie(weight, bias) = initial_pair({out_features, in_features}, options.bias, out_features);
}

Tensor Linear::operator()(const Tensor& x) const { return linear(x, weight, bias); }

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options)
    : padding_idx(options.padding_idx),
      max_norm(options.max_norm),
      norm_type(options.norm_type),
      scale_grad_by_freq(options.scale_grad_by_freq) {
  require_at_least("Embedding", "num_embeddings", num_embeddings);
  require_at_least("Embedding", "embedding_dim", embedding_dim);
  if (padding_idx && (*padding_idx < -num_embeddings || *padding_idx >= num_embeddings)) {
    fail<IndexError>("Embedding: padding_idx ", *padding_idx, " is not one of the ", num_embeddings,
                     " rows");
  }
  weight = randn({num_embeddings, embedding_dim});
  if (padding_idx) weight[*padding_idx].zero_();
}

Tensor Embedding::operator()(const Tensor& indices) const {
  return embedding(indices, weight, {padding_idx, max_norm, norm_type, scale_grad_by_freq});
}

// ---- Convolutions.

template <int kSpatial>
Conv<kSpatial>::Conv(int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
                     const ConvLayerOptions& options)
    : groups(options.groups), padding_mode(options.padding_mode) {
  const char* op = kSpatial == 1 ? "Conv1d" : "Conv2d";
  check_groups(op, in_channels, out_channels, groups);
  const Dims kernel = per_dim(op, "kernel_size", kernel_size, kSpatial, 1);
  stride = per_dim(op, "stride", options.stride, kSpatial, 1);
  dilation = per_dim(op, "dilation", options.dilation, kSpatial, 1);
  padding = per_dim(op, "padding", options.padding.amounts(), kSpatial, 0);
  if (options.padding.is_same()) {
    if (stride != Dims(kSpatial, 1)) fail(op, R"(: the padding "same" needs a stride of 1)");
    padding.clear();
  }
  if (padding_mode != "zeros" && padding_mode != "reflect" && padding_mode != "replicate" &&
      padding_mode != "circular") {
    fail(op, R"(: padding_mode must be "zeros", "reflect", "replicate" or "circular", and is ")",
         padding_mode, "\"");
  }
  std::tie(weight, bias) = initial_pair(filter_shape(out_channels, in_channels / groups, kernel),
                                        options.bias, out_channels);
}

template <int kSpatial>
Tensor Conv<kSpatial>::operator()(const Tensor& x) const {
  const auto convolve = kSpatial == 1 ? conv1d : conv2d;
  if (padding_mode == "zeros") {
    const ConvPadding zeros = padding.empty() ? ConvPadding("same") : ConvPadding(padding);
    return convolve(x, weight, bias, {stride, zeros, dilation, groups});
  }
  Shape amounts;
  for (int d = kSpatial - 1; d >= 0; --d) {
    const auto entry = [&](const Dims& list) { return list.at(list.size() == 1 ? 0 : d); };
    const SymInt total =
        padding.empty() ? (weight.size(2 + d) - 1) * entry(dilation) : SymInt(2 * entry(padding));
    amounts.insert(amounts.end(), {total / 2, total - total / 2});
  }
  return convolve(pad(x, amounts, padding_mode), weight, bias, {stride, 0, dilation, groups});
}

template <int kSpatial>
ConvTranspose<kSpatial>::ConvTranspose(int64_t in_channels, int64_t out_channels,
                                       const Dims& kernel_size,
                                       const ConvTransposeLayerOptions& options)
    : groups(options.groups) {
  const char* op = kSpatial == 1 ? "ConvTranspose1d" : "ConvTranspose2d";
  check_groups(op, in_channels, out_channels, groups);
  const Dims kernel = per_dim(op, "kernel_size", kernel_size, kSpatial, 1);
  stride = per_dim(op, "stride", options.stride, kSpatial, 1);
  padding = per_dim(op, "padding", options.padding, kSpatial, 0);
  output_padding = per_dim(op, "output_padding", options.output_padding, kSpatial, 0);
  dilation = per_dim(op, "dilation", options.dilation, kSpatial, 1);
  std::tie(weight, bias) = initial_pair(filter_shape(in_channels, out_channels / groups, kernel),
                                        options.bias, out_channels);
}

template <int kSpatial>
Tensor ConvTranspose<kSpatial>::operator()(const Tensor& x) const {
  const auto convolve = kSpatial == 1 ? conv_transpose1d : conv_transpose2d;
  return convolve(x, weight, bias, {stride, padding, output_padding, groups, dilation});
}

template struct Conv<1>;
template struct Conv<2>;
template struct ConvTranspose<1>;
template struct ConvTranspose<2>;

// ---- Pooling.

Tensor AdaptiveAvgPool2d::operator()(const Tensor& x) const {
  return adaptive_avg_pool2d(x, per_dim("AdaptiveAvgPool2d", "output_size", output_size, 2, 1));
}

}  // namespace lamina::nn
