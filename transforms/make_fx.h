// make_fx: a function as a graph that can be read, edited and run.
#pragma once

#include "lamina/transforms/trace.h"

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
  requires(std::convertible_to<Args&, Inputs>&&...) auto operator()(Args&&... args) const {
    const std::tuple<Inputs...> inputs(args...);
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
    return outcome_.deliver(results, sizes, args...);
  }

  // The rest is for Lamina's own use.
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
    const std::tuple<Owned<Args>...> inputs(args...);
    TreeKey key = key_of(inputs);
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
