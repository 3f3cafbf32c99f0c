// A plan works on pairs. This views its complex sources as pairs, and its results as complex again.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lamina/graph/graph.h"

namespace lamina::internal {

class ComplexBoundary {
 public:
  // Null if no source and no result of the graph is complex.
  static std::unique_ptr<const ComplexBoundary> of(const Graph& graph);

  // The strides of the sources, where they are not packed.
  void to_pairs(std::vector<std::optional<Shape>>& strides) const;
  static TensorList to_pairs(Tensors sources);
  TensorList to_complex(TensorList results, Tensors sources) const;

 private:
  struct Result {
    bool is_complex = false;
    // An input that the graph only passes on may have any type in a call.
    std::optional<size_t> source;
  };

  std::vector<DType> sources_;
  std::vector<Result> results_;
};

}  // namespace lamina::internal
