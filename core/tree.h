// Trees: what transforms take and return. A tree is a tensor, a host value, or a tuple, pair,
// array, vector, map, unordered_map, optional or declared struct of trees. Its leaves are its
// defined tensors, in order; a map's are in the order of its keys.
//
//   struct Layer { Tensor weight; Tensor bias; double slope; };
//   LAMINA_TREE(Layer, weight, bias, slope);   // in Layer's own namespace
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <map>
#include <optional>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "lamina/core/tensor.h"

// Declares a copyable struct to be a tree of the members named, of which there may be up to 64.
// Transforms copy any other member along, and do not look at it.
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

// For Lamina's own use. These list the members.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LAMINA_INTERNAL_MEMBERS(first, ...) \
  lamina_self.first __VA_OPT__(             \
      , LAMINA_INTERNAL_MEMBERS_AGAIN LAMINA_INTERNAL_PARENTHESES(__VA_ARGS__))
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

template <class T, template <class...> class Template>
inline constexpr bool kIsA = false;
template <class... Parameters, template <class...> class Template>
inline constexpr bool kIsA<Template<Parameters...>, Template> = true;

template <class T>
inline constexpr bool kIsArray = false;
template <class T, size_t kSize>
inline constexpr bool kIsArray<std::array<T, kSize>> = true;

// clang-format off
template <class T> concept TensorLeaf = std::derived_from<T, Tensor>;
template <class T> concept TupleNode = kIsA<T, std::tuple> || kIsA<T, std::pair>;
template <class T> concept ListNode = kIsArray<T> || kIsA<T, std::vector>;
template <class T> concept MapNode = kIsA<T, std::map> || kIsA<T, std::unordered_map>;
template <class T> concept OptionalNode = kIsA<T, std::optional>;
template <class T> concept StructNode = requires(T& tree) { lamina_tree_members(tree); };
// clang-format on

// Whether a value of this type can have leaves.
template <class Tree, class T = std::remove_cvref_t<Tree>>
constexpr bool holds_tensors() {
  if constexpr (TupleNode<T>) {
    return []<size_t... kI>(std::index_sequence<kI...>) {
      return (holds_tensors<std::tuple_element_t<kI, T>>() || ...);
    }
    (std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (ListNode<T> || OptionalNode<T>) {
    return holds_tensors<typename T::value_type>();
  } else if constexpr (MapNode<T>) {
    return holds_tensors<typename T::mapped_type>();
  } else {
    return TensorLeaf<T> || StructNode<T>;
  }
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

// What `walk` reports. A visitor hides the methods that it cares about.
struct TreeVisitor {
  // Subtrees with no tensors are skipped unless this is set.
  static constexpr bool kSeesHostValues = false;

  void tensor(const Tensor& /*leaf*/) {}
  void undefined() {}
  // How many children a node has. An undefined tensor has none, and a leaf one.
  void count(size_t /*children*/) {}
  // The key of the next entry of a map.
  void label(const auto& /*key*/) {}
  void host(const auto& /*value*/) {}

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
    // Only a struct can hold its own kind.
    if (++visitor.depth > kMaxTreeDepth)
      fail("a tree has structs nested too deeply: the limit is ", kMaxTreeDepth);
    auto members = lamina_tree_members(tree);
    walk(members, visitor);
    --visitor.depth;
  } else if constexpr (ListNode<T>) {
    visitor.count(tree.size());
    for (auto&& child : std::as_const(tree)) each(child);
  } else if constexpr (OptionalNode<T>) {
    visitor.count(tree.has_value());
    if (tree.has_value()) each(*tree);
  } else if constexpr (MapNode<T>) {
    visitor.count(tree.size());
    std::vector<const typename T::value_type*> entries;
    for (const auto& entry : tree) {
      if constexpr (Visitor::kSeesHostValues) each(entry.first);
      entries.push_back(&entry);
    }
    if constexpr (kIsA<T, std::unordered_map> && std::totally_ordered<typename T::key_type>) {
      std::sort(entries.begin(), entries.end(),
                [](auto* a, auto* b) { return a->first < b->first; });
    }
    for (const auto* entry : entries) {
      visitor.label(entry->first);
      each(entry->second);
    }
  } else {
    visitor.host(tree);
  }
}

// The handles in a tree. Transforms rebind them with `repoint`, in their own copies only.
using Slots = absl::InlinedVector<Tensor*, 4, PoolAllocator<Tensor*>>;

struct SlotFinder : TreeVisitor {
  void tensor(const Tensor& leaf) { slots.push_back(const_cast<Tensor*>(&leaf)); }
  Slots& slots;
};

template <class Tree>
Slots slots_of(const Tree& tree) {
  Slots slots;
  SlotFinder finder = {{}, slots};
  walk(tree, finder);
  return slots;
}

TensorList read_slots(const Slots& slots);
void fill_slots(const Slots& slots, Tensors leaves);

template <class Tree>
TensorList leaves_of(const Tree& tree) {
  return read_slots(slots_of(tree));
}

// A copy of `tree` with other leaves.
template <class Tree>
Tree with_leaves(const Tree& tree, Tensors leaves) {
  Tree copy = tree;
  fill_slots(slots_of(copy), leaves);
  return copy;
}

}  // namespace internal

// The tensors of a tree, in order.
template <class Tree>
std::vector<Tensor> tree_leaves(const Tree& tree) {
  const internal::TensorList leaves = internal::leaves_of(tree);
  return {leaves.begin(), leaves.end()};
}

}  // namespace lamina
