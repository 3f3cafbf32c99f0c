// Attention and its derivatives in ordinary ops, which hold all the scores at once. They define the
// primitives of primitives.h, and serve small sizes and higher derivatives.
#pragma once

#include "lamina/ops/nn/primitives.h"

namespace lamina::internal {

// The inputs of the primitives, except that they need only broadcast. The last two may be
// undefined.
struct AttentionInputs {
  Tensor query, key, value, mask, seeds;
  AttentionAttributes attributes;
};

// An undefined tangent is zero. For `steep`, see JvpCall.
struct AttentionTangents {
  struct Tangent {
    Tensor value;
    bool steep = false;
  };
  Tangent query, key, value, mask;
};

// The first output of kAttention, by that primitive. Unlike the rest, it takes linear memory.
Tensor tiled_attention(const AttentionInputs& inputs);

class WholeAttention {
 public:
  explicit WholeAttention(AttentionInputs inputs);

  // The outputs of kAttention.
  Tensor output() const;
  Tensor normalisers() const;

  // The tangent of `output`.
  Tensor pushforward(const AttentionTangents& tangents) const;
  // The outputs of kAttentionPullback. Those that are not wanted are undefined.
  TensorList pullback(const Tensor& cotangent) const;
  // The tangents of `pullback`, for a constant `cotangent`. An undefined one is zero.
  TensorList pullback_tangents(const Tensor& cotangent, const AttentionTangents& tangents) const;

 private:
  // In these, `x` is like the scores, and an undefined tensor is zero.
  Tensor visible(const Tensor& x) const;
  Tensor after_dropout(const Tensor& x) const;
  Tensor summed_for_mask(const Tensor& x) const;
  Tensor weight_tangent(const Tensor& weights, const AttentionTangents& tangents) const;

  AttentionInputs in_;
  Tensor scores_;
  // Each is undefined where it would be all true, or for `dropped_`, all false.
  Tensor sees_, sees_any_, dropped_;
};

}  // namespace lamina::internal
