// Analysis: runs a graph on sets of variables in place of numbers.
//
// The sets of a tensor's elements are an int32 tensor of its shape, so an op that only moves
// elements is its own rule. Values that depend on constants alone are computed. Where a rule uses
// such a value, its constants are noted, and the pattern holds only while they are unchanged.
#pragma once

#include <array>
#include <map>

#include "lamina/graph/liveness.h"
#include "lamina/sparse/sets.h"
#include "lamina/transforms/levels/subgraph.h"

namespace lamina::internal::sparse {

// What is true of a tensor for all values of the variables. Either `sets` or `value` is defined.
struct Facts {
  bool is_known() const { return value.defined(); }
  const Shape& shape() const { return is_known() ? value.shape() : sets.shape(); }

  Tensor sets;
  // Whether the tensor depends on any variable. If not, all its sets are empty.
  bool moves = false;
  Tensor value;
  // The constants that `value` came from, ascending.
  std::vector<size_t> origins;
};
using FactsList = std::vector<Facts>;

void add_origins(std::vector<size_t>& origins, const Facts& x);

class Analysis {
 public:
  Analysis(const char* op, int variables, int64_t max_nonzeros);

  // ---- The sources of a graph.

  Facts variables(int first, const Shape& shape) const;
  // A source that may have any value, and has no derivative.
  Facts parameter(const Shape& shape) const;
  // Constants are numbered in the order of these calls.
  Facts constant(const Tensor& x);

  // The results of a graph.
  FactsList follow(const Graph& graph, const FactsList& sources);

  // A function as a graph, with what it captured as constants. It lasts as long as the analysis.
  struct Traced {
    SubgraphPtr code;
    FactsList captured;
  };
  const Traced& trace(Tensors inputs, ListFunction f);
  FactsList follow(const Traced& traced, FactsList inputs);

  // ---- For rules.

  // The value of a known tensor, on the CPU. Notes that the pattern depends on its constants.
  Tensor rely_on(const Facts& x);
  // The sets of `x`, with no dependence on any constant's value.
  Tensor sets_of(const Facts& x) const;
  // The sets of a product's factor: kZero wherever a known tensor is zero, relying on its value.
  Tensor factors_of(const Facts& x);

  // Element-wise Sets::join and Sets::multiply on tensors of sets, with broadcasting.
  Tensor joined(const Tensor& a, const Tensor& b);
  Tensor multiplied(const Tensor& a, const Tensor& b);
  // Joins the sets along `dims`, which ascend and are kept with size 1.
  Tensor reduced(const Tensor& x, const Dims& dims);
  Tensor accumulated(const Tensor& x, int64_t dim, bool reverse = false);

  Sets sets;
  // By constant: the tensor as it was given, and whether the pattern rests on its value.
  std::vector<Tensor> constants;
  std::vector<bool> relied_on;
  // Whether the pattern holds for reverse passes too.
  bool holds_in_reverse = true;
  // Whether the graph being followed may never run, in which case its errors are ignored.
  bool speculative = false;
  // The traced rules of a custom function, by its node and the operands that depend on a variable.
  // Null for a rule that could not be traced.
  std::map<std::pair<const Node*, Flags>, std::array<const Traced*, 2>> custom_rules;

 private:
  FactsList follow(const Graph& graph, const Node& node, const FactsList& operands);
  FactsList compute(const Node& node, const FactsList& operands) const;
  const Traced& decomposition(const Graph& graph, const Node& node);
  template <class Combine>
  Tensor combined(const Tensor& a, const Tensor& b, Combine combine);

  const char* op_;
  Tensor zero_;
  Tensor fixed_;
  std::vector<std::unique_ptr<Traced>> traced_;
  std::map<const Node*, const Traced*> decompositions_;
  std::map<const Graph*, Liveness> liveness_;
};

// The value of `x`, detached from eager autograd.
Tensor untracked(const Tensor& x);

// A tensor of sets for the caller to fill, and the elements of one that is contiguous.
Tensor new_sets(const Shape& shape);
absl::Span<Set> elements(const Tensor& sets);

// never_zero replaces kZero by kFixed. emptied replaces every set but kZero by kFixed.
Tensor never_zero(const Tensor& sets);
Tensor emptied(const Tensor& sets);

}  // namespace lamina::internal::sparse
