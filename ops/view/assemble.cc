#include "lamina/ops/assemble.h"

#include <algorithm>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

// The dtype of the result of joining the tensors.
DType joined_dtype(const char* op, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) fail(op, ": needs at least one tensor");
  DType dtype = tensors[0].dtype();
  for (const Tensor& x : tensors) {
    check_same_device(op, tensors[0], x);
    dtype = promote_types(dtype, x.dtype());
  }
  return dtype;
}

Tensor repeated(const char* op, const Tensor& x, const Shape& repeats) {
  if (rank(repeats) < x.dim() ||
      std::any_of(repeats.begin(), repeats.end(), [](SymInt n) { return n < 0; })) {
    fail(op, ": ", repeats, " must give a count, not negative, for each dim of ", x.type());
  }
  const Shape sizes = joined(Shape(repeats.size() - x.shape().size(), 1), x.shape());
  Shape once;
  Shape copies;
  Shape result;
  for (size_t d = 0; d < sizes.size(); ++d) {
    once = joined(once, {1, sizes[d]});
    copies = joined(copies, {repeats[d], sizes[d]});
    result.push_back(repeats[d] * sizes[d]);
  }
  check_sizes(op, result);
  return reshaped(clone(expanded(reshaped(x, once), copies)), result);
}

Tensor rolled(const Tensor& x, SymInt shift, int64_t dim) {
  const SymInt size = x.shape()[dim];
  const SymInt moved = mod(shift, sym_max(size, 1));
  return concatenated({sliced(x, dim, size - moved, moved), sliced(x, dim, 0, size - moved)}, dim);
}

// Pads one dim at a time. `margin(x, dim, amount, before)` makes the entries for one side.
template <class Margin>
Tensor padded(const char* op, const Tensor& x, const Shape& amounts, Margin margin) {
  if (amounts.size() % 2 != 0 || rank(amounts) / 2 > x.dim()) {
    fail(op, ": ", amounts, " must be pairs, at most one for each dim of ", x.type());
  }
  if (amounts.empty()) return clone(x);
  Tensor result;
  for (int64_t i = 0; i < rank(amounts) / 2; ++i) {
    const Tensor& input = i == 0 ? x : result;
    const int64_t dim = x.dim() - 1 - i;
    const SymInt before = amounts[2 * i];
    const SymInt after = amounts[2 * i + 1];
    const SymInt kept = x.shape()[dim] + sym_min(before, 0) + sym_min(after, 0);
    if (kept < 0) fail(op, ": ", amounts, " cuts more than dim ", dim, " of ", x.type(), " has");
    const Tensor middle = sliced(input, dim, sym_max(-before, 0), kept);
    TensorList parts;
    if (before > 0) parts.push_back(margin(input, middle, dim, before, true));
    parts.push_back(middle);
    if (after > 0) parts.push_back(margin(input, middle, dim, after, false));
    result = concatenated(parts, dim);
  }
  return result;
}

Tensor triangle(const char* op, const Tensor& x, int64_t diagonal, bool lower) {
  check_rank_at_least(op, x, 2);
  const Tensor offsets =
      arange(x.size(-1), x.device()) - reshaped(arange(x.size(-2), x.device()), {x.size(-2), 1});
  return dispatch(kWhere, {lower ? offsets <= diagonal : offsets >= diagonal, x, 0});
}

}  // namespace

Tensor clone(const Tensor& x) { return dispatch(kClone, {x}); }

Tensor contiguous(const Tensor& x) { return x.is_contiguous() ? x : clone(x); }

Tensor cat(const std::vector<Tensor>& tensors, int64_t dim) {
  const DType dtype = joined_dtype("cat", tensors);
  // As in PyTorch, a tensor of shape [0] joins anything. Among vectors it is no special case.
  const bool vectors =
      (dim == 0 || dim == -1) &&
      std::all_of(tensors.begin(), tensors.end(), [](const Tensor& x) { return x.dim() == 1; });
  const auto counts = [&](const Tensor& x) { return vectors || x.shape() != Shape{0}; };
  const auto model = std::find_if(tensors.begin(), tensors.end(), counts);
  if (model == tensors.end()) return zeros({0}, {dtype, tensors[0].device()});
  if (model->dim() == 0) fail("cat: cannot join the 0-dim ", model->type(), ". Use stack().");
  dim = normalize_dim("cat", dim, *model);
  TensorList parts;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& x = tensors[i];
    if (!counts(x)) continue;
    if (x.dim() != model->dim() ||
        without_dim(x.shape(), dim) != without_dim(model->shape(), dim)) {
      fail("cat: cannot join ", model->type(), " and ", x.type(), " (tensor ", i, ") along dim ",
           dim, ": their other dims differ");
    }
    parts.push_back(x.to(dtype));
  }
  return concatenated(parts, dim);
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  const DType dtype = joined_dtype("stack", tensors);
  dim = normalize_new_dim("stack", dim, tensors[0]);
  const Shape shape = with_dim(tensors[0].shape(), dim, 1);
  TensorList parts;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].shape() != tensors[0].shape()) {
      fail("stack: ", tensors[0].type(), " and ", tensors[i].type(), " (tensor ", i,
           ") differ in shape");
    }
    parts.push_back(reshaped(tensors[i].to(dtype), shape));
  }
  return concatenated(parts, dim);
}

Tensor repeat(const Tensor& x, const Shape& repeats) { return repeated("repeat", x, repeats); }

Tensor tile(const Tensor& x, const Shape& repeats) {
  return repeated("tile", x,
                  joined(Shape(std::max<int64_t>(x.dim() - rank(repeats), 0), 1), repeats));
}

Tensor flip(const Tensor& x, const Dims& dims) {
  Dims named = normalize_dims("flip", dims, x);
  if (x.dim() == 0 || named.empty()) return clone(x);
  std::sort(named.begin(), named.end());
  return dispatch(kFlip, {x}, DimsAttributes{std::move(named)});
}

Tensor roll(const Tensor& x, const Shape& shifts, const Dims& dims) {
  if (shifts.size() != std::max<size_t>(dims.size(), 1)) {
    fail("roll: needs one shift for each dim, and got the shifts ", shifts, " and the dims ", dims);
  }
  if (dims.empty()) return reshaped(rolled(reshaped(x, {x.numel()}), shifts[0], 0), x.shape());
  check_rank_at_least("roll", x, 1);
  Tensor result;
  for (size_t i = 0; i < dims.size(); ++i) {
    result = rolled(i == 0 ? x : result, shifts[i], normalize_dim("roll", dims[i], x));
  }
  return result;
}

Tensor constant_pad_nd(const Tensor& x, const Shape& pad, const Scalar& value) {
  check_fits("constant_pad_nd", value, x.dtype());
  return padded("constant_pad_nd", x, pad,
                [&](const Tensor&, const Tensor& kept, int64_t dim, SymInt amount, bool) {
                  return expanded(full({}, value, x.options()),
                                  with_size(kept.shape(), dim, amount));
                });
}

Tensor pad(const Tensor& x, const Shape& pad, std::string_view mode, const Scalar& value) {
  if (mode == "constant") return constant_pad_nd(x, pad, value);
  if (mode != "reflect" && mode != "replicate" && mode != "circular") {
    fail(
        "pad: the mode must be \"constant\", \"reflect\", \"replicate\" or \"circular\", and is \"",
        mode, "\"");
  }
  if (value.to<double>() != 0) fail("pad: only the mode \"constant\" takes a value");
  return padded(
      "pad", x, pad,
      [&](const Tensor& whole, const Tensor& kept, int64_t dim, SymInt amount, bool before) {
        const Tensor& source = mode == "circular" ? kept : whole;
        const SymInt size = source.shape()[dim];
        if (size < (mode == "replicate" ? SymInt(1) : amount + (mode == "reflect" ? 1 : 0))) {
          fail("pad: dim ", dim, " of ", x.type(), " is too short to ",
               mode == "circular" ? "wrap" : mode, " by ", amount);
        }
        if (mode == "circular")
          return sliced(source, dim, before ? size - amount : SymInt(0), amount);
        if (mode == "reflect")
          return flip(sliced(source, dim, before ? SymInt(1) : size - 1 - amount, amount), dim);
        return expanded(sliced(source, dim, before ? SymInt(0) : size - 1, 1),
                        with_size(source.shape(), dim, amount));
      });
}

Tensor tril(const Tensor& x, int64_t diagonal) { return triangle("tril", x, diagonal, true); }
Tensor triu(const Tensor& x, int64_t diagonal) { return triangle("triu", x, diagonal, false); }

Tensor diag(const Tensor& x, int64_t diagonal) {
  if (x.dim() != 1 && x.dim() != 2) fail("diag: needs a vector or a matrix, and got ", x.type());
  return x.dim() == 1 ? diag_embed(x, diagonal) : clone(x.diagonal(diagonal));
}

Tensor diag_embed(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
  check_rank_at_least("diag_embed", x, 1);
  const int64_t rows = normalize_new_dim("diag_embed", dim1, x);
  const int64_t columns = normalize_new_dim("diag_embed", dim2, x);
  if (rows == columns) fail("diag_embed: dim1 and dim2 are both ", rows);
  const SymInt size = x.size(-1) + sym_max(offset, -SymInt(offset));
  const Shape shape = joined(subshape(x.shape(), 0, -1), {size, size});
  check_sizes("diag_embed", shape);
  const Layout layout = {{size + 1}, offset >= 0 ? SymInt(offset) : -offset * size};
  const Tensor matrices = dispatch(kStridedScatter, {zeros_of({shape, x.dtype(), x.device()}), x},
                                   StridedAttributes{{x.size(-1)}, layout, x.dim() - 1});
  if (rows == x.dim() - 1 && columns == x.dim()) return Tensor(matrices);
  return clone(movedim(matrices, {-2, -1}, {rows, columns}));
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors, std::string_view indexing) {
  if (indexing != "ij" && indexing != "xy") {
    fail("meshgrid: the indexing must be \"ij\" or \"xy\", and is \"", indexing, "\"");
  }
  if (tensors.empty()) fail("meshgrid: needs at least one tensor");
  const auto dim_of = [&](size_t i) {
    return indexing == "xy" && i < 2 && tensors.size() > 1 ? 1 - i : i;
  };
  Shape shape(tensors.size(), 1);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].dim() > 1)
      fail("meshgrid: needs vectors or 0-dim tensors, and got ", tensors[i].type());
    check_same_dtype("meshgrid", tensors[0], tensors[i]);
    shape[dim_of(i)] = tensors[i].numel();
  }
  std::vector<Tensor> grids;
  for (size_t i = 0; i < tensors.size(); ++i) {
    Shape line(tensors.size(), 1);
    line[dim_of(i)] = tensors[i].numel();
    grids.push_back(expand(reshape(tensors[i], line), shape));
  }
  return grids;
}

}  // namespace lamina
