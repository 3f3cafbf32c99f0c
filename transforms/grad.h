// Gradients of functions that return one number.
#pragma once

#include "lamina/transforms/jvp.h"

namespace lamina {
namespace internal {

// Returns the gradient by each of `primals`.
TensorList run_grad(Tensors primals, const Counts& per_argument, const Slots& others, Body body);

// The function's whole result, and the gradient.
template <class Selected, class F, class... Args>
auto result_and_grad(F& f, Args&... args) {
  const auto inputs = Selected::pick(args...);
  const Invocation body(inputs, Selected::bind(f, args...));
  static_assert(std::same_as<Owned<decltype(primary(body.result()))>, Tensor>,
                "grad needs a function that returns a Tensor, or WithAux{tensor, anything}");
  const TensorList slopes =
      run_grad(leaves_of(inputs), leaf_counts(inputs), Selected::others(args...), body);
  return std::make_tuple(std::move(body.result()), with_leaves(Selected::unpack(inputs), slopes));
}

}  // namespace internal

// The gradient of `f`, which returns a 0-dim tensor, by the arguments named, or by the first:
//
//   Tensor dx = grad(f)(x, y);
//   auto [dx, dy] = grad<0, 1>(f)(x, y);
//   auto [dx, aux] = grad(g)(x);   // g returns WithAux{loss, anything}
//
// A gradient has the structure of its argument. An integer tensor in a tree gets zeros.
template <int... kArguments, class F = internal::UnaryFunction>
auto grad(F f) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  using Selected = Select<kArguments...>;
  return transformed<Selected>(std::move(f), [](F& function, auto&... args) {
    auto both = result_and_grad<Selected>(function, args...);
    return and_aux(std::get<0>(both), std::move(std::get<1>(both)));
  });
}

// What `f` returns, a WithAux too, and then its gradient: auto [value, dx] = value_and_grad(f)(x).
template <int... kArguments, class F = internal::UnaryFunction>
auto value_and_grad(F f) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  using Selected = Select<kArguments...>;
  return transformed<Selected>(std::move(f), [](F& function, auto&... args) {
    return result_and_grad<Selected>(function, args...);
  });
}

// The value of `f`, and its Hessian times `vectors`, at about the cost of two gradients:
// auto [value, product] = hvp(f, x, v). As in jvp, an outer tuple is the argument list.
template <class F = internal::UnaryFunction, class Primals, class Vectors>
auto hvp(F&& f, const Primals& primals, const Vectors& vectors) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  auto function = spread(f);
  const auto gradient = [&](Owned<Primals>& x) {
    auto both = result_and_grad<Selection<0>>(function, x);
    return WithAux{std::move(std::get<1>(both)), std::move(std::get<0>(both))};
  };
  auto all = jvp(gradient, std::tuple<Owned<Primals>>(owned(primals)),
                 std::tuple<Owned<Vectors>>(owned(vectors)));
  return std::make_tuple(std::move(std::get<2>(all)), std::move(std::get<1>(all)));
}

}  // namespace lamina
