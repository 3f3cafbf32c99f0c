// Trees that are kept for their structure and host values, to be filled with tensors later.
#pragma once

#include <memory>

#include "lamina/dispatch/attributes.h"
#include "lamina/transforms/calling/tree_copy.h"

namespace lamina::internal {

// Rebinds each slot to a tensor that has only its type.
void keep_only_types(const Slots& slots);

// Replaces the sizes of tensors that have only their types.
void map_placeholders(SizeMap map, TensorList& placeholders);

// A host value that keeps such a tree.
template <class Tree>
class Skeleton {
 public:
  explicit Skeleton(const Tree& tree) : tree_(shared_deep_copy(tree)) {
    keep_only_types(slots_of(*tree_));
  }

  const Tree& operator*() const { return *tree_; }
  friend bool operator==(const Skeleton&, const Skeleton&) = default;

 private:
  std::shared_ptr<const Tree> tree_;
};

template <bool kBehindPointers>
struct SizeMapper : TreeVisitor {
  static constexpr bool kSeesHostValues = true;
  static constexpr bool kFollowsPointers = kBehindPointers;
  template <class T>
  void host(const T& value) {
    if constexpr (requires(T & changed) { map_sizes(map, changed); }) {
      map_sizes(map, const_cast<T&>(value));
    }
  }
  SizeMap map;
};

// Applies `map` to the sizes in each host value that has a `map_sizes` overload.
template <bool kBehindPointers = true, class Tree>
void map_tree_sizes(SizeMap map, Tree& tree) {
  SizeMapper<kBehindPointers> mapper = {{}, map};
  walk(tree, mapper);
}

}  // namespace lamina::internal
