// A function's derivative at a point, kept as a linear map that can be applied many times.
#pragma once

#include <memory>

#include "lamina/transforms/calling/skeleton.h"
#include "lamina/transforms/jvp.h"

namespace lamina {
namespace internal {

struct Tape;

enum class Direction : uint8_t { kForward, kBackward };

using TapePtr = std::shared_ptr<const Tape>;
void map_sizes(SizeMap map, TapePtr& tape);

struct Linearization {
  TapePtr tape;
  std::vector<Tensor> saved;
};

Linearization run_linearize(const char* transform, Tensors primals, Body body);

// Maps tangents of the inputs to those of the outputs, or cotangents the other way.
TensorList apply_linear(const Linearization& derivative, Direction direction, Tensors given);

// A tree whose leaves are its saved tensors, so that it can be returned from any transform.
template <class From, class To, Direction kDirection>
class LinearMap {
 public:
  LinearMap(Linearization derivative, const From& from, const To& to)
      : derivative_(std::move(derivative)), from_(from), to_(to) {}

  template <class... Trees>
  auto operator()(const Trees&... trees) const {
    constexpr bool kBackward = kDirection == Direction::kBackward;
    const TensorList given =
        leaves_like(kBackward ? "vjp" : "linearize", kBackward ? "cotangents" : "tangents",
                    pack(trees...), *from_);
    return with_leaves(*to_, apply_linear(derivative_, kDirection, given));
  }

  template <class Self>
  requires std::same_as<std::remove_const_t<Self>, LinearMap>
  friend auto lamina_tree_members(Self& self) { return self.members(); }

 private:
  auto members() { return std::tie(derivative_.saved, derivative_.tape, from_, to_); }
  auto members() const { return std::tie(derivative_.saved, derivative_.tape, from_, to_); }

  Linearization derivative_;
  Skeleton<From> from_;
  Skeleton<To> to_;
};

}  // namespace internal

// What `vjp` returns: called with a cotangent like the function's result, it gives one like its
// arguments.
template <class Inputs, class Result>
using Pullback = internal::LinearMap<Result, Inputs, internal::Direction::kBackward>;

// What `linearize` returns: called with tangents like the arguments, it gives one like the result.
template <class Inputs, class Result>
using Pushforward = internal::LinearMap<Inputs, Result, internal::Direction::kForward>;

// The value of `f`, and the transpose of its derivative there:
//
//   auto [y, pullback] = vjp(f, x);       Tensor dx = pullback(dy);
//   auto [y, pullback] = vjp(f, a, b);    auto [da, db] = pullback(dy);
//   auto [y, pullback, aux] = vjp(g, x);  // g returns WithAux
template <class F = internal::UnaryFunction, class... Args>
auto vjp(F&& f, const Args&... args) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  auto inputs = pack(args...);
  const Invocation body(inputs, spread(f));
  Linearization derivative = run_linearize("vjp", leaves_of(inputs), body);
  auto& value = primary(body.result());
  Pullback<decltype(inputs), Owned<decltype(value)>> pullback(std::move(derivative), value, inputs);
  return and_aux(body.result(), std::move(value), std::move(pullback));
}

// The value of `f`, and its derivative there, which gives what `jvp` would without calling `f`:
//
//   auto [y, derivative] = linearize(f, x);   Tensor dy = derivative(dx);
template <class F = internal::UnaryFunction, class... Args>
auto linearize(F&& f, const Args&... args) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  auto inputs = pack(args...);
  const Invocation body(inputs, spread(f));
  Linearization derivative = run_linearize("linearize", leaves_of(inputs), body);
  auto& value = primary(body.result());
  Pushforward<decltype(inputs), Owned<decltype(value)>> map(std::move(derivative), inputs, value);
  return and_aux(body.result(), std::move(value), std::move(map));
}

}  // namespace lamina
