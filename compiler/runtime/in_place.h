// Writes to part of a source, made in its own memory.
//
// A graph expresses such a write as a scatter that gives a new value, and a final copy of that
// whole value into the source. Where nothing needs the old value afterwards, a run scatters into
// the source itself, at a cost proportional to the part. The overwritten elements are saved, in
// case a later step fails.
#pragma once

#include <vector>

#include "lamina/compiler/fusion/schedule.h"

namespace lamina::internal {

// Per step: the source that the step can scatter into, or kNone. Empty if no step can.
std::vector<int> scatter_targets(const Graph& graph, const fusion::Schedule& schedule);

// The in-place writes of one run.
class WritesInPlace {
 public:
  // Skips the sources that others overlap. Construct it before taking any source's address.
  WritesInPlace(absl::Span<const int> targets, Tensors sources);

  // Null unless the step is to be run by `scatter`.
  const Tensor* target_of(size_t step) const;

  // Writes into the call's first operand.
  void scatter(const Call& call);

  // Gives the sources their old values back.
  void undo();

 private:
  // The elements of `target`, or those that `index` names in it along `dim`.
  struct Saved {
    Tensor target;
    Tensor values;
    Tensor index;
    int64_t dim = 0;
  };

  absl::Span<const int> targets_;
  Tensors sources_;
  std::vector<int> barred_;
  std::vector<Saved> saved_;
};

}  // namespace lamina::internal
