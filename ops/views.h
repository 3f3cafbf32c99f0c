// Views: results that share their elements with `x`, so that a write to one shows in the other,
// under every transform too.
#pragma once

#include <optional>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina {

// The elements of `x` in a new shape, in which one size may be -1. `view` throws where the strides
// allow no view; `reshape`, `flatten` and `unflatten` copy there.
Tensor view(const Tensor& x, const Shape& shape);
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor flatten(const Tensor& x, int64_t start_dim = 0, int64_t end_dim = -1);
Tensor unflatten(const Tensor& x, int64_t dim, const Shape& sizes);

// Drops the dims of size 1: all of them, or those among `dims`.
Tensor squeeze(const Tensor& x);
Tensor squeeze(const Tensor& x, const Dims& dims);
// Adds a dim of size 1, which is `dim` of the result.
Tensor unsqueeze(const Tensor& x, int64_t dim);

// Repeats dims of size 1, and adds dims in front, with no copy. A size of -1 keeps a dim.
Tensor expand(const Tensor& x, const Shape& shape);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
// Expands each to the shape that they all broadcast to.
std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors);

// Dim i of the result is dims[i] of `x`.
Tensor permute(const Tensor& x, const Dims& dims);
// Swaps two dims.
Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1);
Tensor swapaxes(const Tensor& x, int64_t dim0, int64_t dim1);
// Moves each of the dims `source` to its place in `destination`. The others keep their order.
Tensor movedim(const Tensor& x, const Dims& source, const Dims& destination);

// x[..., index, ...]. A negative index counts from the end.
Tensor select(const Tensor& x, int64_t dim, SymInt index);
// x[..., start:end:step, ...]. Bounds are clipped as Python's are, and the step is positive.
Tensor slice(const Tensor& x, int64_t dim = 0, std::optional<SymInt> start = {},
             std::optional<SymInt> end = {}, SymInt step = 1);
// `length` entries from `start`, which must all exist.
Tensor narrow(const Tensor& x, int64_t dim, SymInt start, SymInt length);
// With the start in a 0-dim integer tensor, which is not read on the host. This one copies.
Tensor narrow(const Tensor& x, int64_t dim, const Tensor& start, SymInt length);

// The diagonal of two dims, as a new last dim. A positive offset is above the main one.
Tensor diagonal(const Tensor& x, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
// Windows of `size` entries, `step` apart along `dim`. Each window is a new last dim.
Tensor unfold(const Tensor& x, int64_t dim, SymInt size, SymInt step);

// Element (i, j, ...) is the one at offset + i * strides[0] + j * strides[1] + ... of `x`, which
// must be contiguous. Unlike PyTorch's, it counts from the first element of `x` and not from that
// of the storage, and cannot reach outside `x`.
Tensor as_strided(const Tensor& x, const Shape& shape, const Shape& strides, SymInt offset = 0);
// Such a view of new memory, which is not initialised.
Tensor empty_strided(const Shape& shape, const Shape& strides, const TensorOptions& options = {});

// Every entry along `dim`, which is dropped.
std::vector<Tensor> unbind(const Tensor& x, int64_t dim = 0);
// Chunks of `size` entries, of which the last may be shorter, or of the given sizes.
std::vector<Tensor> split(const Tensor& x, SymInt size, int64_t dim = 0);
std::vector<Tensor> split(const Tensor& x, std::initializer_list<SymInt> sizes, int64_t dim = 0);
std::vector<Tensor> split_with_sizes(const Tensor& x, const Shape& sizes, int64_t dim = 0);
// At most `chunks` views of equal size, of which the last may be shorter.
std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim = 0);

// A view of `x` with no derivative, in any mode and at any depth.
Tensor detach(const Tensor& x);

}  // namespace lamina
