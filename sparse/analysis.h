// Analysis: runs a graph on sets of variables in place of numbers.
//
// The sets of a tensor's elements are an int32 tensor of its shape, so an op that only moves
// elements is its own rule. What depends on constants alone is computed, and where a rule makes use
// of such a value, the constants that it came from are noted: the pattern holds while they do.
#pragma once

#include <array>
#include <map>

#include "lamina/graph/liveness.h"
#include "lamina/sparse/sets.h"
#include "lamina/transforms/levels/subgraph.h"

namespace lamina::internal::sparse {

// What holds of a tensor at every point. Either `sets` or `value` is defined.
struct Facts {
  bool is_known() const { return value.defined(); }
  const Shape& shape() const { return is_known() ? value.shape() : sets.shape(); }

  Tensor sets;
  // If not, all its sets are empty.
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
  // It may have any value, and has no derivative.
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

  // The value of a known tensor, on the CPU.
  Tensor rely_on(const Facts& x);
  // These rely on nothing.
  Tensor sets_of(const Facts& x) const;
  // With kZero wherever a known tensor is zero, for a product.
  Tensor factors_of(const Facts& x);

  // Of tensors of sets. The first two broadcast.
  Tensor joined(const Tensor& a, const Tensor& b);
  Tensor multiplied(const Tensor& a, const Tensor& b);
  // It keeps the dims, which ascend.
  Tensor reduced(const Tensor& x, const Dims& dims);
  Tensor accumulated(const Tensor& x, int64_t dim, bool reverse = false);

  Sets sets;
  // By constant: the tensor as it was given, and whether the pattern rests on its value.
  std::vector<Tensor> constants;
  std::vector<bool> relied_on;
  // Whether the pattern holds for reverse passes too.
  bool holds_in_reverse = true;
  // Whether the graph being followed may never run, so that its errors are none of the function's.
  bool speculative = false;
  // The rules of a custom function, by its node and the operands that move. Null if not traced.
  std::map<std::pair<const Node*, Flags>, std::array<const Traced*, 2>> custom_rules;

 private:
  FactsList follow(const Graph& graph, const Node& node, const FactsList& operands);
  FactsList compute(const Node& node, const FactsList& operands) const;
  template <class Combine>
  Tensor combined(const Tensor& a, const Tensor& b, Combine combine);

  const char* op_;
  Tensor zero_;
  Tensor fixed_;
  std::vector<std::unique_ptr<Traced>> traced_;
  std::map<const Graph*, Liveness> liveness_;
};

// The value of `x`, which eager autograd does not follow.
Tensor untracked(const Tensor& x);

// A tensor of sets for the caller to fill, and the elements of one that is contiguous.
Tensor new_sets(const Shape& shape);
absl::Span<Set> elements(const Tensor& sets);

// `sets` with kFixed in place of kZero, and in place of all that is not kZero.
Tensor never_zero(const Tensor& sets);
Tensor emptied(const Tensor& sets);

}  // namespace lamina::internal::sparse
