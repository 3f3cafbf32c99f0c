// The one traversal of a module. It lists the module's tensors by name, so that the rest of nn/
// needs no templates.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lamina/transforms/calling/tree_copy.h"

namespace lamina {
namespace nn {

// A tensor of a module that is saved and converted with it, and is not trained.
class Buffer : public Tensor {
 public:
  Buffer() = default;
  Buffer(Tensor value) : Tensor(std::move(value)) {}
};

}  // namespace nn

namespace internal {

// A module's tensors and training flags. It points into the module, which must outlive it.
struct ModuleContents {
  struct Item {
    bool is_parameter() const {
      return !declared_buffer && slot->defined() && has_derivative(slot->dtype());
    }

    std::string name;
    Tensor* slot;
    bool declared_buffer;
  };

  // "path.name", or whichever of the two is not empty.
  std::string join(const std::string& path, std::string_view name) const;
  void add(std::string name, const Tensor& tensor, bool declared_buffer);
  // For each item, the index of the first item that is the same tensor.
  std::vector<size_t> first_places() const;

  // If false, every name is empty, which is faster.
  bool named = true;
  // Includes undefined tensors, so that a module and its gradient have the same items.
  std::vector<Item> items;
  // The members named `training`.
  std::vector<bool*> modes;
  // The nesting depth of the struct that is being listed.
  int depth = 0;
};

// Takes the first name from a list with commas.
std::string_view take_member_name(std::string_view& names);

// Which of the items are parameters that one of `patterns` names, or that lie in a submodule that
// one names. A pattern that names none is an error.
std::vector<bool> parameters_named(const char* op, const ModuleContents& contents,
                                   const std::vector<std::string>& patterns);

// The gradient of each item of `module`: undefined for a buffer, and where `gradient` has none. It
// throws unless each has the name and type of its parameter.
std::vector<Tensor> matched_gradients(const char* op, const ModuleContents& module,
                                      const ModuleContents& gradient);
// The grad() of each item. A tied tensor's gradient is given only for its first item.
std::vector<Tensor> accumulated_gradients(const ModuleContents& module);
void clear_grads(const ModuleContents& contents);

template <class T>
void list_contents(const T& tree, const std::string& path, ModuleContents& contents) {
  [[maybe_unused]] auto numbered = [&, position = 0](const auto&... children) mutable {
    (list_contents(children, contents.join(path, std::to_string(position++)), contents), ...);
  };
  if constexpr (requires { tree.list_own_contents(path, contents); }) {
    tree.list_own_contents(path, contents);
  } else if constexpr (TensorLeaf<T>) {
    contents.add(path, tree, std::derived_from<T, nn::Buffer>);
  } else if constexpr (requires { lamina_tree_names(&tree); }) {
    if (++contents.depth > kMaxTreeDepth) fail_tree_depth();
    std::string_view names = lamina_tree_names(&tree);
    [[maybe_unused]] const auto member = [&]<class Member>(const Member& child) {
      const std::string_view name = take_member_name(names);
      if constexpr (holds_tensors<Member>()) {
        list_contents(child, contents.join(path, name), contents);
      } else if constexpr (std::same_as<Member, bool>) {
        if (name == "training") contents.modes.push_back(const_cast<bool*>(&child));
      }
    };
    std::apply([&](const auto&... members) { (member(members), ...); }, lamina_tree_members(tree));
    --contents.depth;
  } else if constexpr (!holds_tensors<T>()) {
    return;
  } else if constexpr (StructNode<T>) {
    std::apply(numbered, lamina_tree_members(tree));
  } else if constexpr (TupleNode<T>) {
    std::apply(numbered, tree);
  } else if constexpr (ListNode<T>) {
    for (const auto& child : tree) numbered(child);
  } else if constexpr (OptionalNode<T>) {
    if (tree.has_value()) list_contents(*tree, path, contents);
  } else if constexpr (VariantNode<T>) {
    std::visit([&](const auto& child) { list_contents(child, path, contents); }, tree);
  } else if constexpr (PointerNode<T>) {
    if (const auto* target = target_of(tree)) list_contents(*target, path, contents);
  } else {
    for (const auto* entry : sorted_entries(tree)) {
      if constexpr (std::is_convertible_v<typename T::key_type, std::string_view>) {
        list_contents(entry->second, contents.join(path, entry->first), contents);
      } else {
        const std::string number = std::to_string(static_cast<int64_t>(entry->first));
        list_contents(entry->second, contents.join(path, number), contents);
      }
    }
  }
}

template <class Module>
ModuleContents contents_of(const Module& module, bool named = true) {
  static_assert(holds_tensors<Module>(),
                "a module is a tree: declare the struct with LAMINA_TREE(Type, members...)");
  ModuleContents contents = {.named = named};
  list_contents(module, {}, contents);
  return contents;
}

}  // namespace internal
}  // namespace lamina
