// Copies of trees whose leaves can be rebound. An ordinary copy shares whatever its pointers point
// at, so rebinding a leaf there would change the caller's own tree.
#pragma once

#include "absl/functional/function_ref.h"
#include "lamina/core/tree/tree.h"

namespace lamina::internal {

// What one deep copy needs beside the tree.
struct DeepCopy {
  // Owns what the copy's std::refs refer to.
  std::vector<std::shared_ptr<void>> referents;
  int depth = 0;
};

// Runs `construct` in a FakeMode, so that it allocates no tensor and draws no random number.
void without_initialisation(absl::FunctionRef<void()> construct);

// Copies the bytes of a struct that none of its declared `members` covers. It throws if they could
// hold more than small numbers.
void copy_undeclared_bytes(const void* source, void* target, size_t size,
                           std::initializer_list<std::pair<const void*, size_t>> members);

template <class T>
T deep_copy_of(const T& tree, DeepCopy& state);

template <class T>
std::shared_ptr<T> shared_deep_copy(const T& tree, int depth = 0) {
  struct Holder {
    Holder(const T& source, int depth) : state{{}, depth}, tree(deep_copy_of(source, state)) {}
    DeepCopy state;
    T tree;
  };
  const auto holder = std::make_shared<Holder>(tree, depth);
  return {holder, &holder->tree};
}

template <class T>
void assign_deep_copy(T& target, const T& source, DeepCopy& state) {
  if constexpr (kIsArray<T>) {
    for (size_t i = 0; i < std::size(source); ++i) assign_deep_copy(target[i], source[i], state);
  } else {
    target = deep_copy_of(source, state);
  }
}

template <class T, class... Member, size_t... kI>
T deep_copy_of_struct(const T& tree, DeepCopy& state, Types<Member...> /*types*/,
                      std::index_sequence<kI...> /*positions*/) {
  const auto from = lamina_tree_members(tree);
  // A vector of unique_ptrs claims to be copyable, and so does a struct that has one.
  constexpr bool kHasCopyConstructor =
      (pointers_in<T>() & kUnique) == 0 ||
      (std::is_copy_constructible_v<T> && !(std::is_copy_constructible_v<Member> && ...));
  if constexpr (kHasCopyConstructor) {
    T copy = tree;
    const auto to = lamina_tree_members(copy);
    [[maybe_unused]] const auto replace = [&]<class M>(M& target, const M& source) {
      if constexpr (pointers_in<M>() != kNoPointers) assign_deep_copy(target, source, state);
    };
    (replace(std::get<kI>(to), std::get<kI>(from)), ...);
    return copy;
  } else {
    static_assert(std::is_default_constructible_v<T>,
                  "a transform copies its arguments, so a struct with a unique_ptr needs a default "
                  "constructor or a copy constructor. Or use a shared_ptr.");
    std::optional<T> copy;
    without_initialisation([&] { copy.emplace(); });
    const auto to = lamina_tree_members(*copy);
    copy_undeclared_bytes(&tree, &*copy, sizeof(T), {{&std::get<kI>(from), sizeof(Member)}...});
    (assign_deep_copy(std::get<kI>(to), std::get<kI>(from), state), ...);
    return *std::move(copy);
  }
}

// A copy that shares no handle with `tree`. One pointer in two places gives two objects, as one
// tensor in two places gives two leaves.
template <class T>
T deep_copy_of(const T& tree, DeepCopy& state) {
  const auto copy_of = [&](const auto& child) { return deep_copy_of(child, state); };
  if constexpr (pointers_in<T>() == kNoPointers) {
    return tree;
  } else if constexpr (kIsA<T, std::shared_ptr>) {
    return tree != nullptr ? shared_deep_copy(*target_of(tree), state.depth) : nullptr;
  } else if constexpr (kIsA<T, std::unique_ptr>) {
    return tree != nullptr ? std::make_unique<Pointee<T>>(copy_of(*target_of(tree))) : nullptr;
  } else if constexpr (kIsA<T, std::reference_wrapper>) {
    const auto referent = shared_deep_copy(*target_of(tree), state.depth);
    state.referents.push_back(referent);
    return *referent;
  } else if constexpr (TupleNode<T>) {
    return std::apply(
        [&]<class... Child>(const Child&... children) {
          // vmap holds an argument that has no tensors by reference.
          return [&]<template <class...> class Node, class... Element>(Node<Element...>*) {
            const auto element = [&]<class E>(std::type_identity<E>, const auto& child) -> E {
              if constexpr (std::is_reference_v<E>) {
                static_assert(!holds_tensors<E>(), "hold a tree by value or by std::ref");
                return const_cast<E>(child);
              } else {
                return copy_of(child);
              }
            };
            return T(element(std::type_identity<Element>(), children)...);
          }(static_cast<T*>(nullptr));
        },
        tree);
  } else if constexpr (StructNode<T>) {
    if (++state.depth > kMaxTreeDepth) fail_tree_depth();
    constexpr size_t kCount = std::tuple_size_v<decltype(lamina_tree_members(tree))>;
    T copy = deep_copy_of_struct(tree, state, child_types<T>(), std::make_index_sequence<kCount>());
    --state.depth;
    return copy;
  } else if constexpr (kIsArray<T>) {
    return std::apply([&](const auto&... children) { return T{copy_of(children)...}; }, tree);
  } else if constexpr (OptionalNode<T>) {
    return tree ? T(copy_of(*tree)) : std::nullopt;
  } else if constexpr (VariantNode<T>) {
    std::optional<T> copy;
    [&]<size_t... kI>(std::index_sequence<kI...>) {
      ((tree.index() == kI
            ? void(copy.emplace(std::in_place_index<kI>, copy_of(std::get<kI>(tree))))
            : void()),
       ...);
    }
    (std::make_index_sequence<std::variant_size_v<T>>());
    return std::move(copy).value();
  } else if constexpr (MapNode<T>) {
    if constexpr ((pointers_in<T>() & kUnique) == 0) {
      T copy = tree;
      for (auto& [key, child] : copy) child = copy_of(child);
      return copy;
    } else {
      T copy;
      for (const auto& [key, child] : tree) copy.emplace_hint(copy.end(), key, copy_of(child));
      return copy;
    }
  } else {
    static_assert(!SetNode<T>, "a copy of a set of pointers would be in another order");
    std::vector<typename T::value_type> children;
    children.reserve(std::distance(tree.begin(), tree.end()));
    for (const auto& child : tree) children.push_back(copy_of(child));
    return T(std::make_move_iterator(children.begin()), std::make_move_iterator(children.end()));
  }
}

template <class Tree>
inline constexpr bool kHasReferences = (pointers_in<Tree>() & kReference) != 0;

// A deep copy. A tree with std::refs is returned in a shared_ptr that also owns their referents.
template <class Tree>
auto copy_tree(const Tree& tree) {
  if constexpr (pointers_in<Tree>() == kNoPointers) {
    return tree;
  } else if constexpr (kHasReferences<Tree>) {
    return shared_deep_copy(tree);
  } else {
    DeepCopy state;
    return deep_copy_of(tree, state);
  }
}

// The `Tree` that copy_tree or with_leaves gave.
template <class Tree, class Copy>
Tree& root_of(Copy& copy) {
  if constexpr (kHasReferences<Tree>) {
    return *copy;
  } else {
    return copy;
  }
}

// A deep copy of `tree` with other leaves.
template <class Tree>
auto with_leaves(const Tree& tree, Tensors leaves) {
  auto copy = copy_tree(tree);
  fill_slots(slots_of(copy), leaves);
  return copy;
}

// `tree` as its Owned type. The copy is deep only where it has to be, behind a unique_ptr.
template <class Tree>
Owned<const Tree> owned(const Tree& tree) {
  using Result = Owned<const Tree>;
  if constexpr ((pointers_in<Result>() & kUnique) == 0) {
    return Result(tree);
  } else if constexpr (kIsA<Tree, std::reference_wrapper>) {
    return owned(tree.get());
  } else if constexpr (TupleNode<Tree>) {
    return std::apply([](const auto&... children) { return Result(owned(children)...); }, tree);
  } else {
    static_assert(!kHasReferences<Tree>, "a tree cannot have both a unique_ptr and a std::ref");
    return copy_tree(tree);
  }
}

}  // namespace lamina::internal
