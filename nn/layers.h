// Linear layers, look-up tables and convolutions, with PyTorch's names, arguments and initial
// distributions. They are made in the default dtype on the CPU, from the default generator: see
// nn::to. An absent tensor is undefined, as are all those of a default-constructed layer.
#pragma once

#include <optional>
#include <string>

#include "lamina/core/tree/tree.h"
#include "lamina/ops/nn/convolution.h"
#include "lamina/ops/nn/layers.h"

namespace lamina::nn {

// The options of Linear's constructor.
struct LinearOptions {
  // Whether there is a bias.
  bool bias = true;
};

// x [..., in] to [..., out]. See lamina::linear.
struct Linear {
  Linear() = default;
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});

  // x times the transpose of the weight, plus the bias.
  Tensor operator()(const Tensor& x) const;

  Tensor weight;  // [out, in]
  Tensor bias;    // [out]
};
LAMINA_TREE(Linear, weight, bias);

// Indices [...] to rows [..., embedding_dim]. See lamina::embedding.
struct Embedding {
  Embedding() = default;
  Embedding(int64_t num_embeddings, int64_t embedding_dim, const EmbeddingOptions& options = {});

  // The rows of the weight that `indices` names.
  Tensor operator()(const Tensor& indices) const;

  Tensor weight;  // [num_embeddings, embedding_dim]
  // As in EmbeddingOptions.
  std::optional<int64_t> padding_idx;
  std::optional<double> max_norm;
  double norm_type = 2;
  bool scale_grad_by_freq = false;
};
LAMINA_INTERNAL_WHOLE_TREE(Embedding, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq);

// As lamina::ConvOptions. A size that is a list has one entry per spatial dim, or one for all.
struct ConvLayerOptions {
  Dims stride = 1;
  ConvPadding padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  // "zeros", "reflect", "replicate" or "circular".
  std::string padding_mode = "zeros";
};

// x [N, in_channels, ...], or one example, over `kSpatial` dims. See lamina::conv2d.
template <int kSpatial>
struct Conv {
  Conv() = default;
  Conv(int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
       const ConvLayerOptions& options = {});

  // Gives [N, out_channels, ...].
  Tensor operator()(const Tensor& x) const;

  Tensor weight;  // [out_channels, in_channels / groups, kernel_size...]
  Tensor bias;    // [out_channels]
  // These are as in ConvLayerOptions.
  Dims stride = 1;
  // Empty for "same".
  Dims padding = 0;
  Dims dilation = 1;
  int64_t groups = 1;
  std::string padding_mode = "zeros";
};
using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
LAMINA_TREE(Conv1d, weight, bias, stride, padding, dilation, groups, padding_mode);
LAMINA_TREE(Conv2d, weight, bias, stride, padding, dilation, groups, padding_mode);

// As lamina::ConvTransposeOptions.
struct ConvTransposeLayerOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims output_padding = 0;
  int64_t groups = 1;
  bool bias = true;
  Dims dilation = 1;
};

// The transpose of a Conv. See lamina::conv_transpose2d.
template <int kSpatial>
struct ConvTranspose {
  ConvTranspose() = default;
  ConvTranspose(int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
                const ConvTransposeLayerOptions& options = {});

  // Gives [N, out_channels, ...], for x [N, in_channels, ...].
  Tensor operator()(const Tensor& x) const;

  Tensor weight;  // [in_channels, out_channels / groups, kernel_size...]
  Tensor bias;    // [out_channels]
  // As in ConvTransposeLayerOptions.
  Dims stride = 1;
  Dims padding = 0;
  Dims output_padding = 0;
  int64_t groups = 1;
  Dims dilation = 1;
};
using ConvTranspose1d = ConvTranspose<1>;
using ConvTranspose2d = ConvTranspose<2>;
LAMINA_TREE(ConvTranspose1d, weight, bias, stride, padding, output_padding, groups, dilation);
LAMINA_TREE(ConvTranspose2d, weight, bias, stride, padding, output_padding, groups, dilation);

}  // namespace lamina::nn
