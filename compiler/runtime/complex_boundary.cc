#include "lamina/compiler/runtime/complex_boundary.h"

#include <algorithm>

#include "lamina/core/types/pairs.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal {

std::unique_ptr<const ComplexBoundary> ComplexBoundary::of(const Graph& graph) {
  auto boundary = std::make_unique<ComplexBoundary>();
  for (size_t i = 0; i < graph.source_count(); ++i)
    boundary->sources_.push_back(graph.type(graph.source(i)).dtype);
  for (const Value value : graph.results()) {
    Result& result = boundary->results_.emplace_back();
    result.is_complex = is_complex(graph.type(value).dtype);
    // A traced graph numbers its inputs first.
    if (value.id < graph.inputs().size()) result.source = value.id;
  }
  if (std::ranges::none_of(boundary->sources_, is_complex) &&
      std::ranges::none_of(boundary->results_, &Result::is_complex)) {
    return nullptr;
  }
  return boundary;
}

void ComplexBoundary::to_pairs(std::vector<std::optional<Shape>>& strides) const {
  for (size_t i = 0; i < strides.size(); ++i) {
    std::optional<Shape>& own = strides[i];
    if (own) own = pair_layout(sources_[i], {*own, 0}).strides;
  }
}

TensorList ComplexBoundary::to_pairs(Tensors sources) {
  TensorList reals;
  for (const Tensor& x : sources) reals.push_back(x.is_complex() ? as_dense(x)->pairs() : x);
  return reals;
}

TensorList ComplexBoundary::to_complex(TensorList results, Tensors sources) const {
  for (size_t i = 0; i < results.size(); ++i) {
    if (const std::optional<size_t> source = results_[i].source) {
      results[i] = sources[*source];
    } else if (results_[i].is_complex) {
      results[i] = execute({kViewAsComplex, {results[i]}, {}}, complex_type(results[i].type()));
    }
  }
  return results;
}

}  // namespace lamina::internal
