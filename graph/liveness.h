// Liveness: the last step at which each value of a straight-line program is needed.
#pragma once

#include <algorithm>
#include <vector>

#include "lamina/graph/graph.h"

namespace lamina::internal {

// The steps and the values are numbered from 0. They may be a graph's nodes and values, or a plan's
// kernels and buffers.
class Liveness {
 public:
  static constexpr size_t kForEver = SIZE_MAX;

  explicit Liveness(size_t value_count) : last_step_(value_count) {}
  explicit Liveness(const Graph& graph);

  // Says that a step makes or reads the value. The step of a result is kForEver.
  void use(size_t value, size_t step) { last_step_[value] = std::max(last_step_[value], step); }

  bool dies_at(size_t value, size_t step) const { return last_step_[value] == step; }

 private:
  std::vector<size_t> last_step_;
};

}  // namespace lamina::internal
