#include "lamina/ops/index/subscript_plan.h"

#include <algorithm>

#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina::internal {
namespace {

constexpr const char* kMaskRemedy =
    "Indexing by a mask gives a shape that depends on data. Use where(), or index by "
    "nonzero_static(), which takes the size.";

// How many dims of the indexed tensor the entry stands for. The ellipsis takes what is left.
int64_t dims_taken(const Index::Value& entry) {
  if (const auto* index = std::get_if<Tensor>(&entry)) {
    return index->dtype() == DType::kBool ? index->dim() : 1;
  }
  return std::holds_alternative<SymInt>(entry) || std::holds_alternative<Slice>(entry) ? 1 : 0;
}

int64_t dims_left(const char* op, const Tensor& base, absl::Span<const Index> indices) {
  int64_t taken = 0;
  int64_t ellipses = 0;
  for (const Index& index : indices) {
    taken += dims_taken(index.value());
    if (std::holds_alternative<Ellipsis>(index.value())) ++ellipses;
  }
  if (ellipses > 1) fail<IndexError>(op, ": a subscript may have only one ellipsis");
  if (taken > base.dim()) {
    fail<IndexError>(op, ": too many indices: they stand for ", taken, " dims, and ", base.type(),
                     " has ", base.dim());
  }
  return base.dim() - taken;
}

Tensor permuted(const Tensor& x, const Dims& order) {
  if (std::is_sorted(order.begin(), order.end())) return x;
  return dispatch(kPermute, {x}, DimsAttributes{order});
}

}  // namespace

SubscriptPlan::SubscriptPlan(const char* op, const Tensor& base, absl::Span<const Index> indices)
    : op_(op), view_(base) {
  const int64_t left = dims_left(op, base, indices);
  int64_t dim = 0;
  int64_t user_dim = 0;
  for (const Index& index : indices) {
    const Index::Value& entry = index.value();
    if (const auto* position = std::get_if<SymInt>(&entry)) {
      const SymInt size = view_.shape()[dim];
      if (*position < -size || *position >= size) {
        fail<IndexError>(op, ": index ", *position, " is out of range for dim ", user_dim, " of ",
                         base.type());
      }
      view_ = select(view_, dim, *position);
    } else if (const auto* slice = std::get_if<Slice>(&entry)) {
      apply_slice(*slice, dim++);
    } else if (const auto* tensor = std::get_if<Tensor>(&entry)) {
      add_pick(*tensor, dim, user_dim);
      dim += picks_.back().dim_count();
    } else if (std::holds_alternative<NewAxis>(entry)) {
      view_ = unsqueeze(view_, dim++);
    } else {
      dim += left;
      user_dim += left;
    }
    user_dim += dims_taken(entry);
  }
  index_shape();
}

void SubscriptPlan::apply_slice(const Slice& slice, int64_t dim) {
  if (slice.step == 0) fail(op_, ": a slice's step cannot be zero");
  if (slice.step > 0) {
    if (!slice.start && !slice.end && slice.step == 1) return;
    view_ = lamina::slice(view_, dim, slice.start, slice.end, slice.step);
    return;
  }
  const SymInt size = view_.shape()[dim];
  const auto clipped = [&](SymInt bound) {
    return bound < 0 ? sym_max(bound + size, -1) : sym_min(bound, size - 1);
  };
  const SymInt highest = slice.start ? clipped(*slice.start) : size - 1;
  const SymInt span = highest - (slice.end ? clipped(*slice.end) : SymInt(-1));
  const SymInt step = -slice.step;
  view_ = span <= 0
              ? narrow(view_, dim, 0, 0)
              : lamina::slice(view_, dim, highest - (span - 1) / step * step, highest + 1, step);
  reversed_.push_back(dim);
}

void SubscriptPlan::add_pick(const Tensor& index, int64_t dim, int64_t user_dim) {
  check_same_device(op_, view_, index);
  if (index.dtype() != DType::kBool) {
    if (index.dtype() != DType::kInt64 && index.dtype() != DType::kInt32) {
      fail<IndexError>(op_, ": an index must be int64, int32 or bool, not ", index.type());
    }
    picks_.push_back({index, dim, user_dim, index.dim() == 0});
    return;
  }
  // A 0-dim mask keeps or drops a new axis.
  if (index.dim() == 0) view_ = unsqueeze(view_, dim);
  const Tensor mask = at_least_1d(index);
  const Shape covered = subshape(view_.shape(), dim, dim + mask.dim());
  if (mask.shape() != covered) {
    fail<IndexError>(op_, ": the mask ", mask.type(), " does not match the sizes ", covered,
                     " from dim ", user_dim, " on");
  }
  picks_.push_back({mask, dim, user_dim, false});
}

void SubscriptPlan::read_masks() {
  std::vector<Pick> picks;
  for (const Pick& pick : picks_) {
    if (!pick.is_mask()) {
      picks.push_back(pick);
      continue;
    }
    int64_t offset = 0;
    for (const Tensor& positions : coordinates(op_, pick.index, kMaskRemedy)) {
      picks.push_back({positions, pick.dim + offset, pick.user_dim + offset, false});
      ++offset;
    }
  }
  picks_ = std::move(picks);
  index_shape();
}

Shape SubscriptPlan::index_shape() const {
  Shape shape;
  for (const Pick& pick : picks_) {
    const Shape own = pick.is_mask() ? Shape{1} : pick.index.shape();
    if (const Shape others = shape; !broadcast_into(shape, own)) {
      fail<IndexError>(op_, ": indices of the shapes ", others, " and ", own, " do not broadcast");
    }
  }
  return shape;
}

SubscriptPlan::Arrangement SubscriptPlan::arrange() const {
  Arrangement result;
  Dims picked;
  Dims places;  // For each index that is not 0-dim, the number of unindexed dims before it.
  for (const Pick& pick : picks_) {
    if (!pick.scalar) places.push_back(pick.dim - static_cast<int64_t>(picked.size()));
    for (int64_t i = 0; i < pick.dim_count(); ++i) {
      picked.push_back(pick.dim + i);
      result.picked.push_back(view_.shape()[pick.dim + i]);
    }
  }
  if (places.empty()) {
    result.place = picked.empty() ? 0 : picked.front();
  } else if (places.front() == places.back()) {
    result.place = places.front();
  }
  for (int64_t d = 0; d < view_.dim(); ++d) {
    if (std::binary_search(picked.begin(), picked.end(), d)) continue;
    (rank(result.before) < result.place ? result.before : result.after).push_back(view_.shape()[d]);
    result.order.push_back(d);
  }
  result.order.insert(result.order.begin() + result.place, picked.begin(), picked.end());
  return result;
}

Shape SubscriptPlan::shape() const {
  const Arrangement arrangement = arrange();
  return joined(joined(arrangement.before, index_shape()), arrangement.after);
}

Tensor SubscriptPlan::in_order(const Tensor& x) const {
  return reversed_.empty() ? x : flip(x, reversed_);
}

// The view with all its indexed dims merged into one.
Tensor SubscriptPlan::merged(const Arrangement& arrangement) const {
  return reshaped(
      permuted(in_order(view_), arrangement.order),
      joined(joined(arrangement.before, product(arrangement.picked)), arrangement.after));
}

// The inverse of `merged`.
Tensor SubscriptPlan::unmerged(const Tensor& x, const Arrangement& arrangement) const {
  Dims inverse(arrangement.order.size(), 0);
  for (int64_t d = 0; d < view_.dim(); ++d) inverse[arrangement.order[d]] = d;
  const Shape arranged = joined(joined(arrangement.before, arrangement.picked), arrangement.after);
  return in_order(permuted(reshaped(x, arranged), inverse));
}

// The positions along the merged dim, as an index that broadcasts in the others.
Tensor SubscriptPlan::merged_positions(const Arrangement& arrangement) const {
  Tensor flat;
  for (const Pick& pick : picks_) {
    const SymInt size = view_.shape()[pick.dim];
    const Tensor positions = checked_index(op_, pick.index, pick.user_dim, size, Negative::kWrap);
    flat = flat.defined() ? flat * size + positions : positions;
  }
  return along(flat, arrangement.place, arrangement.place + 1 + rank(arrangement.after));
}

Scatter SubscriptPlan::scatter_of(const Primitive& primitive, const Operand& value,
                                  const Arrangement& arrangement) const {
  const Tensor values = expanded(fitted(value), shape());
  const Tensor positions = merged_positions(arrangement);
  return {
      primitive, arrangement.place, positions,
      reshaped(values, joined(joined(arrangement.before, positions.numel()), arrangement.after))};
}

Tensor SubscriptPlan::read() {
  if (picks_.empty()) return in_order(view_);
  read_masks();
  const Arrangement arrangement = arrange();
  return reshaped(
      gather_along(merged(arrangement), arrangement.place, merged_positions(arrangement)), shape());
}

// `value` as a tensor like the view. As in NumPy, it may have extra leading dims of size 1.
Tensor SubscriptPlan::fitted(const Operand& value) const {
  if (!value.is_tensor()) return element_for(op_, value, view_);
  const Shape target = shape();
  Shape own = value.tensor().shape();
  while (own.size() > target.size() && own.front() == 1) own = without_dim(std::move(own), 0);
  if (!broadcasts_to(own, target)) {
    fail(op_, ": cannot broadcast the value ", value.tensor().type(), " to the shape ", target,
         " of the selected elements");
  }
  return reshaped(value.tensor(), own).to(view_.options());
}

bool SubscriptPlan::is_masked_write(const Operand& value) const {
  if (picks_.size() != 1 || !picks_[0].is_mask()) return false;
  if (!value.is_tensor()) return true;
  const int64_t from_end = view_.dim() - picks_[0].dim - picks_[0].dim_count() + 1;
  return value.tensor().dim() < from_end || value.tensor().size(-from_end) == 1;
}

// A value for the selected elements, in a shape that broadcasts to the view.
Tensor SubscriptPlan::spread_over_mask(const Tensor& value) const {
  const Pick& mask = picks_[0];
  const int64_t position = value.dim() - (view_.dim() - mask.dim - mask.dim_count()) - 1;
  if (position < 0) return value;
  Shape shape = value.shape();
  shape.insert(shape.begin() + position, mask.dim_count() - 1, 1);
  return reshaped(value, shape);
}

Tensor SubscriptPlan::where_masked(const Tensor& chosen, const Tensor& source) const {
  const Pick& mask = picks_[0];
  const Shape ones(view_.dim() - mask.dim - mask.dim_count(), 1);
  return dispatch(kWhere, {reshaped(mask.index, joined(mask.index.shape(), ones)), chosen, source});
}

Tensor SubscriptPlan::updated(const Operand& value, bool accumulate) {
  if (is_masked_write(value)) {
    const Tensor source = in_order(view_);
    const Tensor spread = spread_over_mask(fitted(value));
    return in_order(where_masked(accumulate ? source + spread : spread, source));
  }
  read_masks();
  if (picks_.empty()) {
    const Tensor values = in_order(expanded(fitted(value), shape()));
    return accumulate ? view_ + values : clone(values);
  }
  const Arrangement arrangement = arrange();
  const Scatter scatter = scatter_of(accumulate ? kScatterAdd : kScatter, value, arrangement);
  return unmerged(scatter.into(merged(arrangement)), arrangement);
}

void SubscriptPlan::write(const Operand& value) {
  if (is_view()) {
    view_.copy_(fitted(value));
    return;
  }
  if (picks_.empty() || is_masked_write(value)) {
    return internal::write(op_, view_, updated(value, /*accumulate=*/false));
  }
  read_masks();
  const Arrangement arrangement = arrange();
  const Scatter scatter = scatter_of(kScatter, value, arrangement);
  const Tensor base = merged(arrangement);
  if (!scatter.try_in_place(base, view_)) {
    internal::write(op_, view_, unmerged(scatter.into(base), arrangement));
  }
}

void SubscriptPlan::update_masked(const Tensor& (Tensor::*apply)(const Operand&) const,
                                  const Operand& other) {
  const Tensor source = in_order(view_);
  const Tensor changed = clone(source);
  if (other.is_tensor()) {
    const Tensor& given = other.tensor();
    (changed.*apply)(spread_over_mask(reshaped(given, fitted(given).shape())));
  } else {
    (changed.*apply)(other);
  }
  internal::write(op_, view_, in_order(where_masked(changed, source)));
}

}  // namespace lamina::internal
