// Ops that copy elements into a new arrangement. The result is contiguous and shares nothing.
#pragma once

#include <string_view>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina {

// A copy with memory of its own. Derivatives pass through it.
Tensor clone(const Tensor& x);
// `x` itself if it is row-major with no gaps, and otherwise a clone.
Tensor contiguous(const Tensor& x);

// Joins along a dim that exists, and along a new one. The dtypes promote.
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);

// Repeats the whole of `x` along each dim. `tile` takes missing leading counts as 1.
Tensor repeat(const Tensor& x, const Shape& repeats);
Tensor tile(const Tensor& x, const Shape& repeats);

// Reverses the order of the entries along each of `dims`.
Tensor flip(const Tensor& x, const Dims& dims);
// Shifts with wrap-around. With no dims it rolls the flattened tensor.
Tensor roll(const Tensor& x, const Shape& shifts, const Dims& dims = {});

// `pad` is {before, after} for the last dim, then for the one before it, ... A negative amount
// cuts.
Tensor constant_pad_nd(const Tensor& x, const Shape& pad, const Scalar& value = 0);
// The modes are "constant", "reflect", "replicate" and "circular".
Tensor pad(const Tensor& x, const Shape& pad, std::string_view mode = "constant",
           const Scalar& value = 0);

// Zeros above, or below, the given diagonal of the last two dims.
Tensor tril(const Tensor& x, int64_t diagonal = 0);
Tensor triu(const Tensor& x, int64_t diagonal = 0);

// A matrix with a vector on its diagonal, or a copy of a matrix's diagonal.
Tensor diag(const Tensor& x, int64_t diagonal = 0);
// Puts the last dim of `x` on the diagonal of two new dims.
Tensor diag_embed(const Tensor& x, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1);

// Coordinate grids from vectors, with "ij" or "xy" indexing. As in PyTorch, these are expanded
// views.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors, std::string_view indexing = "ij");

}  // namespace lamina
