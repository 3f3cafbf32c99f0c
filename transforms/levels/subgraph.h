// The code of an opaque op as a graph, traced once from a function that may capture anything.
#pragma once

#include "lamina/dispatch/primitive.h"
#include "lamina/graph/interpret.h"
#include "lamina/transforms/levels/lists.h"

namespace lamina::internal {

class Subgraph {
 public:
  explicit Subgraph(Graph graph) : graph_(std::move(graph)), interpreter_(graph_) {}
  Subgraph(const Subgraph&) = delete;
  Subgraph& operator=(const Subgraph&) = delete;

  const Graph& graph() const { return graph_; }
  size_t source_count() const { return graph_.source_count(); }

  // Takes its inputs and then its captures. Gives its outputs and then the values that it writes.
  TensorList operator()(Tensors sources) const;
  // The same, for handles whose tensors it may update in place.
  TensorList consume(TensorList sources) const;
  TypeList result_types() const;
  // Throws unless its sources have these types.
  void check_sources(absl::Span<const TensorType> types) const;

  // The results that depend on the marked sources: in any way, or for `reached`, differentiably.
  Flags dependent(absl::Span<const bool> sources) const { return spread(sources, false); }
  Flags reached(absl::Span<const bool> sources) const { return spread(sources, true); }

  std::shared_ptr<const Subgraph> with_sizes(SizeMap map) const;

 private:
  Flags spread(absl::Span<const bool> sources, bool derivative) const;

  Graph graph_;
  Interpreter interpreter_;
};

using SubgraphPtr = std::shared_ptr<const Subgraph>;

// A function's graph, and the tensors to run it with.
struct Closure {
  // Traces `f` on tensors of the types of `inputs`. Its random ops draw their keys at once, and
  // those are captured. `op` names it in errors.
  Closure(const char* op, Tensors inputs, ListFunction f);

  // Throws if the function wrote to an input or a captured tensor.
  void check_pure(const char* op) const;
  // Writes the trailing `results` into the captures that the function wrote, and returns the rest.
  TensorList write_back(const char* op, TensorList results) const;

  // For a loop: `captured`, with each key replaced by a hash of it.
  TensorList with_hashed_keys() const;
  // `hashed`, with each key replaced by one that is unique to `step`, a 0-dim int64 tensor.
  TensorList with_keys_at(TensorList hashed, const Tensor& step) const;

  SubgraphPtr code;
  TensorList captured;
  // The positions of the random keys in `captured`.
  std::vector<size_t> keys;
  // The sources that the function wrote, counting through the inputs and then the captures.
  std::vector<size_t> written;
};

// Throws because the function of `op` wrote to a tensor that it did not make.
[[noreturn]] void fail_impure(const char* op, const TensorType& target);

// Throws unless the two lists have equal types. `what` names them in the error.
void check_same_types(const char* op, const char* what, absl::Span<const TensorType> first,
                      absl::Span<const TensorType> second);

// Throws unless the first operand of a branch or a loop is a condition.
void check_condition(Tensors operands);

TypeList types_of(Tensors tensors);

}  // namespace lamina::internal
