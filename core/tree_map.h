// tree_map: one function over the leaves of trees that have the same structure.
#pragma once

#include "lamina/core/tree_key.h"

namespace lamina {

// A copy of `tree` in which each leaf is f(leaf, the leaves of `others` in its place...):
//
//   auto descend = [](const Tensor& w, const Tensor& g) { return w - 0.1 * g; };
//   weights = tree_map(descend, weights, gradients);
template <class F, class Tree, class... Others>
internal::Owned<Tree> tree_map(F&& f, const Tree& tree, const Others&... others) {
  using internal::structure_of;
  if (!((structure_of(tree) == structure_of(others)) && ...)) {
    internal::fail("tree_map: the trees differ in their structure");
  }
  internal::Owned<Tree> result = tree;
  [&](const internal::Slots& slots, const auto&... other_slots) {
    for (size_t i = 0; i < slots.size(); ++i) {
      internal::repoint(*slots[i], f(std::as_const(*slots[i]), std::as_const(*other_slots[i])...));
    }
  }(internal::slots_of(result), internal::slots_of(others)...);
  return result;
}

}  // namespace lamina
