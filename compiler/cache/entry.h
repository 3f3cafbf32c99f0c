// One graph of a compiled function, ready to run.
#pragma once

#include "lamina/compiler/cache/plan.h"
#include "lamina/transforms/script/expand.h"

namespace lamina::internal {

// Immutable once it is in a cache, except for `direct`.
struct Entry {
  explicit Entry(Expansion expansion);

  // Runs the graph, makes its writes and gives its results. A result may be put in its destination,
  // if there are any.
  TensorList run(Tensors sources, SymbolValues& sizes, Tensors destinations) const;

  bool is_same(const Expansion& other) const;
  std::string guards() const;

  const Program program;
  const std::vector<std::optional<Shape>> strides;
  const std::vector<bool> lost;
  // Whether the graph reads a size from data, so that a run may break a guard.
  const bool reads_sizes;
  // Absent where only the graph is wanted.
  std::optional<Plan> plan;
  // The plan's DirectCall, cached by the first call that finds one.
  mutable std::atomic<const DirectCall*> direct = nullptr;
};

}  // namespace lamina::internal
