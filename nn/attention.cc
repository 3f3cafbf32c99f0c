#include "lamina/nn/attention.h"

#include <limits>

#include "lamina/nn/checks.h"
#include "lamina/nn/initial.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/matmul.h"

namespace lamina::nn {
namespace {

using internal::fail;

constexpr const char* kOp = "MultiheadAttention";
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Glorot and Bengio's uniform distribution.
Tensor xavier(int64_t rows, int64_t columns) {
  return internal::uniform_for_fan({rows, columns}, static_cast<double>(rows + columns) / 6);
}

// What a mask adds to the scores.
Tensor additive(const char* name, const Tensor& mask, DType dtype) {
  if (mask.dtype() == DType::kBool) return where(mask, -kInfinity, 0).to(dtype);
  if (!mask.is_floating_point()) {
    fail(kOp, ": ", name, " must be bool or floating point, and is ", mask.type());
  }
  return mask.to(dtype);
}

// All the masks as one that is added to the scores [N, heads, L, S], or undefined.
Tensor joint_mask(const MultiheadAttentionCall& call, const Shape& scores, bool batched,
                  bool adds_causal, const TensorOptions& type) {
  const SymInt n = scores[0], heads = scores[1], queries = scores[2], keys = scores[3];
  Tensor total;
  const auto add = [&](const Tensor& term) { total = total.defined() ? total + term : term; };
  if (const Tensor& mask = call.attn_mask; mask.defined()) {
    const Shape each = {n * heads, queries, keys};
    if (mask.shape() != Shape{queries, keys} && mask.shape() != each) {
      fail(kOp, ": attn_mask must have the shape ", Shape{queries, keys}, " or ", each, ", and is ",
           mask.type());
    }
    add(additive("attn_mask", mask.dim() == 2 ? mask : mask.reshape(scores), *type.dtype));
  }
  if (const Tensor& mask = call.key_padding_mask; mask.defined()) {
    const Shape expected = batched ? Shape{n, keys} : Shape{keys};
    if (mask.shape() != expected) {
      fail(kOp, ": key_padding_mask must have the shape ", expected, ", and is ", mask.type());
    }
    add(additive("key_padding_mask", mask.reshape({n, 1, 1, keys}), *type.dtype));
  }
  if (adds_causal) add(triu(full({queries, keys}, -kInfinity, type), 1));
  return total;
}

// The weights themselves, which scaled_dot_product_attention does not give.
Tensor attention_weights(const Tensor& query, const Tensor& key, const Tensor& mask) {
  const double scale = 1 / std::sqrt(static_cast<double>(query.size(-1)));
  const Tensor scores = matmul(query * scale, key.mT());
  if (!mask.defined()) return scores.softmax(-1);
  const Tensor sees_any = (mask != -kInfinity).any(-1, true);
  return where(sees_any, where(sees_any, scores + mask, 0).softmax(-1), 0);
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : num_heads(num_heads),
      dropout(options.dropout),
      add_zero_attn(options.add_zero_attn),
      batch_first(options.batch_first) {
  const int64_t kdim = options.kdim.value_or(embed_dim);
  const int64_t vdim = options.vdim.value_or(embed_dim);
  internal::require_at_least(kOp, "embed_dim", embed_dim, 1);
  internal::require_at_least(kOp, "num_heads", num_heads, 1);
  internal::require_at_least(kOp, "kdim", kdim);
  internal::require_at_least(kOp, "vdim", vdim);
  internal::require_share(kOp, "dropout", dropout);
  if (embed_dim % num_heads != 0) {
    fail(kOp, ": ", num_heads, " heads do not divide embed_dim, which is ", embed_dim);
  }
  if (kdim == embed_dim && vdim == embed_dim) {
    in_proj_weight = xavier(SymInt(embed_dim) * 3, embed_dim);
  } else {
    q_proj_weight = xavier(embed_dim, embed_dim);
    k_proj_weight = xavier(embed_dim, kdim);
    v_proj_weight = xavier(embed_dim, vdim);
  }
  out_proj = Linear(embed_dim, embed_dim, {.bias = false});
  if (options.bias) {
    in_proj_bias = zeros({3 * embed_dim});
    out_proj.bias = zeros({embed_dim});
  }
  if (options.add_bias_kv) {
    bias_k = randn({1, 1, embed_dim}) / std::sqrt(embed_dim);
    bias_v = randn({1, 1, embed_dim}) / std::sqrt(embed_dim);
  }
}

std::tuple<Tensor, Tensor> MultiheadAttention::operator()(
    const Tensor& query, const Tensor& key, const Tensor& value,
    const MultiheadAttentionCall& options) const {
  const auto refuse = [&](const char* why) {
    fail(kOp, ": the query ", query.type(), ", key ", key.type(), " and value ", value.type(),
         " do not fit: ", why);
  };
  const bool batched = query.dim() == 3;
  if ((!batched && query.dim() != 2) || key.dim() != query.dim() || value.dim() != query.dim()) {
    refuse("all must have three dims, or two for one example");
  }
  const auto batch_major = [&](const Tensor& x) {
    return !batched ? x.unsqueeze(0) : (batch_first ? x : x.transpose(0, 1));
  };
  std::vector<Tensor> parts = {batch_major(query), batch_major(key), batch_major(value)};
  const SymInt n = parts[0].size(0);
  const SymInt width = out_proj.weight.size(0);
  if (parts[1].size(0) != n || parts[2].size(0) != n) refuse("their batch sizes differ");
  if (parts[1].size(1) != parts[2].size(1)) refuse("there must be one value per key");
  // Every query sees the extra keys, which come last, so those need the causal mask spelled out.
  const bool spells_mask = options.need_weights || bias_k.defined() || add_zero_attn;
  Tensor mask = joint_mask(options, {n, num_heads, parts[0].size(1), parts[1].size(1)}, batched,
                           options.is_causal && spells_mask, query.options());

  const bool packed = in_proj_weight.defined();
  const Tensor separate[] = {q_proj_weight, k_proj_weight, v_proj_weight};
  for (int i = 0; i < 3; ++i) {
    if (parts[i].size(2) != (packed ? in_proj_weight : separate[i]).size(1)) {
      refuse("their last sizes must be embed_dim, kdim and vdim");
    }
  }
  if (packed && internal::same_handle(query, key) && internal::same_handle(key, value)) {
    parts = linear(parts[0], in_proj_weight, in_proj_bias).split(width, -1);
  } else {
    for (int i = 0; i < 3; ++i) {
      const auto third = [&](const Tensor& x) {
        return x.defined() ? x.narrow(0, i * width, width) : x;
      };
      parts[i] =
          linear(parts[i], packed ? third(in_proj_weight) : separate[i], third(in_proj_bias));
    }
  }

  const auto append = [&](const Tensor& extra_key, const Tensor& extra_value) {
    parts[1] = cat({parts[1], extra_key.expand({n, 1, width})}, 1);
    parts[2] = cat({parts[2], extra_value.expand({n, 1, width})}, 1);
    if (mask.defined()) mask = pad(mask, {0, 1});
  };
  if (bias_k.defined()) append(bias_k, bias_v);
  if (add_zero_attn) append(zeros({}, query.options()), zeros({}, query.options()));
  for (Tensor& part : parts) {
    part = part.unflatten(2, {num_heads, width / num_heads}).transpose(1, 2);
  }

  const double p = training ? dropout : 0;
  Tensor weights;
  Tensor mixed;
  if (options.need_weights) {
    weights = attention_weights(parts[0], parts[1], mask);
    if (p > 0) weights = lamina::dropout(weights, p);
    mixed = matmul(weights, parts[2]);
    if (options.average_attn_weights) weights = weights.mean(1);
    if (!batched) weights = weights[0];
  } else {
    mixed = scaled_dot_product_attention(
        parts[0], parts[1], parts[2],
        {.attn_mask = mask, .dropout_p = p, .is_causal = options.is_causal && !spells_mask});
  }
  const Tensor joined = mixed.transpose(1, 2).flatten(2);
  return {out_proj(batched ? batch_major(joined) : joined[0]), weights};
}

}  // namespace lamina::nn
