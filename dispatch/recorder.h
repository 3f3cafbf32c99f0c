// How the dispatcher, views and writes reach eager autograd, which autograd/ implements.
//
// Eager autograd lies below every level. Its tensors are dense, and a tensor is tracked if a
// derivative can reach it.
#pragma once

#include "lamina/core/dense.h"
#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

class Recorder {
 public:
  // Runs a call whose operands are dense, one at least being tracked.
  virtual TensorList process(const Call& call) const = 0;
  // Dense::snapshot, with the history that `x` has now.
  virtual Tensor snapshot(const Dense& x) const = 0;

  // Gives a new view the history of `value`, a tracked tensor with the same elements.
  virtual void share_history(const Dense& view, const Dense& value) const = 0;
  // Gives a new view, which no primitive made, its part of the history of `base`.
  virtual void derive_history(const Dense& view, const Dense& base) const = 0;
  // Makes a new view a constant. Writes through the view still reach the history of its base.
  virtual void cut_history(const Dense& view) const = 0;
  // Records that `value` is about to be stored in `destination`. One of the two has a history.
  virtual void record_write(const Dense& destination, const Dense& value) const = 0;

 protected:
  ~Recorder() = default;
};

// Set before any static initialiser runs.
inline constinit const Recorder* recorder = nullptr;

// Whether `x` is a tensor on which requires_grad_ was called, or a view of one.
inline bool views_leaf(const Dense& x) { return x.lineage() != nullptr && x.lineage()->leaf; }

}  // namespace lamina::internal
