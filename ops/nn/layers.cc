#include "lamina/ops/nn/layers.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lamina/dispatch/level.h"
#include "lamina/dispatch/recorder.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/nn/attention.h"
#include "lamina/ops/random.h"
#include "lamina/ops/reduce/moments.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// ---- Embedding. `positions` is a column of checked indices.

// Renormalises rows as if between training steps: their values change, but not their derivative.
void limit_norms(const Tensor& weight, const Tensor& positions, double max_norm, double order) {
  check_floating("embedding", weight);
  if (!(order > 0)) fail("embedding: norm_type must be positive, and is ", order);
  if (weight.numel() == 0) return;
  const Tensor rows = widened(gather_along(weight, 0, positions));
  const Tensor norms = order == kInfinity ? amax(abs(detach(rows)), 1, true)
                                          : power_norm(detach(rows), order, {1}, true);
  const Tensor shortened = detach(rows) * (max_norm / (norms + 1e-7)) + perturbation(rows);
  const Tensor limited = where(norms > max_norm, shortened, rows).to(weight.dtype());
  const Tensor value = dispatch(kScatter, {weight, positions, limited}, DimAttributes{0});
  // A leaf of eager autograd keeps its derivative by itself.
  const Dense* dense = as_dense(in_scope(weight));
  write("embedding", weight, dense != nullptr && views_leaf(*dense) ? detach(value) : value);
}

Tensor frequencies(const Tensor& positions, SymInt rows) {
  const Tensor counts = dispatch(
      kScatterAdd, {zeros({rows, 1}, positions.options()), positions, ones_like(positions)},
      DimAttributes{0});
  return gather_along(counts, 0, positions);
}

// ---- Attention.

constexpr const char* kAttentionOp = "scaled_dot_product_attention";

// Keys or values with one head for each of the query's.
Tensor shared_heads(const Tensor& x, const Tensor& query) {
  if (x.dim() < 3 || query.dim() < 3 || x.size(-3) == 0 || query.size(-3) % x.size(-3) != 0) {
    fail(kAttentionOp, ": with enable_gqa, the heads (dim -3) of ", x.type(),
         " must divide those of the query ", query.type());
  }
  const SymInt copies = query.size(-3) / x.size(-3);
  return copies == 1 ? x : repeat_interleave(x, copies, -3);
}

// The shape of the scores.
Shape check_attention(const Tensor& query, const Tensor& key, const Tensor& value) {
  const auto refuse = [&](const char* why) {
    fail(kAttentionOp, ": the query ", query.type(), ", key ", key.type(), " and value ",
         value.type(), " do not fit: ", why);
  };
  check_floating(kAttentionOp, query);
  for (const Tensor* x : {&query, &key, &value}) {
    if (x->dim() < 2) refuse("each needs at least two dims");
    if (x->dtype() != query.dtype()) refuse("their dtypes differ");
    check_same_device(kAttentionOp, query, *x);
  }
  if (query.size(-1) != key.size(-1)) refuse("the query and the key must agree in their last size");
  if (key.size(-2) != value.size(-2)) refuse("there must be one value per key");
  Shape batch = subshape(query.shape(), 0, -2);
  for (const Tensor* x : {&key, &value}) {
    if (!broadcast_into(batch, subshape(x->shape(), 0, -2))) {
      refuse("their leading dims do not broadcast");
    }
  }
  return joined(batch, {query.size(-2), key.size(-2)});
}

void check_mask(const Tensor& mask, const Tensor& query, const Shape& scores) {
  if (mask.dtype() != DType::kBool && mask.dtype() != DType::kFloat32 &&
      mask.dtype() != query.dtype()) {
    fail(kAttentionOp, ": attn_mask must be bool, float32 or like the query ", query.type(),
         ", and is ", mask.type());
  }
  check_same_device(kAttentionOp, query, mask);
  if (!broadcasts_to(mask.shape(), scores)) {
    fail(kAttentionOp, ": cannot broadcast attn_mask ", mask.type(), " to the scores' shape ",
         scores);
  }
}

Tensor scaled(const Tensor& query, std::optional<double> scale) {
  if (scale) return query * *scale;
  const SymInt width = query.size(-1);
  if (!width.is_symbolic()) return query * (1 / std::sqrt(static_cast<double>(width)));
  return query * rsqrt(full({}, width, {DType::kFloat64, query.device()}));
}

// Whether to use the primitive. Ordinary ops fuse, and are faster while the scores are few or have
// a short side, when they take little memory too. A symbolic size may be large.
bool tiling_pays(SymInt queries, SymInt keys) {
  constexpr int64_t kShortestSide = 64;
  constexpr int64_t kFewestScores = 1 << 15;
  const auto side = [](SymInt size) { return size.is_symbolic() ? kFewestScores : int64_t{size}; };
  const auto [shorter, longer] = std::minmax({side(queries), side(keys)});
  return shorter >= kShortestSide && longer >= kFewestScores / shorter;
}

}  // namespace

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const char* op = "linear";
  if (x.dim() == 0 || weight.dim() == 0 || weight.dim() > 2 || x.size(-1) != weight.size(-1)) {
    fail(op, ": cannot apply the weight ", weight.type(), " to ", x.type(),
         ": they must be [out, in] and [..., in]");
  }
  check_same_dtype(op, x, weight);
  check_same_device(op, x, weight);
  if (!bias.defined()) return matmul(x, weight.t());
  check_same_dtype(op, x, bias);
  check_same_device(op, x, bias);
  const Shape shape = joined(subshape(x.shape(), 0, -1), subshape(weight.shape(), 0, -1));
  if (!broadcasts_to(bias.shape(), shape)) {
    fail(op, ": cannot broadcast the bias ", bias.type(), " to the output's shape ", shape);
  }
  return (wide_matmul(x, weight.t()) + widened(bias)).to(x.dtype());
}

Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options) {
  const char* op = "embedding";
  if (weight.dim() != 2) fail(op, ": the weight must be a matrix, and is ", weight.type());
  check_same_device(op, weight, indices);
  const SymInt count = weight.size(0);
  if (options.padding_idx && (*options.padding_idx < -count || *options.padding_idx >= count)) {
    fail<IndexError>(op, ": padding_idx ", *options.padding_idx, " is not a row of ",
                     weight.type());
  }
  const Tensor positions = along(checked_index(op, indices, 0, count, Negative::kRefuse), 0, 2);
  if (options.max_norm) limit_norms(weight, positions, *options.max_norm, options.norm_type);
  Tensor rows = gather_along(weight, 0, positions);
  if (options.scale_grad_by_freq && weight.is_floating_point()) {
    rows = detach(rows) + perturbation(rows) / frequencies(positions, count);
  }
  if (options.padding_idx) {
    rows = where(positions == mod(*options.padding_idx, count), detach(rows), rows);
  }
  return reshaped(rows, joined(indices.shape(), weight.size(1)));
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  const Tensor keys = options.enable_gqa ? shared_heads(key, query) : key;
  const Tensor values = options.enable_gqa ? shared_heads(value, query) : value;
  const Shape shape = check_attention(query, keys, values);
  const Tensor& mask = options.attn_mask;
  if (mask.defined()) check_mask(mask, query, shape);
  require_share(kAttentionOp, "dropout_p", options.dropout_p);

  AttentionInputs inputs = {.query = scaled(widened(query), options.scale),
                            .key = widened(keys),
                            .value = widened(values),
                            .mask = mask.defined() && mask.is_floating_point()
                                        ? mask.to(compute_dtype(query.dtype()))
                                        : mask,
                            .attributes = {options.is_causal, mask.defined(), options.dropout_p}};
  if (inputs.attributes.drops())
    inputs.seeds =
        dispatch(kNextKey, {}, KeyAttributes{default_generator().impl(), query.device()});
  const Tensor result = tiling_pays(query.size(-2), key.size(-2))
                            ? tiled_attention(inputs)
                            : WholeAttention(std::move(inputs)).output();
  return result.to(query.dtype());
}

}  // namespace lamina
