// Trees: what transforms take and return. A tree is a tensor, a host value, a standard container,
// tuple, pair, optional or variant of trees, a shared_ptr, unique_ptr or std::ref to one, or a
// declared struct of them. Its leaves are its defined tensors, in order; a map's are in the order
// of its keys.
//
//   struct Layer { Tensor weight; Tensor bias; double slope; };
//   LAMINA_TREE(Layer, weight, bias, slope);   // in Layer's own namespace
#pragma once

#include <algorithm>
#include <typeinfo>

#include "lamina/core/tree/tree_traits.h"

// Declares a struct to be a tree of the members named, of which there may be up to 64. Transforms
// copy any other member along, and do not look at it. Naming a member whose tensors no transform
// could find, such as a raw pointer or a struct that is not declared, is a compile error.
#define LAMINA_TREE(Type, ...)                                                                    \
  template <class LaminaSelf>                                                                     \
  requires std::same_as<std::remove_const_t<LaminaSelf>, Type>                                    \
  auto lamina_tree_members([[maybe_unused]] LaminaSelf& lamina_self) {                            \
    return std::tie(__VA_OPT__(LAMINA_INTERNAL_RESCAN_64(LAMINA_INTERNAL_MEMBERS(__VA_ARGS__)))); \
  }                                                                                               \
  template <class LaminaSelf>                                                                     \
  requires std::same_as<LaminaSelf, Type>                                                         \
  constexpr const char* lamina_tree_names(const LaminaSelf* /*lamina_self*/) {                    \
    return #__VA_ARGS__;                                                                          \
  }                                                                                               \
  static_assert(true)

// For Lamina's own use. Like LAMINA_TREE, but also asserts that the list names every member, which
// the compiler cannot prove for a class that has both a constructor and padding.
#define LAMINA_INTERNAL_WHOLE_TREE(Type, ...)                               \
  template <class LaminaSelf>                                               \
  requires std::same_as<LaminaSelf, Type>                                   \
  constexpr void lamina_tree_is_whole(const LaminaSelf* /*lamina_self*/) {} \
  LAMINA_TREE(Type, __VA_ARGS__)

// These list the members.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LAMINA_INTERNAL_MEMBERS(first, ...)                                  \
  ::lamina::internal::member<decltype(lamina_self.first)>(lamina_self.first) \
      __VA_OPT__(, LAMINA_INTERNAL_MEMBERS_AGAIN LAMINA_INTERNAL_PARENTHESES(__VA_ARGS__))
#define LAMINA_INTERNAL_MEMBERS_AGAIN() LAMINA_INTERNAL_MEMBERS
#define LAMINA_INTERNAL_PARENTHESES ()
// These expand that list once for each member.
#define LAMINA_INTERNAL_RESCAN_64(...)                 \
  LAMINA_INTERNAL_RESCAN_16(LAMINA_INTERNAL_RESCAN_16( \
      LAMINA_INTERNAL_RESCAN_16(LAMINA_INTERNAL_RESCAN_16(__VA_ARGS__))))
#define LAMINA_INTERNAL_RESCAN_16(...) \
  LAMINA_INTERNAL_RESCAN_4(            \
      LAMINA_INTERNAL_RESCAN_4(LAMINA_INTERNAL_RESCAN_4(LAMINA_INTERNAL_RESCAN_4(__VA_ARGS__))))
#define LAMINA_INTERNAL_RESCAN_4(...) \
  LAMINA_INTERNAL_RESCAN(             \
      LAMINA_INTERNAL_RESCAN(LAMINA_INTERNAL_RESCAN(LAMINA_INTERNAL_RESCAN(__VA_ARGS__))))
#define LAMINA_INTERNAL_RESCAN(...) __VA_ARGS__
// NOLINTEND(bugprone-macro-parentheses)

namespace lamina {
namespace internal {

// Checks at compile time a member that LAMINA_TREE names, whose declared type is `Declared`.
template <class Declared, class T>
constexpr T& member(T& value) {
  static_assert(!std::is_reference_v<Declared>,
                "LAMINA_TREE names a reference, which a copy of the struct would share. Make it a "
                "std::reference_wrapper, or leave it out of the list.");
  static_assert(
      !hides_tensors<Declared>(),
      "LAMINA_TREE names a member that may hide tensors, which would never be trained, "
      "saved or transformed. Declare its type with LAMINA_TREE too, and hold it by value, "
      "by a smart pointer or by std::ref. If it has no such tensors, leave it out of the "
      "list.");
  return value;
}

// The type that keeps a copy of a tree: no references, and plain Tensors for subscripts.
template <class T>
struct OwnedType {
  using Type = std::conditional_t<TensorLeaf<T>, Tensor, T>;
};
template <class T>
using Owned = typename OwnedType<std::decay_t<T>>::Type;
template <class... T>
struct OwnedType<std::tuple<T...>> {
  using Type = std::tuple<Owned<T>...>;
};
template <class A, class B>
struct OwnedType<std::pair<A, B>> {
  using Type = std::pair<Owned<A>, Owned<B>>;
};
template <class T>
requires(holds_tensors<T>()) struct OwnedType<std::reference_wrapper<T>> {
  using Type = Owned<T>;
};

// What a std::ref to a tree refers to, and any other value itself.
template <class T>
auto& unwrapped(T& value) {
  if constexpr (kIsA<std::remove_const_t<T>, std::reference_wrapper> && holds_tensors<T>()) {
    return value.get();
  } else {
    return value;
  }
}

[[noreturn]] void fail_tree_depth();
[[noreturn]] void fail_derived_pointee();

// What a pointer node points at, or null.
template <class T>
auto* target_of(const T& pointer) {
  auto* const target = [&] {
    if constexpr (kIsA<T, std::reference_wrapper>) {
      return &pointer.get();
    } else {
      return pointer.get();
    }
  }();
  if constexpr (std::is_polymorphic_v<Pointee<T>>) {
    if (target != nullptr && typeid(*target) != typeid(Pointee<T>)) fail_derived_pointee();
  }
  return target;
}

// The entries of a map, in the order of their keys.
template <class Map>
auto sorted_entries(const Map& map) {
  std::vector<const typename Map::value_type*, PoolAllocator<const typename Map::value_type*>> all;
  all.reserve(map.size());
  for (const auto& entry : map) all.push_back(&entry);
  if constexpr (UnorderedMapNode<Map> && std::totally_ordered<typename Map::key_type>) {
    std::stable_sort(all.begin(), all.end(), [](auto* a, auto* b) { return a->first < b->first; });
  }
  return all;
}

// The callbacks of `walk`, the tree traversal. A visitor redefines those that it needs.
struct TreeVisitor {
  // Subtrees with no tensors are skipped unless this is set.
  static constexpr bool kSeesHostValues = false;
  // If false, a pointer to a tree is treated as a host value.
  static constexpr bool kFollowsPointers = true;

  void tensor(const Tensor& /*leaf*/) {}
  void undefined() {}
  // How many children a node has, or which alternative of a variant. An undefined tensor has none,
  // and a leaf one.
  void count(size_t /*children*/) {}
  // The key of the next entry of a map.
  void label(const auto& /*key*/) {}
  void host(const auto& /*value*/) {}
  // A declared struct, before its members.
  void structure(const auto& /*value*/) {}

  int depth = 0;
};

template <class Tree, class Visitor>
void walk(Tree& tree, Visitor& visitor) {
  using T = std::remove_const_t<Tree>;
  const auto each = [&](auto&&... children) { (walk(children, visitor), ...); };
  if constexpr (!Visitor::kSeesHostValues && !holds_tensors<T>()) {
    return;
  } else if constexpr (TensorLeaf<T>) {
    visitor.count(tree.defined());
    tree.defined() ? visitor.tensor(tree) : visitor.undefined();
  } else if constexpr (TupleNode<T>) {
    visitor.count(std::tuple_size_v<T>);
    std::apply(each, tree);
  } else if constexpr (StructNode<T>) {
    // Only a struct can be recursive, so only structs count towards the depth.
    if (++visitor.depth > kMaxTreeDepth) fail_tree_depth();
    visitor.structure(tree);
    auto members = lamina_tree_members(tree);
    walk(members, visitor);
    --visitor.depth;
  } else if constexpr (ListNode<T>) {
    visitor.count(std::distance(std::begin(tree), std::end(tree)));
    for (auto&& child : std::as_const(tree)) each(child);
  } else if constexpr (OptionalNode<T>) {
    visitor.count(tree.has_value());
    if (tree.has_value()) each(*tree);
  } else if constexpr (VariantNode<T>) {
    visitor.count(tree.index());
    std::visit(each, tree);
  } else if constexpr (PointerNode<T> && Visitor::kFollowsPointers) {
    // A pointer adds no node, so a tree and a pointer to a like tree have the same structure.
    auto* const target = target_of(tree);
    target != nullptr ? each(*target) : visitor.count(SIZE_MAX);
  } else if constexpr (MapNode<T>) {
    visitor.count(tree.size());
    if constexpr (Visitor::kSeesHostValues) {
      for (const auto& entry : tree) each(entry.first);
    }
    for (const auto* entry : sorted_entries(tree)) {
      visitor.label(entry->first);
      each(entry->second);
    }
  } else {
    visitor.host(tree);
  }
}

// The handles in a tree. Transforms rebind them only in copies that they have made for the purpose.
using Slots = absl::InlinedVector<Tensor*, 4, PoolAllocator<Tensor*>>;

template <bool kBehindPointers>
struct SlotFinder : TreeVisitor {
  static constexpr bool kFollowsPointers = kBehindPointers;
  void tensor(const Tensor& leaf) { slots.push_back(const_cast<Tensor*>(&leaf)); }
  Slots& slots;
};

template <bool kBehindPointers = true, class Tree>
Slots slots_of(const Tree& tree) {
  Slots slots;
  SlotFinder<kBehindPointers> finder = {{}, slots};
  walk(tree, finder);
  return slots;
}

TensorList read_slots(const Slots& slots);
void fill_slots(const Slots& slots, Tensors leaves);

template <class Tree>
TensorList leaves_of(const Tree& tree) {
  return read_slots(slots_of(tree));
}

}  // namespace internal

// The tensors of a tree, in order.
template <class Tree>
std::vector<Tensor> tree_leaves(const Tree& tree) {
  const internal::TensorList leaves = internal::leaves_of(tree);
  return {leaves.begin(), leaves.end()};
}

}  // namespace lamina
