// The sparsity rule of each primitive: the sets of its outputs, given the facts of its operands.
//
// A rule must hold for every value of what is not known. It may name a variable too many, and never
// one too few.
#pragma once

#include "lamina/sparse/analysis.h"

namespace lamina::internal::sparse {

// One node. A number among its operands is a 0-dim tensor of kZero or kFixed.
struct Step {
  Analysis& analysis;
  const Graph& graph;
  const Node& node;
  const FactsList& operands;

  Tensor sets(size_t i = 0) const { return analysis.sets_of(operands[i]); }
  Tensor factors(size_t i = 0) const { return analysis.factors_of(operands[i]); }
  const TensorType& type(size_t output = 0) const { return graph.type(node.outputs()[output]); }
  const Shape& shape(size_t output = 0) const { return type(output).shape; }
  template <class T>
  const T& get() const {
    return node.raw_attributes().as<T>();
  }
};

// The result need only broadcast to the output, and is emptied if that has no derivative.
using Rule = Tensor (*)(const Step& step, size_t output);

Rule find_rule(const Primitive& primitive);

// Each element may depend on all that any operand does.
Tensor everything(const Step& step, size_t output);

// Loops, branches and custom functions.
FactsList follow_opaque(const Step& step);

// The rules in matrix_rules.cc.
Tensor matrix_product(const Step& step, size_t output);
Tensor convolution(const Step& step, size_t output);
Tensor per_matrix(const Step& step, size_t output);
Tensor cholesky_factor(const Step& step, size_t output);
Tensor linear_system(const Step& step, size_t output);

}  // namespace lamina::internal::sparse
