// Trees that are kept for their structure and host values, to be filled with tensors later.
#pragma once

#include <memory>

#include "lamina/core/tree.h"
#include "lamina/dispatch/attributes.h"

namespace lamina::internal {

// Rebinds each slot to a tensor that has only its type.
void keep_only_types(const Slots& slots);

// Replaces the sizes of tensors that have only their types.
void map_placeholders(SizeMap map, TensorList& placeholders);

template <class Tree>
std::shared_ptr<const Tree> skeleton_of(const Tree& tree) {
  auto copy = std::make_shared<Tree>(tree);
  keep_only_types(slots_of(*copy));
  return copy;
}

struct SizeMapper : TreeVisitor {
  static constexpr bool kSeesHostValues = true;
  template <class T>
  void host(const T& value) {
    if constexpr (requires(T & changed) { map_sizes(map, changed); }) {
      map_sizes(map, const_cast<T&>(value));
    }
  }
  SizeMap map;
};

// Replaces the sizes among the host values: in each that `map_sizes` takes.
template <class Tree>
void map_tree_sizes(SizeMap map, Tree& tree) {
  SizeMapper mapper = {{}, map};
  walk(tree, mapper);
}

}  // namespace lamina::internal
