// make_fx: a function as a graph that can be read, edited and run.
#pragma once

#include "lamina/transforms/trace.h"

namespace lamina {

struct TraceOptions {
  TraceMode mode = TraceMode::kReal;
};

namespace internal {
TensorList replay(const Program& program, Tensors inputs, Tensors captured);
}  // namespace internal

// What make_fx gives. It is called like the function, under any transform too, with tensors of the
// traced types and the traced host values. It keeps the captured tensors, and sees writes to them.
template <class Outcome, class... Inputs>
class Traced {
 public:
  Graph& graph() { return program_.graph; }
  const Graph& graph() const { return program_.graph; }

  template <class... Args>
  requires(std::convertible_to<Args&, Inputs>&&...) auto operator()(Args&&... args) const {
    const std::tuple<Inputs...> inputs(args...);
    if (internal::key_of(inputs) != key_) {
      internal::fail(
          "make_fx: the arguments differ from those traced in their structure or in a "
          "host value, which the graph holds as a constant.\n"
          "  Pass the value as a tensor, trace again, or use compile().");
    }
    return outcome_.deliver(internal::replay(program_, internal::leaves_of(inputs), captured_),
                            args...);
  }

  // For Lamina's own use.
  Traced(internal::TreeKey key, internal::Program program, Outcome outcome,
         std::vector<Tensor> captured)
      : key_(std::move(key)),
        program_(std::move(program)),
        outcome_(std::move(outcome)),
        captured_(std::move(captured)) {}

 private:
  internal::TreeKey key_;
  internal::Program program_;
  Outcome outcome_;
  std::vector<Tensor> captured_;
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
  return transformed<PassAs<CopyOf>>(
      std::move(f), [options]<class... Args>(F& function, Args&... args) {
        std::vector<Tensor> captured;
        TreeKey key = key_of(std::tuple<Owned<Args>...>(args...));
        auto traced = trace_call("make_fx", options.mode, captured, function, args...);
        return Traced<decltype(traced.second), Owned<Args>...>(
            std::move(key), std::move(traced.first), std::move(traced.second), std::move(captured));
      });
}

}  // namespace lamina
