// Attention as a textbook writes it, and helpers to compare with it.
#pragma once

#include <cmath>

#include "lamina/ops/nn/attention.h"
#include "lamina/ops/support/rules.h"
#include "lamina/test/support/support.h"

namespace lamina::test {

// In float64, for finite inputs. Its dropout draws the bits that attention's does.
inline Tensor textbook(const Tensor& query, const Tensor& key, const Tensor& value,
                       const AttentionOptions& options) {
  const auto wide = [](const Tensor& x) { return x.to(DType::kFloat64); };
  const auto width = static_cast<double>(query.size(-1));
  Tensor scores =
      matmul(wide(query), wide(key).mT()) * options.scale.value_or(1 / std::sqrt(width));
  Tensor sees = ones({query.size(-2), key.size(-2)}, DType::kBool);
  if (options.is_causal) sees = tril(sees);
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    if (mask.is_floating_point()) scores = scores + wide(mask);
    sees = sees & (mask.is_floating_point() ? mask != -HUGE_VAL : mask);
  }
  const Tensor weights = where(sees, softmax(where(sees, scores, -1e300), -1), 0);
  return matmul(dropout(weights, options.dropout_p), wide(value)).to(query.dtype());
}

// The primitive, even at sizes for which the op takes ordinary ops.
inline Tensor tiled(const Tensor& query, const Tensor& key, const Tensor& value,
                    const AttentionOptions& options) {
  const auto width = static_cast<double>(query.size(-1));
  const Tensor& mask = options.attn_mask;
  internal::AttentionInputs in = {
      .query = query * options.scale.value_or(1 / std::sqrt(width)),
      .key = key,
      .value = value,
      .mask = mask.defined() && mask.is_floating_point() ? mask.to(query.dtype()) : mask,
      .attributes = {options.is_causal, mask.defined(), options.dropout_p}};
  if (options.dropout_p > 0) {
    in.seeds =
        internal::dispatch(internal::kNextKey, {},
                           internal::KeyAttributes{default_generator().impl(), query.device()});
  }
  return internal::tiled_attention(in);
}

using Attend = Tensor (*)(const Tensor&, const Tensor&, const Tensor&, const AttentionOptions&);

// The output for x = {query, key, value}, and their cotangents for `cotangent`, or an irregular
// one.
inline Tensors with_cotangents(Attend attend, const Tensors& x, const AttentionOptions& options,
                               const Tensor& cotangent = {}) {
  manual_seed(11);
  const auto [y, pullback] =
      vjp([&](const Tensors& in) { return attend(in[0], in[1], in[2], options); }, x);
  Tensors results = pullback(cotangent.defined() ? cotangent : wave(y.shape(), 9, y.dtype()));
  results.push_back(y);
  return results;
}

inline testing::AssertionResult all_close(const Tensors& actual, const Tensors& expected,
                                          std::optional<double> tolerance = {}) {
  for (size_t i = 0; i < expected.size(); ++i) {
    testing::AssertionResult same = close(actual.at(i), expected[i], tolerance);
    if (!same) return same << "\nas result " << i;
  }
  return testing::AssertionSuccess();
}

// {query, key, value}, each with the leading dims `batch`.
inline Tensors inputs(const Shape& batch, int64_t queries, int64_t keys, int64_t width = 8,
                      int64_t value_width = 5, DType dtype = DType::kFloat64) {
  return {wave(internal::joined(batch, {queries, width}), 1, dtype) * 2,
          wave(internal::joined(batch, {keys, width}), 2, dtype),
          wave(internal::joined(batch, {keys, value_width}), 3, dtype)};
}

}  // namespace lamina::test
