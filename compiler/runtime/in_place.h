// Writes to part of a source, made in its own memory.
//
// A graph says such a write as a scatter that gives a new value, and a final copy of all that value
// into the source. Where nothing needs the old value afterwards, a run scatters into the source
// itself, at a cost that follows the part. It keeps what it overwrites, in case a later step fails.
#pragma once

#include <vector>

#include "lamina/compiler/fusion/schedule.h"

namespace lamina::internal {

// By step: the source that it can scatter into, or kNone. Empty if none can.
std::vector<int> scatter_targets(const Graph& graph, const fusion::Schedule& schedule);

// Those of one run.
class WritesInPlace {
 public:
  // It leaves out the sources that others overlap. It comes before any address is taken from them.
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
