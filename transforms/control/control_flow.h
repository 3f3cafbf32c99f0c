// Branches and loops on tensor data, and recomputation. Each traces its functions once, whatever
// the data and the trip count, and is one op to every transform.
//
// The functions may capture any tensor, and may draw random numbers. They cannot read a value on
// the host. Those of cond, while_loop and scan may write only to tensors that they made. As in jvp,
// an outer tuple of operands, or a while_loop's state, is the argument list.
#pragma once

#include "lamina/core/tree/tree_key.h"
#include "lamina/transforms/levels/lists.h"

namespace lamina {

// The options of `while_loop`.
struct WhileOptions {
  // The loop stops after this many steps at the latest.
  std::optional<SymInt> max_steps;
};

// The options of `scan`.
struct ScanOptions {
  // Go from the last entry to the first. Each output keeps the place of its entry.
  bool reverse = false;
  // The number of steps. It is needed only if `xs` holds no tensor.
  std::optional<SymInt> length;
};

// The options of `associative_scan`.
struct AssociativeScanOptions {
  // The dim to run along, and whether to start from its end.
  int64_t dim = 0;
  bool reverse = false;
};

namespace internal {

using Thunk = absl::FunctionRef<TensorList()>;

TensorList cond_lists(const Tensor& predicate, Thunk if_true, Thunk if_false);
// The first tensor of `state` is the loop's condition.
TensorList while_lists(ListFunction step, Tensors state, std::optional<SymInt> max_steps);
// `step` takes the carry and one entry of each of `xs`, and gives the carry and then its outputs.
TensorList scan_lists(ListFunction step, Tensors carry, Tensors xs, const ScanOptions& options);
TensorList checkpoint_lists(Thunk f);
using Branch = absl::FunctionRef<TensorList(size_t)>;
TensorList switch_lists(const Tensor& index, size_t count, Branch branch);
TensorList associative_scan_lists(absl::FunctionRef<TensorList(Tensors, Tensors)> join, Tensors xs,
                                  const AssociativeScanOptions& options);

// Checks that `predicate` is a bool tensor of one element, and reshapes it to 0-dim.
Tensor as_predicate(const char* op, const Tensor& predicate);

// The leaves of `tree`, which must be like `model` in its structure and its host values.
template <class Tree>
TensorList leaves_alike(const char* op, const char* what, const Tree& tree, const Tree& model) {
  if (comparable_key_of(op, tree) != key_of(model)) {
    fail(op, ": ", what, " must have the same structure and host values.\n",
         "  Hold a value that varies in a tensor.");
  }
  return leaves_of(tree);
}

// Calls `f` on the operands, or on the elements of a lone tuple.
template <class F, class... Args>
auto call_spread(F& f, Args&... args) {
  if constexpr (sizeof...(Args) == 1 && (kIsA<std::remove_const_t<Args>, std::tuple> && ...)) {
    auto inputs = pack(args...);
    return spread(f)(inputs);
  } else {
    return call_owned(f, args...);
  }
}

// Calls `visit` with entry `i` of a tuple or a vector.
template <class List, class Visit>
void visit_entry(const List& list, size_t i, Visit visit) {
  if constexpr (kIsA<List, std::tuple>) {
    std::apply([&](const auto&... each) { ((i-- == 0 ? visit(each) : void()), ...); }, list);
  } else {
    visit(list[i]);
  }
}

}  // namespace internal

// if_true(operands...) where the one element of the bool `predicate` holds, and otherwise
// if_false(operands...). The two must give the same types. Only the branch that is taken runs, so
// the other raises no error and adds nothing to a derivative, for each example of a vmap too.
template <class True, class False, class... Args>
auto cond(const Tensor& predicate, True&& if_true, False&& if_false, Args&&... operands) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  using Result = decltype(call_spread(if_true, operands...));
  std::optional<Result> model;
  const TensorList leaves = cond_lists(
      as_predicate("cond", predicate),
      [&] { return leaves_of(model.emplace(call_spread(if_true, operands...))); },
      [&] {
        return leaves_alike<Result>("cond", "the results of the two branches",
                                    call_spread(if_false, operands...), *model);
      });
  Result result = with_leaves(*model, leaves);
  return or_void(result);
}

// `cond` with many branches: it calls the one that the one element of the integer `index` names.
// `branches` is a tuple of functions, or a vector or array of them. An index out of range throws.
template <class Branches, class... Args>
auto switch_on(const Tensor& index, const Branches& branches, Args&&... operands) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  const auto [count, first] = [&] {
    if constexpr (kIsA<Branches, std::tuple>) {
      return std::pair(std::tuple_size_v<Branches>, &std::get<0>(branches));
    } else {
      return std::pair(std::size(branches), std::data(branches));
    }
  }();
  using Result = decltype(call_spread(*first, operands...));
  std::optional<Result> model;
  const TensorList leaves = switch_lists(index, count, [&](size_t i) {
    TensorList own;
    visit_entry(branches, i, [&](const auto& branch) {
      const Result result = call_spread(branch, operands...);
      own = leaves_alike<Result>("switch_on", "the results of the branches", result,
                                 model ? *model : model.emplace(result));
    });
    return own;
  });
  Result result = with_leaves(*model, leaves);
  return or_void(result);
}

// while (condition(state)) state = body(state), where the condition is a bool tensor of one element
// and the state keeps its types. Under vmap, each example stops when its own condition fails.
template <class Condition, class Body, class State>
auto while_loop(Condition&& condition, Body&& body, const State& initial,
                const WhileOptions& options = {}) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  using Tree = Owned<State>;
  Tree model = owned(initial);
  const auto with_condition = [&](Tree& state) {
    return list_of({as_predicate("while_loop", spread(condition)(state))},
                   leaves_alike("while_loop", "the state before and after a step", state, model));
  };
  const auto step = [&](Tensors leaves) {
    Tree state = with_leaves(model, leaves.subspan(1));
    Tree next = spread(body)(state);
    return with_condition(next);
  };
  const TensorList last = while_lists(step, with_condition(model), options.max_steps);
  return with_leaves(model, Tensors(last).subspan(1));
}

// A loop over the first dim of the tensors of `xs`. `f(carry, x)` gives {the next carry, y}, and
// the result is {the last carry, the ys stacked}:
//
//   auto add = [](const Tensor& c, const Tensor& x) { return std::tuple(c + x, c + x); };
//   auto [total, sums] = scan(add, zero, xs);
//
// The carry keeps its types. std::tuple() stands for no xs, or no y.
template <class F, class Carry, class Xs>
auto scan(F&& f, const Carry& initial, const Xs& xs, const ScanOptions& options = {}) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  const Owned<Carry> carry = owned(initial);
  const Owned<Xs> entries = owned(xs);
  using Both = decltype(call_owned(f, std::declval<Owned<Carry>&>(), std::declval<Owned<Xs>&>()));
  static_assert(TupleNode<Both>,
                "scan needs a function that returns a tuple or a pair: {carry, y}");
  std::optional<std::tuple_element_t<1, Both>> ys;
  const TensorList first = leaves_of(carry);
  const auto step = [&](Tensors leaves) {
    auto now = with_leaves(carry, leaves.first(first.size()));
    auto x = with_leaves(entries, leaves.subspan(first.size()));
    const Both both = call_owned(f, now, x);
    return list_of(leaves_alike<Owned<Carry>>("scan", "the carry before and after a step",
                                              std::get<0>(both), carry),
                   leaves_of(ys.emplace(owned(std::get<1>(both)))));
  };
  const TensorList all = scan_lists(step, first, leaves_of(entries), options);
  return std::make_tuple(with_leaves(carry, Tensors(all).first(first.size())),
                         with_leaves(*ys, Tensors(all).subspan(first.size())));
}

// The running totals of `xs` under the associative `join(earlier, later)`, which takes and gives
// trees like `xs`:
//
//   auto products = associative_scan([](auto a, auto b) { return matmul(b, a); }, matrices);
//
// `join` gets many entries at once, along the first dim. It is called about 2 log2(n) times, and
// not traced, so this is many ops to a transform. In reverse, `earlier` is what lies nearer the
// end.
template <class Join, class Xs>
auto associative_scan(Join&& join, const Xs& xs, const AssociativeScanOptions& options = {}) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  const Owned<Xs> model = owned(xs);
  const auto on_leaves = [&](Tensors first, Tensors second) {
    auto earlier = with_leaves(model, first);
    auto later = with_leaves(model, second);
    return leaves_alike<Owned<Xs>>("associative_scan", "the operands and the result",
                                   call_owned(join, earlier, later), model);
  };
  return with_leaves(model, associative_scan_lists(on_leaves, leaves_of(model), options));
}

// f(args...), of which reverse mode keeps only the tensors that go in. The backward pass computes
// the rest again, with the same random draws. The results are never views.
template <class F = internal::UnaryFunction, class First, class... Rest>
auto checkpoint(F&& f, First&& first, Rest&&... rest) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  std::optional<decltype(call_owned(f, first, rest...))> model;
  const TensorList leaves =
      checkpoint_lists([&] { return leaves_of(model.emplace(call_owned(f, first, rest...))); });
  auto result = with_leaves(*model, leaves);
  return or_void(result);
}

// The curried form: checkpoint(f)(args...).
template <class F = internal::UnaryFunction>
auto checkpoint(F f) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  return transformed<PassAs<std::type_identity_t>>(std::move(f), [](F& function, auto&... args) {
    return checkpoint([&](Nothing) { return call_owned(function, args...); }, Nothing());
  });
}

}  // namespace lamina
