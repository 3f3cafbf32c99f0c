#include "lamina/transforms/tridiagonal.h"

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/linalg/matrices.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"
#include "lamina/transforms/control/control_flow.h"

namespace lamina {
using namespace internal;

namespace {

// An equation: its coefficients from the current column on, and then its right-hand sides.
using Row = std::array<Tensor, 4>;
// What is left of an equation after a step, which has no third coefficient.
using Remainder = std::array<Tensor, 3>;

// Returns the equation that is carried on, and the pivot's.
std::tuple<Remainder, Row> eliminate(const Remainder& carried, const Row& next) {
  const Row current = {carried[0], carried[1], zeros_like(carried[0]), carried[2]};
  const Tensor swaps = abs(next[0]) > abs(current[0]);
  Row top;
  Row bottom;
  for (size_t i = 0; i < top.size(); ++i) {
    top[i] = where(swaps, next[i], current[i]);
    bottom[i] = where(swaps, current[i], next[i]);
  }
  const Tensor factor = bottom[0] / top[0];
  Remainder rest;
  for (size_t i = 0; i < rest.size(); ++i) rest[i] = bottom[i + 1] - factor * top[i + 1];
  return {rest, top};
}

// `known` holds the next two unknowns.
std::tuple<std::array<Tensor, 2>, Tensor> substitute(const std::array<Tensor, 2>& known,
                                                     const Row& row) {
  const Tensor x = (row[3] - row[1] * known[0] - row[2] * known[1]) / row[0];
  return {{x, known[0]}, x};
}

}  // namespace

Tensor tridiagonal_solve(const Tensor& lower, const Tensor& diagonal, const Tensor& upper,
                         const Tensor& b) {
  const char* op = "tridiagonal_solve";
  const bool holds_vectors = b.dim() == diagonal.dim() && b.dim() > 0;
  const Tensor sides = holds_vectors ? unsqueeze(b, -1) : b;
  check_matrices(op, sides);
  const SymInt n = sides.size(-2);
  Shape matrices;
  bool fits = true;
  for (const Tensor* band : {&lower, &diagonal, &upper}) {
    check_same_dtype(op, *band, b);
    check_same_device(op, *band, b);
    fits = fits && band->dim() > 0 && broadcast_into(matrices, subshape(band->shape(), 0, -1));
  }
  Shape batch = batch_shape(sides);
  if (!fits || !broadcast_into(batch, matrices) || diagonal.size(-1) != n ||
      lower.size(-1) != sym_max(n - 1, 0) || upper.size(-1) != lower.size(-1)) {
    fail(op,
         ": needs bands [..., n - 1], [..., n] and [..., n - 1], and b [..., n, k] or [..., n],",
         " and got ", lower.type(), ", ", diagonal.type(), ", ", upper.type(), " and ", b.type());
  }
  const Tensor all_sides = expand(sides, joined(batch, {n, sides.size(-1)}));
  if (n == 0) return clone(holds_vectors ? squeeze(all_sides, -1) : all_sides);

  // The equations go first. One of zeros at the end turns the last remainder into a pivot.
  const auto by_equation = [&](const Tensor& band, int64_t zeros_after) {
    const Tensor whole = expand(band, joined(matrices, {band.size(-1)}));
    return movedim(unsqueeze(pad(whole, {0, zeros_after}), -1), -2, 0);
  };
  const Tensor middle = by_equation(diagonal, 1);
  const Tensor above = by_equation(upper, 2);
  const Tensor right = movedim(pad(all_sides, {0, 0, 0, 1}), -2, 0);
  const Row later = {by_equation(lower, 1), slice(middle, 0, 1), slice(above, 0, 1),
                     slice(right, 0, 1)};
  Row pivots = std::get<1>(scan(eliminate, Remainder{middle[0], above[0], right[0]}, later));
  pivots[0] = pivots[0] + require("tridiagonal_solve: the matrix is singular", pivots[0] != 0);

  const Tensor none = zeros_like(right[0]);
  const Tensor x = std::get<1>(scan(substitute, std::array{none, none}, pivots, {.reverse = true}));
  return contiguous(holds_vectors ? movedim(squeeze(x, -1), 0, -1) : movedim(x, 0, -2));
}

}  // namespace lamina
