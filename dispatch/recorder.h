// How the dispatcher, views and writes reach eager autograd, which autograd/ implements.
//
// Eager autograd lies below every level. Its tensors are dense, and a tensor is tracked if a
// derivative can reach it.
#pragma once

#include "lamina/core/dense.h"
#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

struct Recorder {
  // Runs a call whose operands are dense, one at least being tracked.
  TensorList (*process)(const Call& call);
  // Dense::snapshot, with the history that `x` has now.
  Tensor (*snapshot)(const Dense& x);

  // Gives a new view the history of `value`, a tracked tensor with the same elements.
  void (*share_history)(const Dense& view, const Dense& value);
  // Gives a new view, which no primitive made, its part of the history of `base`.
  void (*derive_history)(const Dense& view, const Dense& base);
  // Makes a new view a constant. Writes through the view still reach the history of its base.
  void (*cut_history)(const Dense& view);
  // Records that `value` is about to be stored in `destination`. One of the two has a history.
  void (*record_write)(const Dense& destination, const Dense& value);
};

// Set before any static initialiser runs.
inline constinit const Recorder* recorder = nullptr;

// Whether `x` is a tensor on which requires_grad_ was called, or a view of one.
inline bool views_leaf(const Dense& x) { return x.lineage() != nullptr && x.lineage()->leaf; }

}  // namespace lamina::internal
