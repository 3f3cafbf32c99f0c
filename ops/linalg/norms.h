// Norms of floating-point tensors. `keepdim` leaves the reduced dims with size 1, and a `dtype`
// converts the input first.
#pragma once

#include <optional>
#include <string_view>

#include "lamina/core/tensor.h"

namespace lamina {

// sum(abs(x) ^ ord) ^ (1 / ord) over `dims`, or all dims. An `ord` of infinity gives the largest
// magnitude, minus infinity the smallest, and 0 the count of elements that are not zero. A norm has
// a corner where it is 0, and its gradient is taken to be 0 there. `square` of the 2-norm is
// differentiated without the root, so its Hessian is right at the origin too.
Tensor vector_norm(const Tensor& x, double ord = 2, const Dims& dims = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});

// A norm of the matrices in two dims: "fro" is the root of the sum of squares, and "nuc" the sum of
// singular values.
Tensor matrix_norm(const Tensor& a, std::string_view ord = "fro", const Dims& dims = {-2, -1},
                   bool keepdim = false, std::optional<DType> dtype = {});
// The largest column sum of magnitudes for an `ord` of 1, singular value for 2, and row sum for
// infinity. Their negatives give the smallest.
Tensor matrix_norm(const Tensor& a, double ord, const Dims& dims = {-2, -1}, bool keepdim = false,
                   std::optional<DType> dtype = {});

// [..., m, n]: the distances in the norm of order `p` between the rows of a [..., m, d] and those
// of b [..., n, d], whose leading dims broadcast. They are computed from the differences, so they
// are accurate for points that are close. Eager code stores those m n d numbers.
Tensor cdist(const Tensor& a, const Tensor& b, double p = 2);
// The distances between the rows i < j of one matrix, as a vector in row-major order.
Tensor pdist(const Tensor& x, double p = 2);

// `x` over its norm of order `p` along `dims`, or over `eps` if that is larger.
Tensor normalize(const Tensor& x, double p = 2, const Dims& dims = 1, double eps = 1e-12);
// The cosine of the angle between the vectors along `dim` of `a` and `b`, which broadcast. A norm
// below `eps` counts as `eps`.
Tensor cosine_similarity(const Tensor& a, const Tensor& b, int64_t dim = 1, double eps = 1e-8);

}  // namespace lamina
