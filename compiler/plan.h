// Plan: a graph made ready to run on plain tensors, with no dispatch and no shape rules.
#pragma once

#include <vector>

#include "lamina/dispatch/dispatch.h"
#include "lamina/graph/graph.h"

namespace lamina::internal {

// It is immutable, so many threads may run it at once.
class Plan {
 public:
  explicit Plan(const Graph& source);

  const Graph& graph() const { return graph_; }

  // Whether no live level has to see the ops that would run on these sources.
  bool can_run(Tensors sources) const;

  // Gives what `interpret` gives for the source graph.
  TensorList run(Tensors sources) const;

 private:
  struct Step {
    TypeList types;
    // The values that can be freed after it.
    absl::InlinedVector<Value, 2> dying;
  };

  Graph graph_;
  std::vector<Step> steps_;
  bool draws_ = false;
};

}  // namespace lamina::internal
