// Tracing a function into a graph, and running that in its place: what make_fx and compile share.
#pragma once

#include <memory>

#include "lamina/core/tree_key.h"
#include "lamina/graph/interpret.h"
#include "lamina/transforms/invocation.h"
#include "lamina/transforms/signature.h"
#include "lamina/transforms/skeleton.h"

namespace lamina {

namespace internal {

struct TraceRequest {
  const char* transform;
  // Compute each op too.
  bool real = false;
  // Null for a trace with no symbols.
  const Dynamism* dynamism = nullptr;
};

// A traced function on lists of tensors. Its sources are the graph's inputs and then its captures.
class Program {
 public:
  // Runs `body` on a fresh stack of levels. Nothing outside changes. `integers` are the SymInts in
  // its arguments, and are made symbols as asked. Its outputs are left with only their types.
  Program(const TraceRequest& request, Tensors inputs, absl::Span<SymInt* const> integers,
          Body body);

  // Whether the graph holds for a call, as in Signature::match. If so, `sizes` is ready for a run.
  bool accepts(Tensors sources, const Shape& integers, bool strict, SymbolValues& sizes,
               std::string* why) const;

  // Has `compute` run the graph, and then makes its writes and returns its results.
  TensorList run(Tensors sources, SymbolValues& sizes,
                 absl::FunctionRef<TensorList()> compute) const;

  size_t result_count() const;
  // Whether it makes no write, and no result is a view of a source or of another.
  bool only_computes() const;

  Signature signature;
  Graph graph;
  std::vector<Tensor> captured;

 private:
  struct Aliasing;

  TensorList finish(Tensors sources, SymbolValues& sizes, TensorList computed) const;

  std::shared_ptr<const Aliasing> aliasing_;
};

// Gives the draws of an abandoned run back, unless another thread has drawn since.
void rewind(const Draws& draws);

// The SymInts of a tree, in the order of TreeKey::integers.
struct IntegerFinder : TreeVisitor {
  static constexpr bool kSeesHostValues = true;
  template <class T>
  void host(const T& value) {
    if constexpr (std::same_as<T, SymInt>) {
      integers.push_back(const_cast<SymInt*>(&value));
    } else if constexpr (std::same_as<T, Shape>) {
      for (const SymInt& size : value) host(size);
    }
  }
  std::vector<SymInt*> integers;
};

// Copies the members that a tree declares, and leaves a struct's others alone.
template <class Tree>
void assign_tree(Tree& target, const Tree& source) {
  if constexpr (StructNode<Tree>) {
    auto to = lamina_tree_members(target);
    const auto from = lamina_tree_members(source);
    [&]<size_t... kI>(std::index_sequence<kI...>) {
      (assign_tree(std::get<kI>(to), std::get<kI>(from)), ...);
    }
    (std::make_index_sequence<std::tuple_size_v<decltype(to)>>());
  } else if constexpr (std::is_copy_assignable_v<Tree>) {
    target = source;
  }
}

// All that a call leaves behind: its result, and each argument that it changed other than by
// writing to a tensor. It is a tree, so its tensors become the graph's outputs.
template <class Result, class... Inputs>
struct Outcome {
  Result result;
  std::tuple<std::optional<Inputs>...> changed;

  friend auto lamina_tree_members(Outcome& self) { return std::tie(self.result, self.changed); }
  friend auto lamina_tree_members(const Outcome& self) {
    return std::tie(self.result, self.changed);
  }

  // Ends a call that was made with `args`, whose graph gave `leaves`.
  template <class... Args>
  auto deliver(TensorList& leaves, SymbolValues& sizes, Args&... args) const {
    if constexpr (std::same_as<Result, Tensor>) {
      const auto none = [](const auto&... now) { return !(now.has_value() || ...); };
      if (leaves.size() == 1 && std::apply(none, changed)) return Tensor(std::move(leaves[0]));
    }
    Outcome outcome = with_leaves(*this, leaves);
    if (sizes.symbols() != nullptr)
      map_tree_sizes([&](SymInt size) { return sizes(size); }, outcome);
    const auto write_back = []<class Arg, class Input>(Arg& arg, const std::optional<Input>& now) {
      if constexpr (std::same_as<Arg, Input>) {
        if (now) assign_tree(arg, *now);
      }
    };
    std::apply([&](const auto&... now) { (write_back(args, now), ...); }, outcome.changed);
    return or_void(outcome.result);
  }
};

// A copy of an argument that is const if the argument is.
template <class Arg>
using CopyOf = std::conditional_t<std::is_const_v<Arg>, const Owned<Arg>, Owned<Arg>>;

template <class F, class... Args>
using OutcomeOf =
    Outcome<decltype(call_owned(std::declval<F&>(), std::declval<CopyOf<Args>&>()...)),
            Owned<Args>...>;

bool same_handles(Tensors a, Tensors b);

template <class Tree>
std::optional<Tree> if_changed(const Tree& now, const Tree& before) {
  if (key_of(now) == key_of(before) && same_handles(leaves_of(now), leaves_of(before))) return {};
  return now;
}

// Traces `f` on copies of `args`.
template <class F, class... Args>
std::pair<Program, OutcomeOf<F, Args...>> trace_call(const TraceRequest& request, F& f,
                                                     Args&... args) {
  using Inputs = std::tuple<Owned<Args>...>;
  Inputs inputs(args...);
  IntegerFinder finder;
  walk(inputs, finder);
  const Invocation body(inputs, [&](Inputs& now) {
    const Inputs before = now;
    return [&]<size_t... kI>(std::index_sequence<kI...>) {
      auto result = call_owned(f, static_cast<CopyOf<Args>&>(std::get<kI>(now))...);
      return OutcomeOf<F, Args...>{std::move(result),
                                   {if_changed(std::get<kI>(now), std::get<kI>(before))...}};
    }
    (std::index_sequence_for<Args...>());
  });
  Program program(request, leaves_of(inputs), finder.integers, body);
  return {std::move(program), std::move(body.result())};
}

}  // namespace internal
}  // namespace lamina
