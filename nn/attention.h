// Attention with several heads, with the parameters and arguments of PyTorch's MultiheadAttention.
#pragma once

#include <optional>
#include <tuple>

#include "lamina/nn/layers.h"

namespace lamina::nn {

// The options of MultiheadAttention's constructor.
struct MultiheadAttentionOptions {
  // The dropout probability of the attention weights, in training.
  double dropout = 0;
  // Whether the projections have biases.
  bool bias = true;
  // Adds a learnt key and value, and a key and value of zeros, which every query sees.
  bool add_bias_kv = false;
  bool add_zero_attn = false;
  // The last size of the keys, and of the values. By default `embed_dim`.
  std::optional<int64_t> kdim;
  std::optional<int64_t> vdim;
  // Inputs and outputs are [N, length, size], not [length, N, size].
  bool batch_first = false;
};

// For L queries and S keys. A bool mask is true where attention is NOT allowed, and a
// floating-point one is added to the scores. A query that sees no key has weights of zero.
struct MultiheadAttentionCall {
  // [N, S], or [S] for one example.
  Tensor key_padding_mask;
  // If false, the second result is undefined.
  bool need_weights = true;
  // [L, S] or [N * num_heads, L, S].
  Tensor attn_mask;
  // The weights are [N, L, S], not [N, num_heads, L, S].
  bool average_attn_weights = true;
  // Query i sees keys 0 to i. It needs no `attn_mask`.
  bool is_causal = false;
};

// auto [output, weights] = attention(query, key, value), for query [L, N, embed_dim], key [S, N,
// kdim] and value [S, N, vdim], or for one example, with no N.
struct MultiheadAttention {
  MultiheadAttention() = default;
  MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                     const MultiheadAttentionOptions& options = {});

  // The output, of the query's shape, and the attention weights.
  std::tuple<Tensor, Tensor> operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                        const MultiheadAttentionCall& options = {}) const;

  // [3 * embed_dim, embed_dim]. If kdim or vdim is another size, the next three serve instead.
  Tensor in_proj_weight;
  Tensor q_proj_weight;
  Tensor k_proj_weight;
  Tensor v_proj_weight;
  // The three projections' biases, joined: [3 * embed_dim].
  Tensor in_proj_bias;
  // The learnt key and value of `add_bias_kv`.
  Tensor bias_k;
  Tensor bias_v;
  // The output projection, which mixes the heads' results.
  Linear out_proj;
  // As given to the constructor.
  int64_t num_heads = 1;
  double dropout = 0;
  bool add_zero_attn = false;
  bool batch_first = false;
  // Whether `dropout` applies. See nn::train.
  bool training = true;
};
LAMINA_INTERNAL_WHOLE_TREE(MultiheadAttention, in_proj_weight, q_proj_weight, k_proj_weight,
                           v_proj_weight, in_proj_bias, bias_k, bias_v, out_proj, num_heads,
                           dropout, add_zero_attn, batch_first, training);

}  // namespace lamina::nn
