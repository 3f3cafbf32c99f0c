// What a traced call leaves behind: its result, and the arguments that it changed other than by
// writing to their tensors. make_fx and compile share this.
#pragma once

#include "lamina/core/tree/tree_key.h"
#include "lamina/transforms/calling/invocation.h"
#include "lamina/transforms/calling/skeleton.h"

namespace lamina::internal {

// The SymInts of a tree, in the order of TreeKey::integers.
template <bool kBehindPointers>
struct IntegerFinder : TreeVisitor {
  static constexpr bool kSeesHostValues = true;
  static constexpr bool kFollowsPointers = kBehindPointers;
  template <class T>
  void host(const T& value) {
    if constexpr (std::same_as<T, SymInt>) {
      integers.push_back(const_cast<SymInt*>(&value));
    } else if constexpr (std::same_as<T, Shape>) {
      for (const SymInt& size : value) host(size);
    }
  }
  absl::InlinedVector<SymInt*, 4> integers;
};

// A snapshot of one object, to tell later whether the object has changed.
template <bool kBehindPointers>
class Fingerprint : public TreeKey {
 public:
  static constexpr bool kFollowsPointers = kBehindPointers;

  template <class Tree>
  explicit Fingerprint(const Tree& tree) {
    walk(tree, *this);
  }

  void tensor(const Tensor& leaf) { leaves_.push_back(leaf); }
  template <class T>
  void structure(const T& value) {
    if constexpr (!names_all_members<T>()) add_bytes(value);
  }
  template <class T>
  void host(const T& value) {
    TreeKey::host(value);
    if constexpr (!KnownValue<T> && !std::equality_comparable<T> && !std::is_empty_v<T>) {
      add_bytes(value);
    }
  }

  bool operator==(const Fingerprint& other) const {
    return looks_like(other) && identical(integers(), other.integers()) &&
           std::equal(leaves_.begin(), leaves_.end(), other.leaves_.begin(), other.leaves_.end(),
                      same_handle);
  }

 private:
  template <class T>
  void add_bytes(const T& value) {
    TreeKey::host(std::string_view(reinterpret_cast<const char*>(&value), sizeof(T)));
  }

  TensorList leaves_;
};

// Gives `target`, an argument, the value of its changed copy. Unless it is assigned `whole`, the
// members that a struct does not declare are left alone. A pointer keeps its object.
template <class Target, class Source>
void assign_tree(Target& target, Source& source, bool whole) {
  const auto assign_each = [&]<class To, class From>(To&& to, From&& from) {
    [&]<size_t... kI>(std::index_sequence<kI...>) {
      (assign_tree(std::get<kI>(to), std::get<kI>(from), whole), ...);
    }
    (std::make_index_sequence<std::tuple_size_v<std::remove_reference_t<From>>>());
  };
  if constexpr (TupleNode<Source>) {
    assign_each(target, source);
  } else if constexpr (kIsA<std::remove_const_t<Target>, std::reference_wrapper> &&
                       !std::same_as<std::remove_const_t<Target>, Source>) {
    assign_tree(target.get(), source, whole);
  } else if constexpr (!std::same_as<Target, Source>) {
    return;
  } else if constexpr (StructNode<Source>) {
    if constexpr (std::is_move_assignable_v<Source>) {
      if (whole) return void(target = std::move(source));
    }
    assign_each(lamina_tree_members(target), lamina_tree_members(source));
  } else if constexpr (std::is_array_v<Source>) {
    for (size_t i = 0; i < std::size(source); ++i) assign_tree(target[i], source[i], whole);
  } else if constexpr (std::is_move_assignable_v<Source>) {
    if constexpr (PointerNode<Source>) {
      auto* const to = target_of(target);
      auto* const from = target_of(source);
      if (!whole && to != nullptr && from != nullptr && to != from)
        return assign_tree(*to, *from, whole);
    }
    target = std::move(source);
  }
}

// The result and the changed arguments. It is a tree, so its tensors become the graph's outputs.
template <class Result, class... Inputs>
struct Outcome {
  Result result;
  std::tuple<std::optional<Inputs>...> changed;

  friend auto lamina_tree_members(Outcome& self) { return std::tie(self.result, self.changed); }
  friend auto lamina_tree_members(const Outcome& self) {
    return std::tie(self.result, self.changed);
  }

  // Whether the result is a single tensor and no argument changed.
  bool is_one_tensor(Tensors leaves) const {
    const auto none = [](const auto&... now) { return !(now.has_value() || ...); };
    return std::same_as<Result, Tensor> && leaves.size() == 1 && std::apply(none, changed);
  }

  // Ends a call that was made with `args`, once its leaves and sizes have their values.
  template <class... Args>
  auto deliver(bool whole, Args&... args) {
    const auto write_back = [&]<class Input>(auto& arg, std::optional<Input>& now) {
      if (now) assign_tree(arg, *now, whole);
    };
    std::apply([&](auto&... now) { (write_back(args, now), ...); }, changed);
    return or_void(result);
  }
};

// A copy of an argument that is const if the argument is.
template <class Arg>
using CopyOf = std::conditional_t<std::is_const_v<Arg>, const Owned<Arg>, Owned<Arg>>;

}  // namespace lamina::internal
