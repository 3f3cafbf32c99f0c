// make_fx: a function as a graph that can be read, edited and run.
#pragma once

#include "lamina/transforms/calling/outcome.h"
#include "lamina/transforms/script/trace.h"

namespace lamina {

// What happens to each op while `make_fx` traces.
enum class TraceMode : uint8_t {
  kReal,      // Ops are also computed, so values can be printed and a bad index is found at once.
  kFake,      // Only shape rules run.
  kSymbolic,  // As kFake, and every size and SymInt argument is a symbol.
};

// The options of `make_fx`.
struct TraceOptions {
  TraceMode mode = TraceMode::kReal;
};

namespace internal {
TensorList replay(const Program& program, Tensors inputs, const Shape& integers,
                  SymbolValues& sizes);

// An argument of a call, as the type that was traced.
template <class Input, class Arg>
using AsInput =
    std::conditional_t<std::same_as<std::remove_const_t<Arg>, Input>, const Input&, Input>;

// What an Outcome keeps of a changed argument. What a std::ref refers to does not outlive the
// trace.
template <class Arg>
using Changed = std::conditional_t<kHasReferences<Owned<Arg>>, Nothing, Owned<Arg>>;

template <class Arg>
std::optional<Changed<Arg>> if_changed(Owned<Arg>& now, const Fingerprint<true>& before) {
  if (Fingerprint<true>(now) == before) return std::nullopt;
  if constexpr (kHasReferences<Owned<Arg>>) {
    fail("make_fx: the function changed an argument that has a std::ref, other than by a write");
  } else {
    return std::move(now);
  }
}

// Traces `f` on copies of `args`. Gives the program and the Outcome.
template <class F, class... Args>
auto trace_call(const TraceRequest& request, F& f, Args&... args) {
  using Inputs = std::tuple<Owned<Args>...>;
  auto copy = copy_tree(Inputs(owned(args)...));
  Inputs& inputs = root_of<Inputs>(copy);
  IntegerFinder<true> finder;
  walk(inputs, finder);
  const Invocation body(inputs, [&](Inputs& now) {
    return [&]<size_t... kI>(std::index_sequence<kI...>) {
      const std::array<Fingerprint<true>, sizeof...(Args)> before = {
          Fingerprint<true>(std::get<kI>(now))...};
      auto result = call_owned(f, static_cast<CopyOf<Args>&>(std::get<kI>(now))...);
      return Outcome<decltype(result), Changed<Args>...>{
          std::move(result), {if_changed<Args>(std::get<kI>(now), before[kI])...}};
    }
    (std::index_sequence_for<Args...>());
  });
  Program program(request, leaves_of(inputs), finder.integers, body);
  return std::pair(std::move(program), std::move(body.result()));
}

}  // namespace internal

// What make_fx gives. It is called like the function, under any transform too, with tensors of the
// traced types, or sizes that keep a symbolic graph's guards, and the traced host values.
// It keeps the captured tensors, and sees writes to them.
template <class Outcome, class... Inputs>
class Traced {
 public:
  // The traced graph. An edit changes what a call computes.
  Graph& graph() { return program_.graph; }
  const Graph& graph() const { return program_.graph; }

  // Runs the graph on these arguments.
  template <class... Args>
  requires(std::convertible_to<Args&,
                               internal::AsInput<Inputs, std::remove_reference_t<Args>>>&&...) auto
  operator()(Args&&... args) const {
    const std::tuple<internal::AsInput<Inputs, std::remove_reference_t<Args>>...> inputs(args...);
    const internal::TreeKey key = internal::key_of(inputs);
    if (!key.equal_but_for_integers(key_)) {
      internal::fail(
          "make_fx: the arguments differ from those traced in their structure or in a "
          "host value, which the graph holds as a constant.\n"
          "  Pass the value as a tensor, trace again, or use compile().");
    }
    SymbolValues sizes;
    internal::TensorList results =
        internal::replay(program_, internal::leaves_of(inputs), key.integers(), sizes);
    Outcome outcome = internal::with_leaves(outcome_, results);
    if (sizes.symbols() != nullptr) {
      internal::map_tree_sizes([&](SymInt size) { return sizes(size); }, outcome);
    }
    return outcome.deliver(/*whole=*/false, args...);
  }

  // The rest is for Lamina's own use.
  friend void lamina_is_graph(const Traced& /*self*/) {}
  const internal::Program& program() const { return program_; }
  Traced(internal::TreeKey key, internal::Program program, Outcome outcome)
      : key_(std::move(key)), program_(std::move(program)), outcome_(std::move(outcome)) {}

 private:
  internal::TreeKey key_;
  internal::Program program_;
  Outcome outcome_;
};

// Traces `f` on the arguments that follow:
//
//   auto traced = make_fx(f)(x);
//   std::cout << traced.graph();
//   Tensor y = traced(other);
//
// Tracing changes no tensor, argument or generator; each run does. Reading a tensor's value on the
// host while tracing throws TraceError.
template <class F = internal::UnaryFunction>
auto make_fx(F f, const TraceOptions& options = {}) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  return transformed<PassAs<CopyOf>>(std::move(f), [options]<class... Args>(F& function,
                                                                            Args&... args) {
    const std::tuple<Owned<Args>...> inputs(owned(args)...);
    TreeKey key = comparable_key_of("make_fx", inputs);
    std::optional<Dynamism> all;
    if (options.mode == TraceMode::kSymbolic)
      all.emplace(leaves_of(inputs), key.integers().size(), true);
    auto traced = trace_call({"make_fx", options.mode == TraceMode::kReal, all ? &*all : nullptr},
                             function, args...);
    return Traced<decltype(traced.second), Owned<Args>...>(std::move(key), std::move(traced.first),
                                                           std::move(traced.second));
  });
}

}  // namespace lamina
