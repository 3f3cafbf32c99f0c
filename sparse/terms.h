// A Jacobian, term by term.
//
// A function on a mesh or a graph gathers the variables of each term, computes the terms, and may
// add them up by index. Between the gathers and the sums, each term has variables of its own. So
// the Jacobian of that inner part takes as few passes as one term has variables, however the terms
// are connected, and its pattern does not depend on the indices. They only say where its entries
// go.
#pragma once

#include "lamina/sparse/pattern.h"
#include "lamina/transforms/levels/subgraph.h"

namespace lamina::internal::sparse {

// The elements of all the parts, as one vector.
Tensor joined_flat(TensorList parts);

// Immutable. Its methods are ordinary code, which any transform may hold.
class TermJacobian {
 public:
  // `code` maps a vector and `captured` to a vector, and has fixed sizes. The pattern rests on the
  // values of those of `captured` that are plain tensors, which may be an empty list. Throws
  // TooLarge if it has more than `most_entries`.
  TermJacobian(const char* op, SubgraphPtr code, Tensors captured, int64_t most_entries);

  // Whether a graph gathers or adds by index. If not, this is plain colouring.
  static bool has_terms(const Graph& graph);
  int64_t passes() const { return passes_; }
  // The captures on whose values the places depend.
  std::vector<size_t> placing_captures() const;

  // The int64 row and column of each entry. Entries at the same place add up.
  std::pair<Tensor, Tensor> places(Tensors captured) const;
  Tensor values(const Tensor& x, Tensors captured) const;

  // The results of all the passes, as a vector for each kind of term. The position of an entry
  // counts through them all, and those of one term are close together.
  TensorList sweeps(const Tensor& x, Tensors captured) const;
  std::vector<int64_t> sweep_sizes() const;
  // For each sweep, its own number, or that of one whose negative it is. A difference of two
  // variables gives such a pair.
  std::vector<size_t> originals() const;
  const Tensor& positions() const { return positions_; }

 private:
  void find_cuts();
  void find_terms();
  void build_graphs();
  void colour(const char* op, Tensors captured, int64_t most_entries);

  // The values that do not depend on the variables, by id, as far as the routes need them.
  std::vector<Tensor> fixed_values(Tensors captured) const;
  // For each inner variable, 1 more than the variable that it is, or 0 for a constant.
  Tensor origins(const std::vector<Tensor>& fixed) const;
  // Takes a value for each row back to the inner results that are added into it. With `weighs`, the
  // factors on the way are applied.
  TensorList taken_back(const Tensor& by_row, const std::vector<Tensor>& fixed, bool weighs) const;

  const Graph& graph() const { return code_->graph(); }
  std::optional<Value> moving_input(const Node& node, size_t i) const;

  SubgraphPtr code_;
  // By value: it depends on the variables; it only repeats some of them; it is a sum on its way
  // out.
  std::vector<bool> moves_;
  std::vector<bool> is_routed_;
  std::vector<bool> is_assembled_;
  std::vector<Value> cuts_;
  std::vector<Value> terms_;
  std::vector<Value> needed_;
  bool has_constant_origins_ = false;
  bool has_factors_ = false;
  // From the sources to the cuts and to `needed_`, and from the cuts and the sources to the terms.
  SubgraphPtr head_;
  SubgraphPtr fixed_;
  SubgraphPtr inner_;

  int64_t passes_ = 0;
  // Constants on the CPU: the colour of each inner variable, and for each entry its inner row, its
  // inner column, and its position in the result of the passes.
  TensorList colours_;
  Tensor rows_;
  Tensor columns_;
  Tensor positions_;
};

}  // namespace lamina::internal::sparse
