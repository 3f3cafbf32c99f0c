#include <algorithm>
#include <numeric>

#include "lamina/dispatch/recorder.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

// `sizes` with its -1, if any, replaced so that it holds `count` elements.
Shape complete_shape(const char* op, const Tensor& x, const Shape& sizes, SymInt count) {
  Shape shape = sizes;
  SymInt* const unknown = std::find(shape.begin(), shape.end(), -1);
  if (unknown != shape.end()) *unknown = 1;
  if (std::any_of(shape.begin(), shape.end(), [](SymInt size) { return size < 0; })) {
    fail(op, ": in the shape ", sizes, ", one size may be -1 and no other may be negative");
  }
  check_sizes(op, shape);
  if (unknown != shape.end()) {
    if (product(shape) == 0)
      fail(op, ": the -1 in ", sizes, " could be any size, since another is 0");
    *unknown = count / product(shape);
  }
  if (product(shape) != count) {
    fail(op, ": cannot arrange ", count, " elements of ", x.type(), " in the shape ", sizes);
  }
  return shape;
}

Tensor reshape_to(const Tensor& x, Shape shape) {
  return apply_view(kReshape, x, ShapeAttributes{std::move(shape)});
}

Tensor expand_to(const char* op, const Tensor& x, const Shape& sizes) {
  Shape shape = sizes;
  for (int64_t d = 1; d <= std::min(x.dim(), rank(shape)); ++d) {
    if (shape.end()[-d] == -1) shape.end()[-d] = x.shape().end()[-d];
  }
  if (!broadcasts_to(x.shape(), shape)) {
    fail(op, ": cannot broadcast ", x.type(), " to the shape ", sizes,
         ": only a dim of size 1 can change");
  }
  check_sizes(op, shape);
  return apply_view(kExpand, x, ShapeAttributes{std::move(shape)});
}

Dims identity_order(const Tensor& x) { return dims_between(0, x.dim()); }

// Like normalize_dim, but refuses a 0-dim tensor, for which normalize_dim accepts 0 and -1.
int64_t existing_dim(const char* op, int64_t dim, const Tensor& x) {
  if (x.dim() == 0) fail<IndexError>(op, ": ", x.type(), " has no dims");
  return normalize_dim(op, dim, x);
}

Tensor slice_view(const Tensor& x, int64_t dim, SymInt start, SymInt length, SymInt step = 1) {
  return apply_view(kSlice, x, SliceAttributes{dim, start, length, step});
}

// A view whose layout `arrange` derives from any strides.
template <class Arrange>
Tensor strided_view(const Tensor& x, const Shape& shape, Arrange arrange) {
  return apply_view(kStrided, x,
                    StridedAttributes{shape, arrange(Layout{contiguous_strides(x.shape()), 0})},
                    arrange(layout_of(x)));
}

// The number of elements that a view with these strides spans.
SymInt checked_extent(const char* op, const Shape& shape, const Shape& strides) {
  check_sizes(op, shape);
  if (strides.size() != shape.size() ||
      std::any_of(strides.begin(), strides.end(), [](SymInt stride) { return stride < 0; })) {
    fail(op, ": the shape ", shape, " needs a stride for each dim, and none negative, but got ",
         strides);
  }
  double reach = 0;
  for (size_t d = 0; d < shape.size(); ++d) reach += hinted_count({shape[d], strides[d]});
  if (reach >= 0x1p60) fail(op, ": the strides ", strides, " are too large");
  return extent(shape, strides);
}

}  // namespace

Tensor view(const Tensor& x, const Shape& shape) {
  Shape complete = complete_shape("view", x, shape, x.numel());
  if (!reshaped_strides(x.shape(), x.strides(), complete)) {
    fail("view: the strides of this ", x.type(), " allow no view of the shape ", shape,
         ". Use reshape(), which copies when it must.");
  }
  return reshape_to(x, std::move(complete));
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  return reshape_to(x, complete_shape("reshape", x, shape, x.numel()));
}

Tensor flatten(const Tensor& x, int64_t start_dim, int64_t end_dim) {
  const int64_t first = normalize_dim("flatten", start_dim, x);
  const int64_t last = normalize_dim("flatten", end_dim, x);
  if (first > last)
    fail("flatten: start_dim ", start_dim, " comes after end_dim ", end_dim, " in ", x.type());
  if (x.dim() == 0) return reshape_to(x, {1});
  const Shape rest = joined(subshape(x.shape(), 0, first), subshape(x.shape(), last + 1, x.dim()));
  return reshape_to(x, with_dim(rest, first, product(subshape(x.shape(), first, last + 1))));
}

Tensor unflatten(const Tensor& x, int64_t dim, const Shape& sizes) {
  dim = existing_dim("unflatten", dim, x);
  if (sizes.empty()) fail("unflatten: needs at least one size");
  const Shape front =
      joined(subshape(x.shape(), 0, dim), complete_shape("unflatten", x, sizes, x.shape()[dim]));
  return reshape_to(x, joined(front, subshape(x.shape(), dim + 1, x.dim())));
}

Tensor squeeze(const Tensor& x) { return squeeze(x, identity_order(x)); }

Tensor squeeze(const Tensor& x, const Dims& dims) {
  const Dims named = normalize_dims("squeeze", dims, x);
  Shape shape;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (std::count(named.begin(), named.end(), d) == 0 || x.shape()[d] != 1)
      shape.push_back(x.shape()[d]);
  }
  return reshape_to(x, std::move(shape));
}

Tensor unsqueeze(const Tensor& x, int64_t dim) {
  return reshape_to(x, with_dim(x.shape(), normalize_new_dim("unsqueeze", dim, x), 1));
}

Tensor expand(const Tensor& x, const Shape& shape) { return expand_to("expand", x, shape); }
Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return expand_to("broadcast_to", x, shape);
}

std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors) {
  const Shape shape =
      broadcast_shape("broadcast_tensors", OperandList(tensors.begin(), tensors.end()));
  std::vector<Tensor> views;
  views.reserve(tensors.size());
  for (const Tensor& x : tensors) views.push_back(expand_to("broadcast_tensors", x, shape));
  return views;
}

Tensor permute(const Tensor& x, const Dims& dims) {
  if (std::ssize(dims) != x.dim())
    fail("permute: ", dims, " must name each dim of ", x.type(), " once");
  return apply_view(kPermute, x, DimsAttributes{normalize_dims("permute", dims, x)});
}

Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1) {
  dim0 = normalize_dim("transpose", dim0, x);
  dim1 = normalize_dim("transpose", dim1, x);
  Dims order = identity_order(x);
  if (dim0 != dim1) std::swap(order[dim0], order[dim1]);
  return apply_view(kPermute, x, DimsAttributes{std::move(order)});
}

Tensor swapaxes(const Tensor& x, int64_t dim0, int64_t dim1) { return transpose(x, dim0, dim1); }

Tensor movedim(const Tensor& x, const Dims& source, const Dims& destination) {
  if (source.size() != destination.size()) {
    fail("movedim: the source ", source, " and the destination ", destination, " differ in length");
  }
  const Dims from = normalize_dims("movedim", source, x);
  const Dims to = normalize_dims("movedim", destination, x);
  Dims order(x.shape().size(), -1);
  for (size_t i = 0; i < from.size() && x.dim() > 0; ++i) order[to[i]] = from[i];
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (std::count(from.begin(), from.end(), d) == 0)
      *std::find(order.begin(), order.end(), -1) = d;
  }
  return apply_view(kPermute, x, DimsAttributes{std::move(order)});
}

Tensor select(const Tensor& x, int64_t dim, SymInt index) {
  dim = existing_dim("select", dim, x);
  const SymInt size = x.shape()[dim];
  if (index < -size || index >= size) {
    fail<IndexError>("select: index ", index, " is out of range for dim ", dim, " of ", x.type());
  }
  return apply_view(kSelect, x, SelectAttributes{dim, index < 0 ? index + size : index});
}

Tensor slice(const Tensor& x, int64_t dim, std::optional<SymInt> start, std::optional<SymInt> end,
             SymInt step) {
  dim = existing_dim("slice", dim, x);
  if (step < 1)
    fail("slice: the step must be positive, and is ", step, ". To reverse, use flip().");
  const SymInt size = x.shape()[dim];
  const auto clipped = [&](SymInt bound) {
    return bound < 0 ? sym_max(bound + size, 0) : sym_min(bound, size);
  };
  const SymInt first = clipped(start.value_or(0));
  const SymInt span = clipped(end.value_or(size)) - first;
  const SymInt length = sym_max(floordiv(span - 1, step) + 1, 0);
  // A step beyond the dim could overflow the strides.
  return slice_view(x, dim, first, length, sym_min(step, sym_max(size, 1)));
}

Tensor narrow(const Tensor& x, int64_t dim, SymInt start, SymInt length) {
  dim = existing_dim("narrow", dim, x);
  const SymInt size = x.shape()[dim];
  const SymInt first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first) {
    fail<IndexError>("narrow: ", length, " entries from ", start, " do not fit in dim ", dim,
                     " of ", x.type());
  }
  return slice_view(x, dim, first, length);
}

Tensor narrow(const Tensor& x, int64_t dim, const Tensor& start, SymInt length) {
  dim = existing_dim("narrow", dim, x);
  const SymInt size = x.shape()[dim];
  if (start.dim() != 0 || !is_integral(start.dtype())) {
    fail("narrow: the start must be a 0-dim integer tensor, and is ", start.type());
  }
  if (length < 0 || length > size) {
    fail<IndexError>("narrow: ", length, " entries do not fit in dim ", dim, " of ", x.type());
  }
  const Tensor given = start.to(DType::kInt64);
  const Tensor positions = where(given < 0, given + size, given) + arange(length, given.options());
  const Tensor checked =
      dispatch(kCheckIndex, {positions}, CheckIndexAttributes{"narrow", dim, size, false});
  const Shape shape = with_size(Shape(x.shape().size(), 1), dim, length);
  return dispatch(kGather, {x, reshaped(checked, shape)}, DimAttributes{dim});
}

Tensor diagonal(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
  check_rank_at_least("diagonal", x, 2);
  const Dims dims = normalize_dims("diagonal", {dim1, dim2}, x);
  const SymInt row = sym_max(-SymInt(offset), 0);
  const SymInt column = sym_max(offset, 0);
  const SymInt length = sym_max(sym_min(x.shape()[dims[0]] - row, x.shape()[dims[1]] - column), 0);
  const auto with_last = [&](const Shape& list, SymInt last) {
    return joined(
        without_dim(without_dim(list, std::max(dims[0], dims[1])), std::min(dims[0], dims[1])),
        {last});
  };
  return strided_view(x, with_last(x.shape(), length), [&](const Layout& layout) {
    const SymInt down = layout.strides[dims[0]];
    const SymInt across = layout.strides[dims[1]];
    // An empty diagonal may start anywhere, so it stays at the first element.
    const SymInt moves = sym_min(length, 1);
    return Layout{with_last(layout.strides, down + across),
                  layout.offset + moves * row * down + moves * column * across};
  });
}

Tensor unfold(const Tensor& x, int64_t dim, SymInt size, SymInt step) {
  dim = normalize_dim("unfold", dim, x);
  const SymInt available = x.dim() == 0 ? SymInt(1) : x.shape()[dim];
  if (size < 0 || size > available || step < 1) {
    fail("unfold: cannot take windows of size ", size, " in steps of ", step, " from dim ", dim,
         " of ", x.type());
  }
  if (x.dim() == 0) return slice_view(reshape_to(x, {1}), 0, 0, size);
  const SymInt windows = (available - size) / step + 1;
  return strided_view(
      x, joined(with_size(x.shape(), dim, windows), {size}), [&](const Layout& layout) {
        const SymInt stride = layout.strides[dim];
        const SymInt between = stride * sym_min(step, available + 1);
        return Layout{joined(with_size(layout.strides, dim, between), {stride}), layout.offset};
      });
}

Tensor as_strided(const Tensor& x, const Shape& shape, const Shape& strides, SymInt offset) {
  const SymInt span = checked_extent("as_strided", shape, strides);
  if (!is_contiguous(x.shape(), x.strides())) {
    fail("as_strided: this ", x.type(), " has the strides ", x.strides(),
         ", and must be contiguous. Pass contiguous(x).");
  }
  if (offset < 0 || span > x.numel() - offset) {
    fail<IndexError>("as_strided: the shape ", shape, " with the strides ", strides,
                     " and the offset ", offset, " reaches outside ", x.type());
  }
  return apply_view(kStrided, x, StridedAttributes{shape, {strides, offset}});
}

Tensor empty_strided(const Shape& shape, const Shape& strides, const TensorOptions& options) {
  return as_strided(empty({checked_extent("empty_strided", shape, strides)}, options), shape,
                    strides);
}

std::vector<Tensor> unbind(const Tensor& x, int64_t dim) {
  dim = existing_dim("unbind", dim, x);
  std::vector<Tensor> entries;
  entries.reserve(x.shape()[dim]);
  for (SymInt i = 0; i < x.shape()[dim]; ++i) entries.push_back(select(x, dim, i));
  return entries;
}

std::vector<Tensor> split(const Tensor& x, SymInt size, int64_t dim) {
  dim = existing_dim("split", dim, x);
  const SymInt total = x.shape()[dim];
  if (size < (total == 0 ? 0 : 1))
    fail("split: cannot cut dim ", dim, " of ", x.type(), " into pieces of size ", size);
  Shape sizes(total == 0 ? 0 : static_cast<size_t>((total - 1) / size), size);
  sizes.push_back(total - size * sizes.size());
  return split_with_sizes(x, sizes, dim);
}

std::vector<Tensor> split(const Tensor& x, std::initializer_list<SymInt> sizes, int64_t dim) {
  return split_with_sizes(x, sizes, dim);
}

std::vector<Tensor> split_with_sizes(const Tensor& x, const Shape& sizes, int64_t dim) {
  dim = existing_dim("split", dim, x);
  if (std::any_of(sizes.begin(), sizes.end(), [](SymInt size) { return size < 0; }) ||
      std::accumulate(sizes.begin(), sizes.end(), SymInt(0)) != x.shape()[dim]) {
    fail("split: the sizes ", sizes, " do not add up to dim ", dim, " of ", x.type());
  }
  std::vector<Tensor> pieces;
  SymInt start = 0;
  for (const SymInt size : sizes) {
    pieces.push_back(slice_view(x, dim, start, size));
    start += size;
  }
  return pieces;
}

std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim) {
  dim = existing_dim("chunk", dim, x);
  if (chunks < 1) fail("chunk: the number of chunks must be positive, and is ", chunks);
  const SymInt total = x.shape()[dim];
  if (total == 0) return split_with_sizes(x, Shape(chunks, 0), dim);
  return split(x, (total - 1) / chunks + 1, dim);
}

Tensor detach(const Tensor& x) {
  Tensor view = apply_view(kDetach, x);
  // The view stays a constant if a tensor that requires grad is later written into `x`.
  if (const Dense* dense = as_dense(view); dense != nullptr && !is_tracked(x))
    recorder->cut_history(*dense);
  return view;
}

}  // namespace lamina
