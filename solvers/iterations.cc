#include "lamina/solvers/iterations.h"

#include "lamina/ops/linalg/matrices.h"

namespace lamina::internal::solvers {
namespace {

using X = const Tensor&;

// A cycle takes a residual of length 1, the length to bring it to, and the steps so far. It gives
// the correction and the steps.
using Cycle = absl::FunctionRef<std::tuple<Tensor, Tensor>(X, X, X)>;

// The residual that a cycle updates drifts from the true one, so only that decides.
Iterate in_cycles(LinearMap product, X b, const Settings& settings, Cycle cycle) {
  const Tensor size = vector_norm(b);
  const Tensor goal = maximum(size * settings.rtol, settings.atol);
  const auto status_of = [&](X residual, X improves) {
    return where(~isfinite(residual), SolverStatus::kNotFinite,
                 where(residual <= goal, SolverStatus::kConverged,
                       where(improves, kRunning, SolverStatus::kStalled)));
  };
  const auto next = [&](const Iterate& now, X r) {
    const auto [correction, steps] = cycle(r / now.residual, goal / now.residual, now.steps);
    const Tensor x = now.x + correction * now.residual;
    Tensor rest = b - product(x);
    const Tensor residual = vector_norm(rest);
    const Tensor improves = (residual < now.residual) | (steps >= settings.max_steps);
    return std::tuple(Iterate{x, status_of(residual, improves), steps, residual}, std::move(rest));
  };
  const auto goes_on = [&](const Iterate& now, X /*r*/) {
    return (now.status == kRunning) & (now.steps < settings.max_steps);
  };
  const Iterate first = {zeros_like(b), status_of(size, size > 0), count_for(b, 0), size};
  return std::get<0>(while_loop(goes_on, next, std::tuple(first, b)));
}

struct Descent {
  Tensor x, r, direction, energy, steps;
};
LAMINA_TREE(Descent, x, r, direction, energy, steps);

// The rotations so far are one matrix, whose first column is the rotated right-hand side.
struct Arnoldi {
  Tensor k, basis, rotations, triangle, left;
};
LAMINA_TREE(Arnoldi, k, basis, rotations, triangle, left);

Tensor row_of(X matrix, X k) { return dynamic_slice(matrix, {k}, {1})[0]; }
Tensor with_row(X matrix, X k, X row) {
  return dynamic_update_slice(matrix, row.unsqueeze(0), {k});
}

Arnoldi extended(const Arnoldi& now, LinearMap product) {
  // Twice is enough to make Gram and Schmidt's classical process stable.
  Tensor w = product(row_of(now.basis, now.k));
  const Tensor rough = matmul(now.basis, w);
  w = w - matmul(rough, now.basis);
  const Tensor fine = matmul(now.basis, w);
  w = w - matmul(fine, now.basis);
  const Tensor length = vector_norm(w);

  const Tensor column = matmul(now.rotations, rough + fine);
  const Tensor places = arange(column.size(0), column.device());
  const Tensor pivot = row_of(column, now.k);
  const Tensor radius = hypot(pivot, length);
  const Tensor upper = row_of(now.rotations, now.k);
  const Tensor lower = (places == now.k + 1).to(w.dtype());
  const Tensor last = (pivot * lower - length * upper) / radius;
  return {now.k + 1, with_row(now.basis, now.k + 1, w / where(length == 0, 1, length)),
          with_row(with_row(now.rotations, now.k, (pivot * upper + length * lower) / radius),
                   now.k + 1, last),
          with_row(now.triangle, now.k, where(places == now.k, radius, column)), abs(last[0])};
}

}  // namespace

Settings krylov_defaults(const Tensor& b) {
  return {.rtol = b.dtype() == DType::kFloat64 ? 1e-10 : 1e-5, .max_steps = 10000, .restart = 30};
}

Iterate conjugate_gradients(LinearMap product, const Bound& preconditioner, const Tensor& b,
                            const Settings& settings) {
  const auto eased = [&](X r) { return preconditioner ? preconditioner(r) : r; };
  const auto descend = [&](const Descent& now) {
    const Tensor image = product(now.direction);
    const Tensor length = now.energy / dot(now.direction, image);
    const Tensor r = now.r - length * image;
    const Tensor z = eased(r);
    const Tensor energy = dot(r, z);
    return Descent{now.x + length * now.direction, r, z + energy / now.energy * now.direction,
                   energy, now.steps + 1};
  };
  return in_cycles(product, b, settings, [&](X r, X goal, X steps) {
    const auto goes_on = [&](const Descent& now) {
      return ((preconditioner ? dot(now.r, now.r) : now.energy) > square(goal * 0.9)) &
             (now.steps < settings.max_steps);
    };
    const Tensor z = eased(r);
    const Descent last =
        while_loop(goes_on, descend, Descent{zeros_like(r), r, z, dot(r, z), steps});
    return std::tuple(last.x, last.steps);
  });
}

// The preconditioner is on the right, so the residual that is minimised is the true one.
Iterate restarted_gmres(LinearMap product, const Bound& preconditioner, const Tensor& b,
                        const Settings& settings) {
  const auto eased = [&](X v) { return preconditioner ? preconditioner(v) : v; };
  const SymInt room = sym_min(settings.restart, b.size(0));
  return in_cycles(product, b, settings, [&](X r, X goal, X steps) {
    const Tensor identity = eye(room + 1, r.options());
    const Arnoldi last = while_loop(
        [&](const Arnoldi& now) {
          return (now.left > goal * 0.9) & (now.k < room) & (steps + now.k < settings.max_steps);
        },
        [&](const Arnoldi& now) { return extended(now, [&](X v) { return product(eased(v)); }); },
        Arnoldi{count_for(r, 0), pad(r.unsqueeze(0), {0, 0, 0, room}), identity, identity,
                number_for(r, 1)});
    const Tensor side =
        where(arange(room + 1, r.device()) < last.k, last.rotations.select(1, 0), 0);
    const Tensor weights =
        solve_triangular(last.triangle.mT(), side.unsqueeze(1), /*upper=*/true).squeeze(1);
    return std::tuple(eased(matmul(weights, last.basis)), steps + last.k);
  });
}

Tensor solve_unchecked(const Tensor& a, const Tensor& b) {
  return solve_left(a, b.unsqueeze(1), {SolveAttributes::kWhole}).squeeze(1);
}

}  // namespace lamina::internal::solvers
