// What the type of a tree says about it: which kind of node it is, and what it can hold.
#pragma once

#include <array>
#include <concepts>
#include <deque>
#include <forward_list>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina::internal {

template <class T, template <class...> class Template>
inline constexpr bool kIsA = false;
template <class... Parameters, template <class...> class Template>
inline constexpr bool kIsA<Template<Parameters...>, Template> = true;

template <class T, template <class...> class... Templates>
inline constexpr bool kIsOneOf = (kIsA<T, Templates> || ...);

template <class T>
inline constexpr bool kIsArray = false;
template <class T, size_t kSize>
inline constexpr bool kIsArray<T[kSize]> = !std::same_as<std::remove_const_t<T>, char>;
template <class T, size_t kSize>
inline constexpr bool kIsArray<std::array<T, kSize>> = true;

// What a smart pointer or a std::ref points at.
template <class T>
using Pointee = std::remove_cvref_t<std::remove_pointer_t<decltype(std::declval<T&>().get())>>;

template <class Tree>
constexpr bool holds_tensors();

// clang-format off
template <class T> concept Complete = requires { sizeof(T); };
template <class T> concept TensorLeaf = Complete<T> && std::derived_from<T, Tensor>;
template <class T> concept TupleNode = kIsOneOf<T, std::tuple, std::pair>;
template <class T> concept SetNode =
    kIsOneOf<T, std::set, std::multiset, std::unordered_set, std::unordered_multiset>;
template <class T> concept ListNode =
    kIsArray<T> || kIsOneOf<T, std::vector, std::deque, std::list, std::forward_list> || SetNode<T>;
template <class T> concept UnorderedMapNode =
    kIsOneOf<T, std::unordered_map, std::unordered_multimap>;
template <class T> concept MapNode = kIsOneOf<T, std::map, std::multimap> || UnorderedMapNode<T>;
template <class T> concept OptionalNode = kIsA<T, std::optional>;
template <class T> concept VariantNode = kIsA<T, std::variant>;
// The first test needs no member's type, so it also serves while a recursive struct is being declared.
template <class T> concept StructNode =
    requires(const std::remove_reference_t<T>* tree) { lamina_tree_names(tree); } ||
    requires(T& tree) { lamina_tree_members(tree); };
template <class T> concept Pointer =
    kIsOneOf<T, std::shared_ptr, std::unique_ptr, std::reference_wrapper>;
// A pointer to anything else is a host value.
template <class T> concept PointerNode = Pointer<T> && holds_tensors<Pointee<T>>();
template <class T> concept Container =
    TupleNode<T> || ListNode<T> || MapNode<T> || OptionalNode<T> || VariantNode<T>;
// clang-format on

template <class... T>
struct Types {};

// The types of a container's or a declared struct's children.
template <class T>
constexpr auto child_types() {
  constexpr auto parameters = []<template <class...> class Node, class... P>(Node<P...>*) {
    return Types<std::remove_cvref_t<P>...>();
  };
  if constexpr (TupleNode<T> || VariantNode<T> || OptionalNode<T>) {
    return parameters(static_cast<T*>(nullptr));
  } else if constexpr (StructNode<T>) {
    return parameters(static_cast<decltype(lamina_tree_members(std::declval<T&>()))*>(nullptr));
  } else if constexpr (MapNode<T>) {
    return Types<typename T::mapped_type>();
  } else if constexpr (std::is_array_v<T>) {
    return Types<std::remove_cv_t<std::remove_extent_t<T>>>();
  } else {
    return Types<std::remove_cv_t<typename T::value_type>>();
  }
}

// Whether a value of this type can have leaves.
template <class Tree>
constexpr bool holds_tensors() {
  using T = std::remove_cvref_t<Tree>;
  if constexpr (Container<T>) {
    return []<class... Child>(Types<Child...>) {
      return (holds_tensors<Child>() || ...);
    }(child_types<T>());
  } else if constexpr (Pointer<T>) {
    return holds_tensors<Pointee<T>>();
  } else {
    return TensorLeaf<T> || StructNode<T>;
  }
}

// The ways in which a tree reaches tensors that lie outside it.
enum Pointers : int { kNoPointers = 0, kShared = 1, kUnique = 2, kReference = 4 };

// The kinds of pointer in a tree. It stops at a shared_ptr or a std::ref, which is always copyable.
template <class Tree, class... Enclosing>
constexpr int pointers_in() {
  using T = std::remove_cvref_t<Tree>;
  if constexpr (!holds_tensors<T>() || TensorLeaf<T> || (std::same_as<T, Enclosing> || ...)) {
    return kNoPointers;
  } else if constexpr (kIsA<T, std::unique_ptr>) {
    return kUnique | pointers_in<Pointee<T>, Enclosing...>();
  } else if constexpr (Pointer<T>) {
    return kIsA<T, std::shared_ptr> ? kShared : kReference;
  } else {
    return []<class... Child>(Types<Child...>) {
      return (kNoPointers | ... | pointers_in<Child, T, Enclosing...>());
    }(child_types<T>());
  }
}

// A concept short-circuits, so other containers' element types, perhaps incomplete, are not used.
template <class T>
concept SetOfPointers = SetNode<T> &&(pointers_in<T>() != kNoPointers);

// ---- Looking into structs that no LAMINA_TREE describes.

template <class T, int kDepth = 0>
constexpr bool hides_tensors();

// Initialises any member of an aggregate.
struct AnyMember {
  template <class T>
  operator T() const {
    __builtin_unreachable();
  }
};

// Initialises any member of an aggregate, except one with tensors in it.
template <int kDepth>
struct MemberWithoutTensors {
  template <class T>
  requires(!holds_tensors<T>() && !hides_tensors<T, kDepth>()) operator T() const {
    __builtin_unreachable();
  }
  template <class T>
  requires(holds_tensors<T>() || hides_tensors<T, kDepth>()) operator T() const = delete;
};

template <class T, class Initialiser, size_t... kI>
constexpr bool takes_initialisers(std::index_sequence<kI...> /*count*/) {
  return requires { T{std::declval<std::conditional_t<kI >= 0, Initialiser, void>>()...}; };
}

// Whether one of an aggregate's members, from `kCount` on, has tensors in it.
template <class T, int kDepth, size_t kCount = 1>
constexpr bool has_member_with_tensors() {
  constexpr auto kFirst = std::make_index_sequence<kCount>();
  if constexpr (kCount > std::min<size_t>(sizeof(T), 64)) {  // NOLINT(bugprone-branch-clone)
    return false;
  } else if constexpr (takes_initialisers<T, AnyMember>(kFirst) &&
                       !takes_initialisers<T, MemberWithoutTensors<kDepth>>(kFirst)) {
    return true;
  } else if constexpr (takes_initialisers<T, AnyMember>(kFirst) &&
                       !takes_initialisers<T, AnyMember>(std::make_index_sequence<kCount + 1>())) {
    return false;
  } else {
    return has_member_with_tensors<T, kDepth, kCount + 1>();
  }
}

// Whether a value of this type has, or may have, tensors that a tree traversal would miss.
template <class Value, int kDepth>
constexpr bool hides_tensors() {
  using T = std::remove_cvref_t<Value>;
  // A struct that points at its own kind would otherwise be followed for ever.
  constexpr int kDeepest = 8;
  constexpr auto conceals = []<class Inner>(std::type_identity<Inner>) {
    return holds_tensors<Inner>() || hides_tensors<Inner, kDepth + 1>();
  };
  if constexpr (kDepth > kDeepest || !Complete<T> || TensorLeaf<T> || StructNode<T>) {
    return false;
  } else if constexpr (SetOfPointers<T>) {
    return true;  // A copy would have its elements in another order.
  } else if constexpr (Container<T>) {
    return []<class... Child>(Types<Child...>) {
      return (hides_tensors<Child, kDepth>() || ...);
    }(child_types<T>());
  } else if constexpr (Pointer<T>) {
    return hides_tensors<Pointee<T>, kDepth + 1>();
  } else if constexpr (std::is_pointer_v<T>) {
    return conceals(std::type_identity<std::remove_pointer_t<T>>());
  } else if constexpr (requires { typename T::element_type; }) {
    return conceals(std::type_identity<typename T::element_type>());
  } else if constexpr (requires { typename T::value_type; }) {
    return conceals(std::type_identity<typename T::value_type>());
  } else if constexpr (std::is_aggregate_v<T>) {
    return has_member_with_tensors<T, kDepth + 1>();
  } else {
    // Other classes cannot be inspected. Heuristic: a class that holds a tensor has a destructor,
    // and has no == unless its author meant it as a plain value.
    return std::is_polymorphic_v<T> || (!std::is_trivially_destructible_v<T> &&
                                        !std::equality_comparable<T> && !kIsA<T, std::function>);
  }
}

// Whether the LAMINA_TREE of a struct is known to name all of its members.
template <class T>
constexpr bool names_all_members() {
  return []<class... Member>(Types<Member...>) {
    if constexpr (std::is_empty_v<T> || (size_t{0} + ... + sizeof(Member)) == sizeof(T) ||
                  requires(const T* tree) { lamina_tree_is_whole(tree); }) {
      return true;
    } else if constexpr (std::is_aggregate_v<T> && !(std::is_array_v<Member> || ...)) {
      constexpr bool kTakesThese = requires { T{std::declval<Member>()...}; };
      constexpr bool kTakesMore = requires { T{std::declval<Member>()..., {}}; }
      || requires { T{std::declval<Member>()..., AnyMember()}; };
      return kTakesThese && !kTakesMore;
    } else {
      return false;
    }
  }(child_types<T>());
}

}  // namespace lamina::internal
