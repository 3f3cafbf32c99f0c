// Running a graph, node by node.
#pragma once

#include <vector>

#include "lamina/graph/graph.h"

namespace lamina::internal {

// The nodes that have drawn random keys in a run, and their outputs.
using Draws = std::vector<std::pair<Node, Tensor>>;

// A size that was read from data broke a guard. The run has changed nothing but generators.
class SizeCheckError : public Error {
 public:
  using Error::Error;
  Draws draws;
};

// An Interpreter is immutable, so many threads may run it at once.
class Interpreter {
 public:
  // The graph must outlive the interpreter. The body of a loop or a branch may use the symbols of
  // the enclosing graph, whose values are then passed to each run.
  explicit Interpreter(const Graph& graph, bool has_outer_symbols = false);

  // Whether no live level has to see the ops that would run on these sources.
  bool is_plain(Tensors sources) const;

  // `sources` are the inputs and then the captures. Returns the outputs and then the values of the
  // writes, which it does not carry out. They may be views of the sources and of one another.
  TensorList dispatch(Tensors sources, SymbolValues& sizes) const {
    return run({sources.begin(), sources.end()}, sizes, false);
  }
  // Like `dispatch`, for plain sources: calls kernels directly, and shape rules only if symbolic.
  TensorList execute(Tensors sources, SymbolValues& sizes) const {
    return run({sources.begin(), sources.end()}, sizes, true);
  }
  // Like `execute`. A source that has no other owner may be updated in place.
  TensorList consume(TensorList sources, SymbolValues& sizes) const {
    return run(std::move(sources), sizes, true);
  }

 private:
  struct Step {
    // The values that can be freed after it.
    absl::InlinedVector<Value, 2> dying;
    bool symbolic = false;
    // It updates a value that nothing else needs.
    bool donates = false;
  };

  TensorList run(TensorList sources, SymbolValues& sizes, bool plain) const;

  const Graph& graph_;
  std::vector<Step> steps_;
  bool draws_ = false;
};

// Runs a node of kItem on its operand. Throws SizeCheckError, with the draws so far.
void read_item(const Node& node, const Tensor& x, SymbolValues& sizes, const Draws& draws);

// Runs a node through the dispatcher, or with `plain`, on its kernel.
TensorList run_node(const Node& node, Tensors values, SizeMap sizes, bool plain);

// The type of a result in one call. An input that the graph only passes on may have any type.
TensorType type_in_call(const Graph& graph, Value result, Tensors sources, SymbolValues& sizes);

}  // namespace lamina::internal
