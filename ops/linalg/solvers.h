// Linear systems. Each op takes float32, float64 or complex matrices of one dtype in the last two
// dims; the dims before those are a batch, and broadcast.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>

#include "lamina/core/tensor.h"

namespace lamina {

// The x with a x = b, or without `left`, x a = b. `b` counts as vectors if it has one dim, or the
// shape of `a` less its last dim. A singular `a` is an error.
Tensor solve(const Tensor& a, const Tensor& b, bool left = true);

// The inverse. A singular `a` is an error.
Tensor inv(const Tensor& a);

// {x, info} and {inverse, info}, with no error for a singular `a`. The int32 `info` has an entry
// for each matrix of `a`. It is 0, or the position from 1 of the first zero pivot, in which case
// the result has infinities or NaN.
std::tuple<Tensor, Tensor> solve_ex(const Tensor& a, const Tensor& b, bool left = true);
std::tuple<Tensor, Tensor> inv_ex(const Tensor& a);

// Like `solve`, for matrices `b`, where {lu, pivots} is lu_factor(a). With `adjoint`, the transpose
// of `a` takes its place. A singular `a` gives infinities or NaN.
Tensor lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left = true,
                bool adjoint = false);

// Like `solve`, for matrices `b`, reading only the `upper` or lower triangle of `a`. With
// `unitriangular` the diagonal is taken as ones. A zero on the diagonal gives infinities or NaN.
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left = true,
                        bool unitriangular = false);

// The x with a x = b, where `factor` is cholesky(a, upper).
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper = false);

// The Moore-Penrose inverse. Singular values up to max(atol, rtol * the largest) count as zero.
// Each tolerance is a number, or a tensor that broadcasts to the batch. `rtol` defaults to
// max(m, n) * epsilon, or to 0 if `atol` is positive. With `hermitian` it reads only the lower
// triangle. Derivatives are those along matrices of the same rank, and take the singular values
// that were dropped to be exactly zero.
Tensor pinv(const Tensor& a, const std::optional<Operand>& atol = {},
            const std::optional<Operand>& rtol = {}, bool hermitian = false);

// {solution, residuals, rank, singular_values}: the shortest x that minimises |a x - b|, for an `a`
// of any shape and rank. `b` counts as vectors as in `solve`, and `rcond` is the `rtol` of `pinv`.
// `residuals` is each column's sum of squares if `a` is taller than wide, and otherwise empty.
// Every `driver` gives the same solution, and only chooses the other results: "gelsd" and "gelss"
// give all, "gelsy" the rank, and "gels" the residuals. The rest are empty vectors.
std::tuple<Tensor, Tensor, Tensor, Tensor> lstsq(const Tensor& a, const Tensor& b,
                                                 std::optional<double> rcond = {},
                                                 std::string_view driver = "gelsd");

}  // namespace lamina
