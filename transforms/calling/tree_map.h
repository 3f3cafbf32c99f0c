// tree_map: one function over the leaves of trees that have the same structure.
#pragma once

#include "lamina/core/tree/tree_key.h"
#include "lamina/transforms/calling/tree_copy.h"

namespace lamina {

// A copy of `tree` in which each leaf is f(leaf, the leaves of `others` in its place...):
//
//   auto descend = [](const Tensor& w, const Tensor& g) { return w - 0.1 * g; };
//   weights = tree_map(descend, weights, gradients);
template <class F, class Tree, class... Others>
auto tree_map(F&& f, const Tree& tree, const Others&... others) {
  using internal::structure_of;
  if (!((structure_of(tree) == structure_of(others)) && ...)) {
    internal::fail("tree_map: the trees differ in their structure");
  }
  internal::TensorList leaves = internal::leaves_of(tree);
  [&](const auto&... other_slots) {
    for (size_t i = 0; i < leaves.size(); ++i) {
      leaves[i] = f(std::as_const(leaves[i]), std::as_const(*other_slots[i])...);
    }
  }(internal::slots_of(others)...);
  return internal::with_leaves(internal::owned(tree), leaves);
}

}  // namespace lamina
