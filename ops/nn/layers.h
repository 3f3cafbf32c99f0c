// Dense layers, look-up tables and attention. An undefined tensor, `{}`, stands for an absent one.
#pragma once

#include <optional>
#include <string_view>

#include "lamina/core/tensor.h"

namespace lamina {

// x [..., in] times the transpose of weight [out, in], plus bias [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

// The options of `embedding`.
struct EmbeddingOptions {
  // A row that gets no derivative. A negative one counts from the end.
  std::optional<int64_t> padding_idx;
  // Rows that are looked up and have a larger norm are first scaled down to this, in `weight`.
  std::optional<double> max_norm;
  // The p of that norm.
  double norm_type = 2;
  // Divides each row's derivative by the number of times that it is looked up.
  bool scale_grad_by_freq = false;
};

// The rows of weight [count, size] that `indices` names: [..., size].
Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options = {});

// The options of `embedding_bag`.
struct EmbeddingBagOptions {
  // "sum", "mean" or "max". Tied maxima share the derivative evenly.
  std::string_view mode = "mean";
  // For "sum": a factor for each index, with the shape of the indices.
  Tensor per_sample_weights;
  // Whether `offsets` ends with the end of the last bag.
  bool include_last_offset = false;
  // A row that no bag includes or counts. A negative one counts from the end.
  std::optional<int64_t> padding_idx;
  // As in EmbeddingOptions.
  std::optional<double> max_norm;
  double norm_type = 2;
  bool scale_grad_by_freq = false;
};

// Pools bags of the rows of weight [count, size], and gives [bags, size]. Each row of a matrix of
// `indices` is a bag. A vector of them needs `offsets`, which says where each bag starts. An empty
// bag gives zeros.
Tensor embedding_bag(const Tensor& indices, const Tensor& weight, const Tensor& offsets = {},
                     const EmbeddingBagOptions& options = {});

// The options of `scaled_dot_product_attention`.
struct AttentionOptions {
  // It broadcasts to the scores [..., L, S]. A bool mask says which keys a query sees, and a
  // floating-point one is added. A query that sees none gives zeros.
  Tensor attn_mask;
  // The probability with which each attention weight is dropped.
  double dropout_p = 0;
  // Query i sees keys 0 to i. With `attn_mask`, both apply.
  bool is_causal = false;
  // By default 1 / sqrt(E).
  std::optional<double> scale;
  // Grouped-query attention: each head (dim -3) of the keys and values serves adjacent query heads.
  bool enable_gqa = false;
};

// softmax(scale * query key^T) value, for query [..., L, E], key [..., S, E] and value [..., S, V].
// Its memory, and its gradient's, is linear in L and S. A hidden key has no effect, even if NaN.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace lamina
