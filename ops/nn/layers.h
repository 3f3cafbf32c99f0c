// Dense layers, look-up tables and attention. An undefined tensor, `{}`, stands for an absent one.
#pragma once

#include <optional>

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
