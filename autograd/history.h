// The record behind eager autograd: which call made each tracked tensor, through views and writes.
//
// A tracked tensor is dense. A call with a tracked operand becomes a step once it has passed all
// levels (autograd/recorder.cc). A write becomes a `strided_scatter` step on the lineage, and a
// view that the write has outdated is read back by a `strided` step, as in a cell (core/cell.h).
#pragma once

#include <mutex>
#include <vector>

#include "lamina/core/base/object_mutex.h"
#include "lamina/core/dense.h"
#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// Where `backward` leaves a tensor's gradient.
struct Gradient {
  ObjectMutex mutex;
  Tensor value;
};

// A recorded call, or with no primitive, a leaf.
struct HistoryStep : Pooled {
  struct Input {
    HistorySource source;
    // Untracked. A placeholder if the derivative does not read it, and undefined for a number.
    Tensor value;
    Scalar number;
  };

  // Destroying the step does not recurse, however long the chain behind it.
  static std::shared_ptr<HistoryStep> make(const Primitive* primitive,
                                           AttributesRef attributes = {});

  const Primitive* primitive = nullptr;
  OwnedAttributes attributes;
  absl::InlinedVector<Input, 2> inputs;
  absl::InlinedVector<Tensor, 1> outputs;
  // A topological order: greater than the `order` of every step that this step uses.
  uint64_t order = 0;
  bool holds_values = false;
  // A backward pass has dropped the values.
  bool spent = false;
  // The outputs whose gradients are kept. Weak pointers, since a gradient may have a history.
  std::vector<std::pair<size_t, std::weak_ptr<Gradient>>> sinks;
  HistoryStep* next_to_delete = nullptr;
};

// Records a call with one tensor operand whose derivative reads no values, and returns its output.
HistorySource record_linear_step(const Primitive& primitive, HistorySource operand,
                                 const TensorType& from, const TensorType& to,
                                 AttributesRef attributes = {});

HistorySource source_of(const Dense& x);

// Gives `x` a lineage of its own, starting at `source`.
void start_history(const Dense& x, HistorySource source, bool leaf = false);

// Records `source` as the step output that made a new view of a tracked tensor.
void set_view_source(const Dense& view, HistorySource source);

// These are members of the Recorder (dispatch/recorder.h).
void derive_history(const Dense& view, const Dense& base);
void cut_history(const Dense& view);
void record_write(const Dense& destination, const Dense& value);

}  // namespace lamina::internal
