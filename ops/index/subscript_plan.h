// A subscript, checked and applied to one tensor.
#pragma once

#include <vector>

#include "lamina/ops/index/indices.h"
#include "lamina/ops/subscript.h"

namespace lamina::internal {

// Integers, forward slices and new axes make a view. Backward slices then reverse some dims of that
// view, and index tensors and masks ("picks") select entries along others.
class SubscriptPlan {
 public:
  // It reads no values, and throws, naming `op`, if the subscript does not fit `base`.
  SubscriptPlan(const char* op, const Tensor& base, absl::Span<const Index> indices);

  const Tensor& view() const { return view_; }
  bool is_view() const { return picks_.empty() && reversed_.empty(); }

  // Replaces each mask by its coordinates, whose count it reads on the host.
  void read_masks();

  // The shape of the selected elements. A mask that has not been read counts as one position.
  Shape shape() const;
  Tensor read();

  // A copy of the view in which the selected elements are set to, or increased by, `value`.
  Tensor updated(const Operand& value, bool accumulate);
  void write(const Operand& value);

  // Whether the only pick is a mask, and `value` is the same at each position that it selects. Such
  // a write is element-wise, and needs no count.
  bool is_masked_write(const Operand& value) const;
  // For a masked write: calls the in-place method `apply` with `other` on the selected elements.
  void update_masked(const Tensor& (Tensor::*apply)(const Operand&) const, const Operand& other);

 private:
  struct Pick {
    Tensor index;      // Positions along one dim, or a mask over as many as it has.
    int64_t dim;       // In the view.
    int64_t user_dim;  // In the tensor that was indexed.
    bool scalar;       // A 0-dim position, which is placed as an integer would be.

    bool is_mask() const { return index.dtype() == DType::kBool; }
    int64_t dim_count() const { return is_mask() ? index.dim() : 1; }
  };

  // The view with the picked dims brought together, where the indices' shape will stand.
  struct Arrangement {
    Dims order;
    int64_t place = 0;
    Shape before;
    Shape picked;
    Shape after;
  };

  void apply_slice(const Slice& slice, int64_t dim);
  void add_pick(const Tensor& index, int64_t dim, int64_t user_dim);
  Arrangement arrange() const;
  Shape index_shape() const;
  Tensor in_order(const Tensor& x) const;
  Tensor merged(const Arrangement& arrangement) const;
  Tensor merged_positions(const Arrangement& arrangement) const;
  Tensor unmerged(const Tensor& x, const Arrangement& arrangement) const;
  Scatter scatter_of(const Primitive& primitive, const Operand& value,
                     const Arrangement& arrangement) const;
  Tensor fitted(const Operand& value) const;
  Tensor spread_over_mask(const Tensor& value) const;
  Tensor where_masked(const Tensor& chosen, const Tensor& source) const;

  const char* op_;
  Tensor view_;
  Dims reversed_;
  std::vector<Pick> picks_;
};

}  // namespace lamina::internal
