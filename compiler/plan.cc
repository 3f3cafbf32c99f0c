#include "lamina/compiler/plan.h"

#include <algorithm>

#include "lamina/compiler/simplify.h"

namespace lamina::internal {

Plan::Plan(const Graph& source, const Backend& backend) : source_(source), replay_(source) {
  if (backend == Backend::kEager) return;
  simplified_ = simplify(source);
  if (backend == Backend::kDefault) {
    direct_.emplace(*simplified_);
    return;
  }
  foreign_ = backend.compiler()(*simplified_);
  if (foreign_ == nullptr) fail("compile: the backend returned an empty function");
}

TensorList Plan::run(Tensors sources, SymbolValues& sizes) const {
  if (!simplified_ || !replay_.is_plain(sources)) return replay_.dispatch(sources, sizes);
  return direct_ ? direct_->execute(sources, sizes) : run_foreign(sources, sizes);
}

TensorList Plan::run_foreign(Tensors sources, SymbolValues& sizes) const {
  const std::vector<Tensor> results = foreign_({sources.begin(), sources.end()}, sizes);
  const std::vector<Value> expected = source_.results();
  if (results.size() != expected.size()) {
    fail("compile: the backend gave ", results.size(), " tensors for a graph with ",
         expected.size(), " outputs and writes");
  }
  for (size_t i = 0; i < results.size(); ++i) {
    // An input that is only passed on may have any type.
    const auto input = std::find(source_.inputs().begin(), source_.inputs().end(), expected[i]);
    TensorType type = input != source_.inputs().end()
                          ? sources[input - source_.inputs().begin()].type()
                          : source_.type(expected[i]);
    map_sizes([&](SymInt size) { return sizes(size); }, type);
    if (results[i].type() != type) {
      fail("compile: the backend gave ", results[i].type(), " for result ", i, ", which is ", type);
    }
  }
  return {results.begin(), results.end()};
}

}  // namespace lamina::internal
