#include "lamina/ops/nn/attention.h"

#include <limits>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor causal_mask(const Tensor& scores) {
  return along(arange(scores.size(-2), scores.device()), 0, 2) >=
         arange(scores.size(-1), scores.device());
}

// ---- Arithmetic in which an undefined tensor is zero.

Tensor flipped(const Tensor& x) { return x.defined() ? x.mT() : x; }

Tensor times(const Tensor& a, const Tensor& b) {
  return a.defined() && b.defined() ? scale_matmul(a, b) : Tensor();
}

Tensor row_sums(const Tensor& x) { return x.defined() ? reduce(kSum, x, {x.dim() - 1}, true) : x; }

Tensor minus(const Tensor& a, const Tensor& b) { return add_tangents(a, b.defined() ? neg(b) : b); }

// `x`, less the weighted mean of each row.
Tensor centred(const Tensor& x, const Tensor& weights, bool steep = false) {
  return minus(x, row_sums(times_slope(x, weights, steep)));
}

}  // namespace

WholeAttention::WholeAttention(AttentionInputs inputs)
    : in_(std::move(inputs)), scores_(matmul(in_.query, in_.key.mT())) {
  const AttentionAttributes& attributes = in_.attributes;
  if (const Tensor& mask = in_.mask; mask.defined()) {
    // The scores of a query that sees no key stay finite, and its output is replaced.
    const bool additive = mask.dtype() != DType::kBool;
    sees_ = additive ? mask != -kInfinity : mask;
    if (attributes.causal) sees_ = sees_ & causal_mask(scores_);
    sees_any_ = any(sees_, -1, true);
    scores_ = where(sees_, additive ? scores_ + mask : scores_,
                    where(sees_any_, -kInfinity, 0).to(scores_.dtype()));
  } else if (attributes.causal) {
    sees_ = causal_mask(scores_);
    scores_ = where(sees_, scores_, -kInfinity);
  }
  if (!attributes.drops()) return;
  Shape shape = scores_.shape();
  broadcast_into(shape, joined(batch_shape(in_.value), {1, 1}));
  const Tensor bits = dispatch(kRandomBits, {in_.seeds},
                               ShapeAttributes{subshape(shape, in_.seeds.dim() - 1, rank(shape))});
  dropped_ = (bits & AttentionAttributes::kChanceBits) < attributes.dropped_below();
}

Tensor WholeAttention::visible(const Tensor& x) const {
  return x.defined() && sees_.defined() ? where(sees_, x, 0) : x;
}

Tensor WholeAttention::after_dropout(const Tensor& x) const {
  return x.defined() && dropped_.defined() ? where(dropped_, 0, x * in_.attributes.gain()) : x;
}

Tensor WholeAttention::summed_for_mask(const Tensor& x) const {
  return sum_to(x, with_size(scores_.shape(), scores_.dim() - 2, in_.mask.size(-2)));
}

Tensor WholeAttention::output() const {
  const Tensor weights = after_dropout(softmax(scores_, -1));
  const Tensor result =
      sees_.defined() ? scale_matmul(weights, in_.value) : matmul(weights, in_.value);
  return sees_any_.defined() ? where(sees_any_, result, 0) : result;
}

Tensor WholeAttention::normalisers() const {
  const Tensor scores = dispatch(kDetach, {scores_});
  if (scores.size(-1) == 0)
    return zeros(with_size(scores.shape(), scores.dim() - 1, 2), scores.options());
  const Tensor shift = amax(scores, -1, true);
  const Tensor factor = 1 / row_sums(exp(scores - shift));
  return concatenated({shift, sees_any_.defined() ? where(sees_any_, factor, 0) : factor},
                      scores.dim() - 1);
}

// A softmax's Jacobian is symmetric, so this and `pullback` apply the same one.
Tensor WholeAttention::weight_tangent(const Tensor& weights, const AttentionTangents& t) const {
  // As in a matrix product's own rule, a factor's zeros win unless both tangents are steep.
  const auto product = t.query.steep && t.key.steep ? matmul : times;
  const Tensor of_scores = add_tangents(
      add_tangents(product(t.query.value, in_.key.mT()), product(in_.query, flipped(t.key.value))),
      expanded(t.mask.value, scores_.shape()));
  const bool steep = t.query.steep || t.key.steep || t.mask.steep;
  return visible(times_slope(centred(visible(of_scores), weights, steep), weights, steep));
}

Tensor WholeAttention::pushforward(const AttentionTangents& t) const {
  const Tensor weights = visible(softmax(scores_, -1));
  return add_tangents(times(after_dropout(weight_tangent(weights, t)), in_.value),
                      times(after_dropout(weights), t.value.value));
}

TensorList WholeAttention::pullback(const Tensor& cotangent) const {
  const AttentionAttributes& wanted = in_.attributes;
  const Tensor weights = visible(softmax(scores_, -1));
  const Tensor of_scores =
      scale(centred(after_dropout(times(cotangent, in_.value.mT())), weights), weights);
  return results(wanted.of_query ? times(of_scores, in_.key) : Tensor(),
                 wanted.of_key ? times(of_scores.mT(), in_.query) : Tensor(),
                 wanted.of_value ? times(after_dropout(weights).mT(), cotangent) : Tensor(),
                 wanted.of_mask ? summed_for_mask(of_scores) : Tensor());
}

// The product rule, through each line of `pullback`. A name that starts with d is a tangent.
TensorList WholeAttention::pullback_tangents(const Tensor& cotangent,
                                             const AttentionTangents& t) const {
  const Tensor weights = visible(softmax(scores_, -1));
  const Tensor d_weights = weight_tangent(weights, t);
  const Tensor of_weights = after_dropout(times(cotangent, in_.value.mT()));
  const Tensor d_of_weights = after_dropout(times(cotangent, flipped(t.value.value)));
  const Tensor excess = centred(of_weights, weights);
  const Tensor d_excess =
      minus(centred(d_of_weights, weights), row_sums(scale(d_weights, of_weights)));
  const Tensor of_scores = scale(excess, weights);
  const Tensor d_of_scores = add_tangents(scale(d_excess, weights), scale(d_weights, excess));
  const AttentionAttributes& wanted = in_.attributes;
  TensorList tangents(4);
  if (wanted.of_query)
    tangents[0] = add_tangents(times(d_of_scores, in_.key), times(of_scores, t.key.value));
  if (wanted.of_key) {
    tangents[1] =
        add_tangents(times(flipped(d_of_scores), in_.query), times(of_scores.mT(), t.query.value));
  }
  if (wanted.of_value) tangents[2] = times(flipped(after_dropout(d_weights)), cotangent);
  if (wanted.of_mask) tangents[3] = summed_for_mask(d_of_scores);
  return tangents;
}

}  // namespace lamina::internal
