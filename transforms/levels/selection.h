// Telling the zeros that selection puts in a cotangent from those that arithmetic computes.
//
// Reverse mode meets an outer function's zero slope before an inner one's infinite slope, as in
// cos(sqrt(x)) at 0. Their product has to be NaN, and yet 0 if the zero came from an unused branch
// or an unread element. So a cotangent that will reach such a division may carry a mask, which is
// false only where selection made it zero. With no mask, all the cotangent's zeros count as
// selection's.
#pragma once

#include <vector>

#include "lamina/dispatch/primitive.h"
#include "lamina/graph/graph.h"

namespace lamina::internal {

// The masks of one backward pass. None is kept if all the tape's divisors are surely not zero.
class SelectionMasks {
 public:
  // `values` holds the tape's saved tensors, indexed by value id.
  SelectionMasks(const Graph& tape, const std::vector<Tensor>& values);

  // Whether the node's transposition has to go through `transpose`.
  bool watches(const Node& node) const {
    return !watched_.empty() && watched_[node.outputs()[0].id];
  }
  // Gives the cotangents of the node's inputs, and finds their masks. `values` holds the cotangents
  // that the inputs have so far.
  TensorList transpose(const Node& node, const TransposeCall& call,
                       const std::vector<Tensor>& values);
  // Call before adding a `cotangent` that has no mask to `total`, the cotangent of `value` so far.
  void add_unmasked(Value value, const Tensor& total, const Tensor& cotangent) {
    if (!watched_.empty()) add(value, total, cotangent, {});
  }

 private:
  void add(Value value, const Tensor& total, const Tensor& cotangent, Tensor mask);

  // Per value id: whether the value was computed from a quotient whose divisor may be zero.
  std::vector<bool> watched_;
  std::vector<Tensor> masks_;
};

}  // namespace lamina::internal
