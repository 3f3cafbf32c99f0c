// functionalize: a function with views and writes, as one that computes only new values.
#pragma once

#include "lamina/transforms/calling/invocation.h"

namespace lamina {
namespace internal {
void run_functionalize(Tensors inputs, Body body);
}  // namespace internal

// Gives what `f` gives. Inside, no memory changes: each write makes a new value, and each argument
// or captured tensor that was written gets one copy, after `f` has returned. So if `f` throws,
// nothing has changed. Arguments that overlap are views of one base, as they are outside.
template <class F = internal::UnaryFunction>
auto functionalize(F f) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  return transformed<PassAs<Held>>(std::move(f), []<class... Args>(F& function, Args&... args) {
    const std::tuple<Held<Args>...> inputs(held(args)...);
    const Invocation body(inputs, unpacked(function));
    run_functionalize(leaves_of(inputs), body);
    return or_void(body.result());
  });
}

}  // namespace lamina
