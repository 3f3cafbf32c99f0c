// The templated front end that all transforms share. It turns a user's function on trees into a
// Body on lists of tensors, so that each transform is implemented once, with no templates.
#pragma once

#include <functional>

#include "absl/functional/function_ref.h"
#include "lamina/transforms/calling/tree_copy.h"

namespace lamina {

// What a function returns to have only `value` differentiated, and `aux` passed through.
template <class Primary, class Aux>
struct WithAux {
  Primary value;
  Aux aux;

  // For Lamina's own use: they make it a tree.
  friend auto lamina_tree_members(WithAux& self) { return std::tie(self.value, self.aux); }
  friend auto lamina_tree_members(const WithAux& self) { return std::tie(self.value, self.aux); }
};
template <class Primary, class Aux>
WithAux(Primary, Aux) -> WithAux<internal::Owned<Primary>, internal::Owned<Aux>>;

namespace internal {

// The default type of a transform's function, which lets an overloaded op be named: grad(sin).
using UnaryFunction = Tensor (*)(const Tensor&);

// The type of an argument, with any std::ref removed.
template <class Arg>
using Unwrapped = std::remove_reference_t<decltype(unwrapped(std::declval<Arg&>()))>;

// `Passing` says how a transform hands its arguments to `F`.
template <class F, class Passing, class... Args>
concept Accepts = Passing::template accepts<F, Unwrapped<Args>...>();

// The callable that a transform returns. It takes the arguments of `F`, which may be mutable.
template <class Passing, class F, class Run>
class Transformed {
 public:
  Transformed(F f, Run run) : f_(std::move(f)), run_(std::move(run)) {}

  template <class... Args>
  requires Accepts<F, Passing, Args...>
  auto operator()(Args&&... args) const { return run_(f_, unwrapped(args)...); }

  // Lets `compile` inspect `f_`, the only state that can change between calls.
  friend const F& lamina_inner_function(const Transformed& self) { return self.f_; }

 private:
  mutable F f_;
  Run run_;
};

template <class Passing, class F, class Run>
Transformed<Passing, F, Run> transformed(F f, Run run) {
  return {std::move(f), std::move(run)};
}

// The function gets each argument as a `Passed<Arg>`.
template <template <class> class Passed>
struct PassAs {
  template <class F, class... Args>
  static constexpr bool accepts() {
    return std::is_invocable_v<F&, Passed<Args>&...>;
  }
};

// Stands for a void result.
struct Nothing {};

template <class F, class... Args>
auto call_owned(F& f, Args&... args) {
  using Result = std::invoke_result_t<F&, Args&...>;
  if constexpr (std::is_void_v<Result>) {
    std::invoke(f, args...);
    return Nothing();
  } else {
    return Owned<Result>(std::invoke(f, args...));
  }
}

template <class Result>
auto or_void(Result& result) {
  if constexpr (!std::same_as<Result, Nothing>) return std::move(result);
}

// The part of a result that is differentiated.
template <class Result>
auto& primary(Result& result) {
  if constexpr (kIsA<std::remove_const_t<Result>, WithAux>) {
    return result.value;
  } else {
    return result;
  }
}

// The values alone or in a tuple, followed by the aux of `result` if it has one.
template <class Result, class First, class... Rest>
auto and_aux(Result& result, First first, Rest... rest) {
  if constexpr (kIsA<Result, WithAux>) {
    return std::make_tuple(std::move(first), std::move(rest)..., std::move(result.aux));
  } else if constexpr (sizeof...(Rest) > 0) {
    return std::make_tuple(std::move(first), std::move(rest)...);
  } else {
    return first;
  }
}

using Counts = absl::InlinedVector<size_t, 4>;

// How many leaves each element of a tuple has. Any other tree counts each leaf by itself.
template <class Tree>
Counts leaf_counts(const Tree& tree) {
  if constexpr (TupleNode<Tree>) {
    return std::apply([](const auto&... parts) { return Counts{slots_of(parts).size()...}; }, tree);
  } else {
    return Counts(slots_of(tree).size(), 1);
  }
}

// The leaves of a function's result, which the transform rebinds to what its caller is to get.
struct Outputs {
  Slots slots;
  // How many leading slots are differentiated. The rest are aux.
  size_t primary;
  Counts parts;
};

// Calls the function with these leaves in its arguments. The outputs last until the next call.
using Body = absl::FunctionRef<Outputs(Tensors)>;

// A Body that calls `call` with a copy of the tree `inputs`, and keeps the result.
template <class Inputs, class F>
class Invocation {
 public:
  using Result = decltype(call_owned(std::declval<F&>(), std::declval<Inputs&>()));

  Invocation(const Inputs& inputs, F call) : inputs_(inputs), call_(std::move(call)) {}

  Outputs operator()(Tensors leaves) const {
    static_assert(!kHasReferences<Result>, "return a tree by value, and not by std::ref");
    auto copy = with_leaves(inputs_, leaves);
    // What a result points at may be the caller's own, whose leaves must stay as they are.
    if constexpr ((pointers_in<Result>() & kShared) != 0) {
      result_.emplace(copy_tree(call_owned(call_, root_of<Inputs>(copy))));
    } else {
      result_.emplace(call_owned(call_, root_of<Inputs>(copy)));
    }
    const Result& result = *result_;
    return {slots_of(result), slots_of(primary(result)).size(), leaf_counts(result)};
  }

  Result& result() const { return *result_; }

 private:
  const Inputs& inputs_;
  mutable F call_;
  mutable std::optional<Result> result_;
};

template <int kOne, int... kAll>
inline constexpr int kTimesNamed = ((kAll == kOne ? 1 : 0) + ...);

template <int... kSelected>
concept NoArgumentIsNamedTwice = ((kTimesNamed<kSelected, kSelected...> == 1) && ...);

// The arguments by which a derivative is taken. They are copied; the others go by reference.
template <int... kSelected>
requires NoArgumentIsNamedTwice<kSelected...>
class Selection {
  static constexpr std::array<int, sizeof...(kSelected)> kPositions = {kSelected...};
  static constexpr size_t rank_of(size_t position) {
    return std::find(kPositions.begin(), kPositions.end(), static_cast<int>(position)) -
           kPositions.begin();
  }

  template <size_t kPosition, class Arg>
  using Passed = std::conditional_t<(rank_of(kPosition) < kPositions.size()), Owned<Arg>&, Arg&>;

 public:
  template <class F, class... Args>
  static constexpr bool accepts() {
    return []<size_t... kI>(std::index_sequence<kI...>) {
      return std::is_invocable_v<F&, Passed<kI, Args>...>;
    }
    (std::index_sequence_for<Args...>());
  }

  // A tuple of copies of the selected arguments.
  template <class... Args>
  static auto pick(const Args&... args) {
    static_assert(((kSelected >= 0 && kSelected < static_cast<int>(sizeof...(Args))) && ...),
                  "the call has no such argument");
    using All = std::tuple<Owned<const Args>...>;
    static_assert((holds_tensors<std::tuple_element_t<kSelected, All>>() && ...),
                  "a derivative is taken by tensors: use tensor(x) for a number, and declare a "
                  "struct with LAMINA_TREE");
    return std::tuple<std::tuple_element_t<kSelected, All>...>(
        owned(std::get<kSelected>(std::tie(args...)))...);
  }

  // The tree that a derivative is shaped like: the one selected argument, or the tuple of several.
  template <class Picked>
  static auto& unpack(Picked& picked) {
    if constexpr (sizeof...(kSelected) == 1) {
      return std::get<0>(picked);
    } else {
      return picked;
    }
  }

  // The leaves of the arguments that are not selected.
  template <class... Args>
  static Slots others(const Args&... args) {
    Slots slots;
    SlotFinder<true> finder = {{}, slots};
    size_t position = 0;
    ((rank_of(position++) == kPositions.size() ? walk(args, finder) : void()), ...);
    return slots;
  }

  // `f` as a function of the picked tuple.
  template <class F, class... Args>
  static auto bind(F& f, Args&... args) {
    return [&](auto& picked) {
      return [&]<size_t... kI>(std::index_sequence<kI...>) {
        return call_owned(f, choose<kI>(picked, args)...);
      }
      (std::index_sequence_for<Args...>());
    };
  }

 private:
  template <size_t kPosition, class Picked, class Arg>
  static auto& choose(Picked& picked, Arg& arg) {
    if constexpr (rank_of(kPosition) < kPositions.size()) {
      return std::get<rank_of(kPosition)>(picked);
    } else {
      return arg;
    }
  }
};

// No argument named means argument 0.
template <int... kSelected>
using Select = std::conditional_t<sizeof...(kSelected) == 0, Selection<0>, Selection<kSelected...>>;

// `f` as a function of the tuple of its arguments.
template <class F>
auto unpacked(F& f) {
  return [&](auto& inputs) {
    return std::apply([&](auto&... args) { return call_owned(f, args...); }, inputs);
  };
}

template <class F, class Tuple>
inline constexpr bool kTakesElements = false;
template <class F, class... T>
inline constexpr bool kTakesElements<F, std::tuple<T...>> = std::is_invocable_v<F&, T&...>;

// `f` as a function of one tree, in which an outer tuple is the argument list.
template <class F>
auto spread(F& f) {
  return [&]<class Inputs>(Inputs& inputs) {
    if constexpr (kTakesElements<F, Inputs>) {
      return unpacked(f)(inputs);
    } else {
      return call_owned(f, inputs);
    }
  };
}

// A copy of one argument, or a tuple of several.
template <class First, class... Rest>
auto pack(const First& first, const Rest&... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return owned(first);
  } else {
    return std::tuple<Owned<const First>, Owned<const Rest>...>(owned(first), owned(rest)...);
  }
}

// A copy of an argument that has tensors, and a reference to any other.
template <class Arg>
using Held = std::conditional_t<holds_tensors<Arg>(), Owned<Arg>, Arg&>;

template <class Arg>
Held<Arg> held(Arg& arg) {
  if constexpr (holds_tensors<Arg>()) {
    return owned(arg);
  } else {
    return arg;
  }
}

}  // namespace internal
}  // namespace lamina
