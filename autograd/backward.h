// The backward half of eager autograd: the steps' derivatives go on a tape, which is transposed as
// under `grad`.
#pragma once

#include <algorithm>
#include <vector>

#include "lamina/autograd/history.h"
#include "lamina/transforms/levels/tangent.h"

namespace lamina::internal {

class BackwardPass {
 public:
  // Finds the steps behind `roots`. `op` is what the user called.
  BackwardPass(const char* op, std::vector<HistorySource> roots);

  // Whether a root was computed from `source`.
  bool reaches(const HistorySource& source) const {
    return source && std::ranges::binary_search(orders_, source.step->order);
  }

  // The outputs of those steps whose gradients are kept, each with its accumulator.
  std::vector<std::pair<HistorySource, std::shared_ptr<Gradient>>> sinks() const;

  // The cotangent of each of `targets`, given those of the roots. Only the steps between run.
  std::vector<Tensor> run(Tensors cotangents, const std::vector<HistorySource>& targets,
                          bool retain_graph, bool create_graph);

 private:
  struct Visit {
    std::shared_ptr<HistoryStep> step;
    bool is_target = false;
    // Whether the step depends on a target, and whether a root's derivative also passes through it.
    bool runs = false;
    bool is_needed = false;
    // One per output of the step.
    TangentList tangents;
  };

  Visit& visit_of(const HistorySource& source) {
    return visits_[std::ranges::lower_bound(orders_, source.step->order) - orders_.begin()];
  }
  bool wants(const HistorySource& source);
  // Null for zero.
  const Tangent* tangent_of(const HistorySource& source);
  void apply_rule(Visit& visit, bool create_graph);
  void plan(const std::vector<HistorySource>& targets);

  const char* op_;
  std::vector<HistorySource> roots_;
  // In topological order, each with the `order` of its step.
  std::vector<Visit> visits_;
  std::vector<uint64_t> orders_;
};

}  // namespace lamina::internal
