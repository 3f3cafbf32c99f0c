// Jacobians and Hessians.
//
// The block for an output of shape O and an input of shape I has the shape [*O, *I]. For trees, the
// result is the function's result with each tensor replaced by a tree like the arguments; a struct
// whose members thereby change their type becomes a tuple. As in `grad`, the template arguments
// name the arguments to differentiate by, and a WithAux gives {jacobian, aux}.
#pragma once

#include "lamina/transforms/calling/invocation.h"
#include "lamina/transforms/vmap.h"

namespace lamina {
namespace internal {

// Each returns the blocks of the first output by every input, then those of the second, and so on.
using JacobianCore = TensorList(const BatchOptions& options, Tensors primals,
                                const Counts& per_argument, const Slots& others, Body body);
JacobianCore run_jacfwd, run_jacrev;

// `tree` with each leaf replaced by what `make` gives for it, which may be of any one type.
template <class Tree, class Make>
auto substitute(const Tree& tree, const Make& make) {
  const auto inner = [&](const auto& child) { return substitute(child, make); };
  const auto each = [&](const auto&... children) { return std::make_tuple(inner(children)...); };
  if constexpr (!holds_tensors<Tree>()) {
    return tree;
  } else if constexpr (TensorLeaf<Tree>) {
    return make(tree);
  } else if constexpr (kIsA<Tree, std::pair>) {
    return std::make_pair(inner(tree.first), inner(tree.second));
  } else if constexpr (TupleNode<Tree>) {
    return std::apply(each, tree);
  } else if constexpr (StructNode<Tree>) {
    return std::apply(each, lamina_tree_members(tree));
  } else if constexpr (kIsArray<Tree> && !std::is_array_v<Tree>) {
    using Children = std::array<decltype(inner(tree[0])), std::tuple_size_v<Tree>>;
    return std::apply([&](const auto&... children) { return Children{inner(children)...}; }, tree);
  } else if constexpr (OptionalNode<Tree>) {
    return tree ? std::make_optional(inner(*tree)) : std::nullopt;
  } else if constexpr (PointerNode<Tree>) {
    using Child = decltype(inner(*target_of(tree)));
    return target_of(tree) != nullptr ? std::make_shared<Child>(inner(*target_of(tree))) : nullptr;
  } else if constexpr (VariantNode<Tree>) {
    return [&]<size_t... kI>(std::index_sequence<kI...>) {
      std::optional<std::variant<decltype(inner(std::get<kI>(tree)))...>> child;
      ((tree.index() == kI ? void(child.emplace(std::in_place_index<kI>, inner(std::get<kI>(tree))))
                           : void()),
       ...);
      return std::move(child).value();
    }
    (std::make_index_sequence<std::variant_size_v<Tree>>());
  } else if constexpr (MapNode<Tree>) {
    using Child = decltype(inner(tree.begin()->second));
    std::conditional_t<kIsOneOf<Tree, std::map, std::unordered_map>,
                       std::map<typename Tree::key_type, Child>,
                       std::multimap<typename Tree::key_type, Child>>
        children;
    for (const auto& [key, child] : tree) children.emplace(key, inner(child));
    return children;
  } else {
    std::vector<decltype(inner(*std::begin(tree)))> children;
    std::transform(std::begin(tree), std::end(tree), std::back_inserter(children), inner);
    return children;
  }
}

template <class Result, class Inputs>
auto arrange_blocks(const Result& result, const Inputs& inputs, Tensors blocks) {
  if constexpr (std::same_as<Inputs, Tensor>) {
    return with_leaves(result, blocks);
  } else {
    const Slots rows = slots_of(result);
    const size_t width = slots_of(inputs).size();
    return substitute(result, [&](const Tensor& output) {
      if (!output.defined()) return with_leaves(inputs, TensorList(width));
      const size_t row = std::find(rows.begin(), rows.end(), &output) - rows.begin();
      return with_leaves(inputs, blocks.subspan(row * width, width));
    });
  }
}

// The Jacobian, in a WithAux if the function returned one.
template <class Selected, class F, class... Args>
auto jacobian(JacobianCore& core, const BatchOptions& options, F& f, Args&... args) {
  const auto inputs = Selected::pick(args...);
  const Invocation body(inputs, Selected::bind(f, args...));
  const TensorList blocks =
      core(options, leaves_of(inputs), leaf_counts(inputs), Selected::others(args...), body);
  auto arranged = arrange_blocks(primary(body.result()), Selected::unpack(inputs), blocks);
  if constexpr (kIsA<Owned<decltype(body.result())>, WithAux>) {
    return WithAux{std::move(arranged), std::move(body.result().aux)};
  } else {
    return arranged;
  }
}

template <class Selected, class F>
auto jacobian_function(JacobianCore& core, const BatchOptions& options, F f) {
  return transformed<Selected>(std::move(f), [core = &core, options](F& function, auto&... args) {
    auto result = jacobian<Selected>(*core, options, function, args...);
    return and_aux(result, std::move(primary(result)));
  });
}

}  // namespace internal

// By forward mode, one column per input element: best when inputs are few. Blocks have the dtype
// of their output.
template <int... kArguments, class F = internal::UnaryFunction>
auto jacfwd(F f, const BatchOptions& options = {}) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  return jacobian_function<Select<kArguments...>>(run_jacfwd, options, std::move(f));
}

// By reverse mode, one row per output element: best when outputs are few. Blocks have the dtype of
// their input. `f` is called once, outside the batch, so its random ops need no `randomness`.
template <int... kArguments, class F = internal::UnaryFunction>
auto jacrev(F f, const BatchOptions& options = {}) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  return jacobian_function<Select<kArguments...>>(run_jacrev, options, std::move(f));
}

// jacfwd(jacrev(f), options).
template <int... kArguments, class F = internal::UnaryFunction>
auto hessian(F f, const BatchOptions& options = {}) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  using Selected = Select<kArguments...>;
  auto first = transformed<Selected>(std::move(f), [](F& function, auto&... args) {
    return jacobian<Selected>(run_jacrev, {}, function, args...);
  });
  return jacfwd<kArguments...>(std::move(first), options);
}

}  // namespace lamina
