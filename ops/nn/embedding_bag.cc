// Rows are scattered into their bags. One more bag, which is then dropped, takes those left out.
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/nn/layers.h"
#include "lamina/ops/sorting.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

constexpr const char* kOp = "embedding_bag";

struct Bags {
  SymInt count;
  // For each of the flattened indices.
  Tensor owners;
};

Bags bags_of(const Tensor& indices, const Tensor& offsets, bool has_end) {
  if (indices.dim() != (offsets.defined() ? 1 : 2) || (offsets.defined() && offsets.dim() != 1)) {
    fail(kOp,
         ": takes a matrix of indices and no offsets, or a vector of each, but the indices are ",
         indices.type());
  }
  if (!offsets.defined()) {
    const Tensor rows = along(arange(indices.size(0), indices.device()), 0, 2);
    return {indices.size(0), reshaped(expanded(rows, indices.shape()), {indices.numel()})};
  }
  check_same_device(kOp, indices, offsets);
  if (offsets.dtype() != DType::kInt64 && offsets.dtype() != DType::kInt32)
    fail(kOp, ": offsets must be int64 or int32, not ", offsets.type());
  if (offsets.numel() == 0) {
    if (has_end) fail(kOp, ": include_last_offset needs at least one offset");
    return {0, zeros(indices.shape(), {DType::kInt64, indices.device()})};
  }
  const Tensor starts = offsets.to(DType::kInt64);
  const Tensor ends = constant_pad_nd(starts, {-1, 1}, indices.numel());
  const Tensor zero =
      require("embedding_bag: the offsets must start at 0, never fall, and not pass the last index",
              (starts[0] == 0) & (starts <= ends));
  const Tensor places = arange(indices.numel(), indices.device());
  return {offsets.numel() - (has_end ? 1 : 0),
          searchsorted(starts, places, {.right = true}) + (zero - 1)};
}

}  // namespace

Tensor embedding_bag(const Tensor& indices, const Tensor& weight, const Tensor& offsets,
                     const EmbeddingBagOptions& options) {
  const std::string_view mode = options.mode;
  if (mode != "sum" && mode != "mean" && mode != "max")
    fail(kOp, R"(: mode must be "sum", "mean" or "max", and is ")", mode, "\"");
  check_rank(kOp, weight, 2);
  check_floating(kOp, weight);
  check_same_device(kOp, weight, indices);
  const Tensor& factors = options.per_sample_weights;
  if (factors.defined()) {
    if (mode != "sum") fail(kOp, R"(: per_sample_weights needs the mode "sum")");
    check_same_dtype(kOp, weight, factors);
    check_same_device(kOp, weight, factors);
    if (factors.shape() != indices.shape()) {
      fail(kOp, ": per_sample_weights ", factors.type(), " must have the shape of the indices ",
           indices.type());
    }
  }
  const Bags bags = bags_of(indices, offsets, options.include_last_offset);
  const SymInt count = bags.count;
  Tensor owners = bags.owners;
  const Tensor entries =
      along(checked_index(kOp, indices, 0, weight.size(0), Negative::kRefuse), 0, 1);
  Tensor rows = widened(embedding(
      entries, weight,
      {options.padding_idx, options.max_norm, options.norm_type, options.scale_grad_by_freq}));
  if (factors.defined()) rows = rows * along(widened(factors), 0, 2);
  if (options.padding_idx)
    owners = where(entries == mod(*options.padding_idx, weight.size(0)), count, owners);

  const Tensor places = along(owners, 0, 2);
  const auto sums_of = [&](const Tensor& x) {
    return Scatter{kScatterAdd, 0, places, x}.into(zeros({count + 1, x.size(1)}, x.options()));
  };
  Tensor pooled = mode != "max" ? sums_of(rows)
                                : scatter_reduce(zeros({count + 1, rows.size(1)}, rows.options()),
                                                 0, expanded(places, rows.shape()), rows, "amax",
                                                 /*include_self=*/false);
  if (mode == "mean") pooled = pooled / maximum(sums_of(ones_like(places)), 1);
  return clone(sliced(pooled, 0, 0, count)).to(weight.dtype());
}

}  // namespace lamina
