// Attention, and the rotation of its queries and keys.
#include <cmath>

#include "lamina/io/onnx/ops/shared.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/nn/layers.h"
#include "lamina/ops/reductions.h"

namespace lamina::internal::onnx {
namespace {

using C = const Call&;
using X = const Tensor&;

// Input `i` as [batch, heads, length, width]. With three dims, it has the heads in its last.
Tensor by_heads(C c, size_t i, const char* count) {
  Tensor x = c.ranked(i, 3, 4);
  if (x.dim() == 4) return x;
  const SymInt heads = c.integer(count);
  return x.unflatten(2, {heads, x.size(2) / heads}).transpose(1, 2);
}

// The reverse, if the first input has three dims.
Tensor like_input(C c, X y) {
  return c.value(0).type().shape.size() == 4 ? y : y.transpose(1, 2).flatten(2);
}

// Which keys each query may see by its position, or undefined for all of them.
Tensor visible_keys(C c, SymInt queries, SymInt keys, bool causal) {
  const int64_t left = c.integer("left_window_size", -1);
  const int64_t right = causal ? 0 : c.integer("right_window_size", -1);
  if (left < 0 && right < 0 && !c.has(6)) return {};
  const Tensor key = arange(keys);
  Tensor query = arange(queries).unsqueeze(1);
  Tensor visible = ones({1, keys}, DType::kBool);
  if (c.has(4)) query = query + c[4].size(2);
  if (c.has(6)) {
    const Tensor lengths = along_dim(c[6], 0, 4);
    query = query + (lengths - queries);
    visible = key < lengths;
  }
  if (left >= 0) visible = visible & (query - key <= left);
  if (right >= 0) visible = visible & (key - query <= right);
  return visible;
}

// The node's mask together with `visible`: bool, additive or undefined.
Tensor mask_of(C c, X visible, SymInt keys) {
  if (!c.has(3)) return visible;
  const Tensor given = c.ranked(3, 1);
  const bool is_bool = given.dtype() == DType::kBool;
  // From opset 24, a mask that is too short hides the other keys.
  const SymInt missing = c.node.opset < 24 ? SymInt(0) : sym_max(keys - given.size(-1), 0);
  Tensor mask = padded_along(given, -1, 0, missing, is_bool ? Scalar(false) : Scalar(-INFINITY));
  if (!visible.defined()) return mask;
  return is_bool ? mask & visible : where(visible, mask, -INFINITY);
}

// {the result, the scores at the stage that the node asks for}. Each step rounds to the dtype, as
// in ONNX's definition.
std::pair<Tensor, Tensor> attention_by_steps(C c, X query, X key, X value, X mask) {
  const auto shared = [&](X x) { return repeat_interleave(x, query.size(1) / x.size(1), 1); };
  const double scale = c.number("scale", 1 / std::sqrt(static_cast<double>(query.size(3))));
  const Tensor root = full({}, std::sqrt(std::abs(scale)), query.options());
  const Tensor raw = matmul(query * (scale < 0 ? -root : root), shared(key).mT() * root);
  const double cap = c.number("softcap", 0);
  const Tensor capped = cap > 0 ? tanh(raw / cap) * cap : raw;
  Tensor masked = capped;
  if (mask.defined())
    masked = mask.dtype() == DType::kBool ? where(mask, capped, -INFINITY)
                                          : capped + mask.to(raw.dtype());
  const Tensor scores = masked.to(c.dtype("softmax_precision", raw.dtype()));
  const Tensor sees_any = any(scores != -INFINITY, -1, true);
  const Tensor weights =
      where(sees_any, softmax_of(where(sees_any, scores, 0), -1), 0).to(raw.dtype());
  const std::array stages = {raw, capped, masked, weights};
  return {matmul(weights, shared(value).to(raw.dtype())),
          stages[dim_of(c.integer("qk_matmul_output_mode", 0), stages.size())]};
}

Values attention(C c) {
  const Tensor query = by_heads(c, 0, "q_num_heads");
  Tensor key = by_heads(c, 1, "kv_num_heads");
  Tensor value = by_heads(c, 2, "kv_num_heads");
  if (c.has(4) || c.has(5)) {
    key = cat({c[4], key}, 2);
    value = cat({c[5], value}, 2);
  }
  const bool is_plain = !c.wants(3) && c.number("softcap", 0) <= 0 && !is_narrow(query.dtype());
  // The kernel skips what its own causal mask hides, which starts at the first key.
  const bool causal_kernel = is_plain && c.flag("is_causal") && !c.has(4) && !c.has(6);
  const Tensor visible =
      visible_keys(c, query.size(2), key.size(2), c.flag("is_causal") && !causal_kernel);
  const Tensor mask = mask_of(c, visible, key.size(2));
  if (!is_plain) {
    const auto [y, scores] = attention_by_steps(c, query, key, value, mask);
    return {like_input(c, y), key, value, scores};
  }
  const AttentionOptions options = {
      .attn_mask = mask.defined() && mask.dtype() != DType::kBool ? mask.to(query.dtype()) : mask,
      .is_causal = causal_kernel,
      .scale = c.find("scale") != nullptr ? std::optional(c.number("scale", 1)) : std::nullopt,
      .enable_gqa = true};
  return {like_input(c, scaled_dot_product_attention(query, key, value.to(query.dtype()), options)),
          key, value};
}

Tensor rotary_embedding(C c) {
  const Tensor x = by_heads(c, 0, "num_heads");
  const auto table = [&](size_t i) {
    return (c.has(3) ? embedding(c[3], c[i]) : c.ranked(i, 3, 3)).unsqueeze(1);
  };
  const Tensor cosine = table(1);
  const Tensor sine = table(2);
  const SymInt given = c.integer("rotary_embedding_dim", 0);
  const SymInt width = given == 0 ? x.size(3) : given;
  const bool interleaved = c.flag("interleaved");
  const int64_t pair_dim = interleaved ? 4 : 3;
  const Tensor pairs =
      x.narrow(3, 0, width).unflatten(3, interleaved ? Shape{width / 2, 2} : Shape{2, width / 2});
  const Tensor a = pairs.select(pair_dim, 0);
  const Tensor b = pairs.select(pair_dim, 1);
  const Tensor turned = stack({cosine * a - sine * b, sine * a + cosine * b}, pair_dim).flatten(3);
  return like_input(c, given == 0 ? turned : cat({turned, x.slice(3, width)}, 3));
}

}  // namespace

std::vector<Op> attention_ops() {
  return {
      {"Attention", 23, attention},
      Op("RotaryEmbedding", 23, rotary_embedding).with_settings(1, 2),
  };
}

}  // namespace lamina::internal::onnx
