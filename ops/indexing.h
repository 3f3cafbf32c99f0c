// Reading and writing at positions that a tensor names. Every result is a new tensor.
//
// Indices are int64 or int32. One out of range throws IndexError; a negative one counts from the
// end only where an op says so. Where a position is written twice the last write wins, and only
// that one has a derivative.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina {

// out[i, k, j] = x[i, index[i, k, j], j] for dim 1. `index` has the rank of `x`, and is no larger
// in the other dims.
Tensor gather(const Tensor& x, int64_t dim, const Tensor& index);
// Like `gather`, but the other dims broadcast and indices may be negative. With no dim, both
// tensors are flattened.
Tensor take_along_dim(const Tensor& x, const Tensor& index, std::optional<int64_t> dim = {});
// Elements of the flattened `x`, in the shape of `index`. Indices may be negative.
Tensor take(const Tensor& x, const Tensor& index);

// `x` with out[i, index[i, k, j], j] set to, or increased by, source[i, k, j] for dim 1. `index` is
// no larger than `source`, which for `scatter` may also be a number.
Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source);
Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);
// With a `reduce` of "add" or "multiply", every write to a position counts.
Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source,
               std::string_view reduce);
// With a `reduce` of "sum", "prod", "mean", "amax" or "amin" over the writes to a position, and
// with `include_self`, over the old element too. Tied extremes share the derivative evenly.
Tensor scatter_reduce(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                      std::string_view reduce, bool include_self = true);

// `x` with the elements of `source`, in row-major order, where the bool `mask` holds. `x` and the
// mask broadcast.
Tensor masked_scatter(const Tensor& x, const Tensor& mask, const Tensor& source);
// `x` with `source` in the place of select(x, dim, index), or of slice(x, dim, start, end, step).
Tensor select_scatter(const Tensor& x, const Tensor& source, int64_t dim, SymInt index);
Tensor slice_scatter(const Tensor& x, const Tensor& source, int64_t dim = 0,
                     std::optional<SymInt> start = {}, std::optional<SymInt> end = {},
                     SymInt step = 1);

// The whole entries along `dim` that the vector `index` names.
Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index);
// `x` with entry index[k] along `dim` increased by `alpha` times, or set to, entry k of `source`.
Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                 const Scalar& alpha = 1);
Tensor index_copy(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source);
// `x` with the entries along `dim` that `index` names set to `value`, a number or a 0-dim tensor.
// Indices may be negative.
Tensor index_fill(const Tensor& x, int64_t dim, const Tensor& index, const Operand& value);

// `x` with x[indices[0], indices[1], ...] set to, or increased by, the broadcast `values`. An index
// is a tensor of integers, which may be negative, a bool mask, or undefined for a whole dim.
Tensor index_put(const Tensor& x, const std::vector<Tensor>& indices, const Operand& values,
                 bool accumulate = false);

// The block of `x` that begins at `starts` and has these `sizes`. Each start is an integer tensor
// of one element, so it may be traced or batched. The lists cover the first dims of `x`, and the
// other dims are taken whole. A block that does not lie inside `x` is an error.
Tensor dynamic_slice(const Tensor& x, const std::vector<Tensor>& starts, const Shape& sizes);
// `x` with such a block replaced by `update`, which has the rank of `x`. In the step of a loop,
// this takes time in proportion to the block if nothing needs the old value afterwards.
Tensor dynamic_update_slice(const Tensor& x, const Tensor& update,
                            const std::vector<Tensor>& starts);

// The shapes of these three depend on data, which they read on the host. So they work eagerly,
// under the differentiating transforms, and in `compile` and a symbolic trace, where the count
// becomes a symbol. They throw on a tensor that vmap maps, in other traces, and on fake tensors.

// A vector of the elements where the bool `mask` holds. The two broadcast.
Tensor masked_select(const Tensor& x, const Tensor& mask);
// The coordinates of the elements that are not zero, in row-major order: int64 [count, x.dim()].
Tensor nonzero(const Tensor& x);
// The coordinates of the nonzero elements, one vector per dim: PyTorch's nonzero(as_tuple=True).
std::vector<Tensor> nonzero_tuple(const Tensor& x);

// The first `size` rows of nonzero(x), padded with `fill_value`. It works under every transform.
Tensor nonzero_static(const Tensor& x, SymInt size, int64_t fill_value = -1);

// Repeats each entry along `dim`, or each element of the flattened `x`.
Tensor repeat_interleave(const Tensor& x, SymInt repeats, std::optional<int64_t> dim = {},
                         std::optional<SymInt> output_size = {});
// With a count per entry, or one for all. Their total is read on the host unless `output_size`
// gives it.
Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, std::optional<int64_t> dim = {},
                         std::optional<SymInt> output_size = {});
// Each position i, repeats[i] times.
Tensor repeat_interleave(const Tensor& repeats);

// int64 [..., num_classes], with a 1 at each class. A `num_classes` of -1 reads the largest class
// on the host.
Tensor one_hot(const Tensor& classes, SymInt num_classes = -1);

}  // namespace lamina
