// Ops that read or write at positions that a tensor gives, or that find positions.
#include "lamina/ops/indexing.h"

#include "lamina/io/onnx/op.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/sorting.h"
#include "lamina/ops/statistics.h"
#include "lamina/ops/subscript.h"

namespace lamina::internal::onnx {
namespace {

using C = const Call&;

// A negative index counts from the end. One that is out of range stays so.
Tensor from_start(const Tensor& index, SymInt size) {
  const Tensor at = index.to(DType::kInt64);
  return where(at < 0, at + size, at);
}

Tensor gather_op(C c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(x, 0);
  if (const Scalar* at = c.value(1).number()) return x.select(axis, at->to<SymInt>());
  const Tensor index = from_start(c[1], x.size(axis));
  const Shape before = joined(subshape(x.shape(), 0, axis), index.shape());
  return x.index_select(axis, index.flatten())
      .reshape(joined(before, subshape(x.shape(), axis + 1, x.dim())));
}

Tensor gather_elements(C c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(x, 0);
  return gather(x, axis, from_start(c[1], x.size(axis)));
}

// The entries of `x` that the last dim of `tuples` names, after the `batch` dims that both have.
Tensor gather_tuples(const Tensor& x, const Tensor& tuples, int64_t batch) {
  if (batch < 0 || batch >= tuples.dim() || batch + tuples.size(-1) > x.dim()) {
    fail("the indices ", tuples.type(), " with ", batch, " batch dims do not fit ", x.type());
  }
  std::vector<Index> indices;
  for (int64_t dim = 0; dim < batch; ++dim)
    indices.emplace_back(along_dim(arange(x.size(dim)), dim, tuples.dim() - 1));
  for (const Tensor& component : tuples.unbind(-1)) indices.emplace_back(component);
  if (indices.empty()) return x.expand(joined(subshape(tuples.shape(), 0, -1), x.shape()));
  return x.index(indices);
}

Tensor scattered(C c, const Tensor& x, int64_t dim, const Tensor& index, const Tensor& updates) {
  const std::string_view reduction =
      c.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (reduction == "none") return scatter(x, dim, index, updates);
  if (reduction == "add") return scatter_add(x, dim, index, updates);
  if (reduction == "mean") {
    // The sum may not fit the dtype, though the mean does.
    const DType exact = x.is_floating_point() ? DType::kFloat64 : DType::kInt64;
    return scatter_reduce(x.to(exact), dim, index, updates.to(exact), "mean").to(x.dtype());
  }
  return scatter_reduce(x, dim, index, updates,
                        reduction == "mul" ? "prod" : (reduction == "max" ? "amax" : "amin"));
}

Tensor scatter_elements(C c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(x, 0);
  return scattered(c, x, axis, from_start(c[1], x.size(axis)), c[2]);
}

Tensor scatter_tuples(C c) {
  const Tensor x = c[0];
  const Tensor tuples = c.ranked(1, 1);
  const int64_t indexed = std::min<int64_t>(tuples.size(-1), x.dim());
  const Shape outer = subshape(x.shape(), 0, indexed);
  const SymInt width = product(subshape(x.shape(), indexed, x.dim()));
  const Tensor rows = gather_tuples(arange(product(outer)).reshape(outer), tuples, 0).flatten();
  const Tensor updates = c[2].reshape({rows.size(0), width});
  return scattered(c, x.reshape({product(outer), width}), 0, rows.unsqueeze(1).expand_as(updates),
                   updates)
      .reshape(x.shape());
}

Tensor tensor_scatter(C c) {
  const Tensor cache = c[0];
  const Tensor update = c.ranked(1, cache.dim(), cache.dim());
  const int64_t axis = c.axis(cache, -2);
  Tensor at = along_dim(arange(update.size(axis)), axis, cache.dim());
  if (c.has(2)) at = at + along_dim(c[2], 0, cache.dim());
  if (c.choice("mode", {"linear", "circular"}) == "circular") at = at % cache.size(axis);
  return scatter(cache, axis, at.expand_as(update), update);
}

Tensor reverse_sequence(C c) {
  const Tensor x = c.ranked(0, 2);
  const int64_t time = dim_of(c.integer("time_axis", 0), x.dim());
  const Tensor steps = along_dim(arange(x.size(time)), time, x.dim());
  const Tensor lengths = along_dim(c[1], c.integer("batch_axis", 1), x.dim());
  return gather(x, time, where(steps < lengths, lengths - 1 - steps, steps).expand_as(x));
}

Tensor one_hot_op(C c) {
  const SymInt depth = c.value(1).read_size();
  const Tensor classes = from_start(c[0], depth);
  const int64_t axis = dim_of(c.integer("axis", -1), classes.dim() + 1);
  const Tensor values = c[2].reshape({2});
  return where(classes.unsqueeze(axis) == along_dim(arange(depth), axis, classes.dim() + 1),
               values[1], values[0]);
}

Tensor compress(C c) {
  const Tensor x = c.find("axis") != nullptr ? c[0] : c[0].flatten();
  return x.index_select(c.axis(x, 0), nonzero(c.ranked(1, 1, 1)).flatten());
}

Values top_k(C c) {
  const Tensor x = c[0];
  const auto [values, positions] =
      topk(x, c.value(1).read_size(), c.axis(x, -1), c.flag("largest", true));
  return {values, positions};
}

Values unique_op(C c) {
  const Tensor x = c.find("axis") != nullptr ? c[0] : c[0].flatten();
  const int64_t axis = c.axis(x, 0);
  const SymInt count = x.size(axis);
  // Each column refines the ranks that the columns before it gave to the entries.
  UniqueResult ranks = unique(zeros({count}, DType::kInt64));
  for (const Tensor& column : x.movedim(axis, 0).unsqueeze(-1).flatten(1).unbind(1))
    ranks = unique(ranks.inverse * count + unique(column).inverse);
  Tensor first =
      scatter_reduce(full_like(ranks.counts, count), 0, ranks.inverse, arange(count), "amin");
  if (!c.flag("sorted", true)) {
    const Tensor order = argsort(first);
    first = first.index_select(0, order);
    ranks = {
        {}, argsort(order).index_select(0, ranks.inverse), ranks.counts.index_select(0, order)};
  }
  return {x.index_select(axis, first), first, ranks.inverse, ranks.counts};
}

}  // namespace

std::vector<Op> indexing_ops() {
  return {
      Op("Gather", 1, gather_op).moving(),
      {"GatherElements", 11, gather_elements},
      {"GatherND", 11, [](C c) { return gather_tuples(c[0], c[1], c.integer("batch_dims", 0)); }},
      {"Scatter", 9, scatter_elements},
      {"ScatterElements", 11, scatter_elements},
      {"ScatterND", 11, scatter_tuples},
      {"TensorScatter", 24, tensor_scatter},
      {"ReverseSequence", 10, reverse_sequence},
      Op("OneHot", 11, one_hot_op).with_settings(1, 2),
      {"Compress", 9, compress},
      {"NonZero", 9, [](C c) { return nonzero(c[0]).t(); }},
      {"TopK", 10, top_k},
      {"Unique", 11, unique_op},
  };
}

}  // namespace lamina::internal::onnx
