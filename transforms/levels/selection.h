// Telling the zeros that selection puts in a cotangent from those that arithmetic computes.
//
// Reverse mode meets an outer function's zero slope before an inner one's infinite slope, as in
// cos(sqrt(x)) at 0. Their product has to be NaN, and yet 0 if the zero came from an unused branch
// or an unread element. So a cotangent on its way to a tangent's division may have a mask, which is
// false only where selection made it zero. Without one, all its zeros count as selection's.
#pragma once

#include <vector>

#include "lamina/dispatch/primitive.h"
#include "lamina/graph/graph.h"

namespace lamina::internal {

// The masks of one backward pass. It has none if each divisor on the tape is seen to be regular.
class SelectionMasks {
 public:
  // `values` holds the tape's saved tensors, by value.
  SelectionMasks(const Graph& tape, const std::vector<Tensor>& values);

  // Whether the node's transposition has to go through `transpose`.
  bool watches(const Node& node) const {
    return !watched_.empty() && watched_[node.outputs()[0].id];
  }
  // Gives the cotangents of the node's inputs, and finds their masks. `values` holds the cotangents
  // that the inputs have so far.
  TensorList transpose(const Node& node, const TransposeCall& call,
                       const std::vector<Tensor>& values);
  // To be called before a cotangent that has no mask is added to `total`, that of `value`.
  void add_unmasked(Value value, const Tensor& total, const Tensor& cotangent) {
    if (!watched_.empty()) add(value, total, cotangent, {});
  }

 private:
  void add(Value value, const Tensor& total, const Tensor& cotangent, Tensor mask);

  // By value: whether it was computed from a quotient whose divisor may be zero.
  std::vector<bool> watched_;
  std::vector<Tensor> masks_;
};

}  // namespace lamina::internal
