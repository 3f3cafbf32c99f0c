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

}  // namespace lamina
