// Linear systems whose matrix is given by its product with a vector.
#pragma once

#include "lamina/solvers/call.h"

namespace lamina {

// The options of `cg` and `gmres`. Their derivatives solve with the same ones.
struct KrylovOptions {
  // It has converged when the length of b - a(x), which is the residual, is at most `rtol` times
  // that of b, or `atol`. By default `rtol` is 1e-10, or 1e-5 for float32.
  std::optional<double> rtol;
  double atol = 0;
  int64_t max_steps = 10000;
  // GMRES starts again after this many steps, and keeps as many vectors.
  int64_t restart = 30;
  // If false, a failure shows only in the status.
  bool throws = true;
};

namespace internal::solvers {

TensorList run_krylov(LinearMethod method, Code product, Code preconditioner, const Tensor& b,
                      const KrylovOptions& options);

template <class A, class Tree, class M>
auto krylov(LinearMethod method, A& a, const Tree& b, M& preconditioner,
            const KrylovOptions& options) {
  const Packing packing(method == LinearMethod::kCg ? "cg" : "gmres", b);
  const auto eased = [&](Tensors v) -> TensorList {
    if constexpr (std::is_null_pointer_v<std::remove_const_t<M>>) {
      return {};
    } else {
      return {packing.mapped(preconditioner, v[0])};
    }
  };
  return packing.solution(run_krylov(
      method, [&](Tensors v) { return TensorList{packing.mapped(a, v[0])}; }, eased,
      packing.start(), options));
}

}  // namespace internal::solvers

// The x with a(x) = b, by conjugate gradients. `a` maps trees like `b` linearly, and is symmetric
// and positive definite. So is the preconditioner, which should be near the inverse of `a`.
template <class A, class Tree, class M>
auto cg(A&& a, const Tree& b, M&& preconditioner, const KrylovOptions& options) {
  return internal::solvers::krylov(LinearMethod::kCg, a, b, preconditioner, options);
}
template <class A, class Tree>
auto cg(A&& a, const Tree& b, const KrylovOptions& options = {}) {
  return cg(a, b, nullptr, options);
}

// The same for any linear `a` and preconditioner, by restarted GMRES.
template <class A, class Tree, class M>
auto gmres(A&& a, const Tree& b, M&& preconditioner, const KrylovOptions& options) {
  return internal::solvers::krylov(LinearMethod::kGmres, a, b, preconditioner, options);
}
template <class A, class Tree>
auto gmres(A&& a, const Tree& b, const KrylovOptions& options = {}) {
  return gmres(a, b, nullptr, options);
}

}  // namespace lamina
