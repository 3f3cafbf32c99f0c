// Reading and replacing a block at an offset that tensors give.
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

namespace {

// `x` as a matrix, with its first `dims` dims along the rows.
Tensor as_rows(const Tensor& x, size_t dims) {
  const auto split = static_cast<int64_t>(dims);
  return reshaped(
      x, {product(subshape(x.shape(), 0, split)), product(subshape(x.shape(), split, x.dim()))});
}

// The rows of as_rows(x) that the block covers, as a column.
Tensor rows_of_block(const char* op, const Tensor& x, const std::vector<Tensor>& starts,
                     const Shape& sizes) {
  Tensor rows = zeros({1, 1}, {DType::kInt64, x.device()});
  for (int64_t d = 0; d < rank(sizes); ++d) {
    if (starts[d].numel() != 1)
      fail(op, ": each start must have one element, and one is ", starts[d].type());
    check_same_device(op, x, starts[d]);
    if (sizes[d] < 0 || sizes[d] > x.size(d))
      fail(op, ": a block of ", sizes, " does not fit in ", x.type());
    const Tensor first =
        checked_index(op, reshaped(starts[d], {}), d, x.size(d) + 1, Negative::kRefuse);
    const Tensor entries =
        checked_index(op, first + arange(sizes[d], x.device()), d, x.size(d), Negative::kRefuse);
    rows = reshaped(rows * x.size(d) + entries, {rows.size(0) * sizes[d], 1});
  }
  return rows;
}

void check_starts(const char* op, const Tensor& x, size_t count) {
  if (std::cmp_greater(count, x.dim())) fail(op, ": got ", count, " starts for ", x.type());
}

}  // namespace

Tensor dynamic_slice(const Tensor& x, const std::vector<Tensor>& starts, const Shape& sizes) {
  constexpr const char* kOp = "dynamic_slice";
  check_starts(kOp, x, starts.size());
  if (starts.size() != sizes.size())
    fail(kOp, ": got ", starts.size(), " starts and the sizes ", sizes);
  const Tensor block =
      gather_along(as_rows(x, starts.size()), 0, rows_of_block(kOp, x, starts, sizes));
  return reshaped(block, joined(sizes, subshape(x.shape(), rank(sizes), x.dim())));
}

Tensor dynamic_update_slice(const Tensor& x, const Tensor& update,
                            const std::vector<Tensor>& starts) {
  constexpr const char* kOp = "dynamic_update_slice";
  check_starts(kOp, x, starts.size());
  check_same_dtype(kOp, x, update);
  check_same_device(kOp, x, update);
  const int64_t dims = std::ssize(starts);
  if (update.dim() != x.dim() ||
      subshape(update.shape(), dims, x.dim()) != subshape(x.shape(), dims, x.dim())) {
    fail(kOp, ": cannot put ", update.type(), " into ", x.type(), " with ", dims,
         " starts: the ranks, and the sizes of the dims that have no start, must be equal");
  }
  const Tensor rows = rows_of_block(kOp, x, starts, subshape(update.shape(), 0, dims));
  return reshaped(
      dispatch(kScatter, {as_rows(x, dims), rows, as_rows(update, dims)}, DimAttributes{0}),
      x.shape());
}

}  // namespace lamina
