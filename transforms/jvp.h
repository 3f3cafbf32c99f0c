// Forward mode.
#pragma once

#include "lamina/core/tree/tree_key.h"
#include "lamina/transforms/calling/invocation.h"

namespace lamina {
namespace internal {

// Returns the tangents of the primary outputs.
TensorList run_jvp(Tensors primals, Tensors tangents, Body body);

// The leaves of `tree`, which is `what` and must have the structure of `model`.
template <class Tree, class Model>
TensorList leaves_like(const char* transform, const char* what, const Tree& tree,
                       const Model& model) {
  if (structure_of(tree) != structure_of(model)) {
    fail(transform, ": the ", what, " must have the structure of the values that they go with: ",
         "the same sizes and keys, and tensors in the same places");
  }
  return leaves_of(tree);
}

}  // namespace internal

// The value of `f` at `primals`, and its derivative in the direction of `tangents`:
//
//   auto [y, dy] = jvp(f, x, dx);
//   auto [y, dy] = jvp(f, std::tuple(a, b), std::tuple(da, db));   // calls f(a, b)
//   auto [y, dy, aux] = jvp(g, x, dx);                             // g returns WithAux
//
// A tangent has the type of its primal. That of an integer tensor is ignored, or given as zeros.
template <class F = internal::UnaryFunction, class Primals, class Tangents>
auto jvp(F&& f, const Primals& primals, const Tangents& tangents) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  const Owned<Primals> inputs = owned(primals);
  const Invocation body(inputs, spread(f));
  const TensorList changes =
      run_jvp(leaves_of(inputs), leaves_like("jvp", "tangents", tangents, inputs), body);
  auto& value = primary(body.result());
  auto tangent = with_leaves(value, changes);
  return and_aux(body.result(), std::move(value), std::move(tangent));
}

}  // namespace lamina
