// Ops that read sizes, make tensors of given sizes, or rearrange elements.
#include <cmath>

#include "lamina/io/onnx/ops/shared.h"
#include "lamina/io/onnx/stored_tensors.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina::internal::onnx {
namespace {

using C = const Call&;

// The listed axes as dims from 0, or if there is no list, the first `count` dims.
Dims dims_of(const std::optional<Shape>& axes, size_t count, int64_t rank) {
  Dims dims = axes ? Dims(*axes) : dims_between(0, static_cast<int64_t>(count));
  if (dims.size() != count) fail("needs ", count, " axes, and got ", dims);
  for (int64_t& dim : dims) dim = dim_of(dim, rank);
  return dims;
}

Values shape_of(C c) {
  const Shape& all = c.value(0).type().shape;
  const auto bound = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + rank(all) : at, 0, rank(all));
  };
  const int64_t start = bound(c.integer("start", 0));
  const int64_t end = std::max(start, bound(c.integer("end", rank(all))));
  return {Known{{{end - start}, DType::kInt64}, {all.begin() + start, all.begin() + end}}};
}

Tensor constant_of_shape(C c) {
  const Attribute* given = c.find("value");
  const Value value = given != nullptr
                          ? c.frame.values[given->tensor]
                          : Value::of(0, replaced(DType::kFloat32, c.frame.program.floats));
  if (product(value.type().shape) != 1)
    fail("the value must have one element, and is ", value.type());
  return full({}, value.known()->elements[0], value.type().dtype).expand(c.value(0).read_sizes());
}

Values range(C c) {
  const DType dtype = c.value(0).type().dtype;
  const Scalar* start = c.value(0).number();
  const Scalar* limit = c.value(1).number();
  const Scalar* delta = c.value(2).number();
  if (start == nullptr || limit == nullptr || delta == nullptr || is_floating_point(dtype)) {
    const DType exact = is_floating_point(dtype) ? DType::kFloat64 : DType::kInt64;
    const auto operand = [&](size_t i) { return c[i].reshape({}).to(exact); };
    const SymInt count =
        start != nullptr && limit != nullptr && delta != nullptr
            ? Value::of(
                  std::ceil((limit->to<double>() - start->to<double>()) / delta->to<double>()))
                  .read_size()
            : -Value(floor_divide(operand(0) - operand(1), operand(2))).read_size();
    return {(arange(sym_max(count, 0), exact) * operand(2) + operand(0)).to(dtype)};
  }
  const auto first = start->to<SymInt>();
  const auto step = delta->to<SymInt>();
  const SymInt count = sym_max(-floordiv(first - limit->to<SymInt>(), step), 0);
  if (count.is_symbolic() || count > kMaxKnownElements)
    return {(arange(count) * step + first).to(dtype)};
  Known known = {{{count}, dtype}, {}};
  for (int64_t i = 0; i < count; ++i) known.elements.emplace_back(first + i * step);
  return {std::move(known)};
}

// The column minus the row, for each element of a matrix.
Tensor diagonal_numbers(const Tensor& x) {
  return arange(x.size(-1)) - arange(x.size(-2)).unsqueeze(1);
}

Tensor eye_like(C c) {
  const Tensor x = c.ranked(0, 2, 2);
  return (diagonal_numbers(x) == c.integer("k", 0)).to(c.dtype("dtype", x.dtype()));
}

Tensor triangle(C c) {
  const Tensor x = c.ranked(0, 2);
  const Tensor offsets = c.has(1) ? diagonal_numbers(x) - c[1] : diagonal_numbers(x);
  return where(c.flag("upper", true) ? offsets >= 0 : offsets <= 0, x, false);
}

Tensor reshape_op(C c) {
  const Tensor x = c[0];
  Shape shape = c.value(1).read_sizes();
  for (int64_t i = 0; !c.flag("allowzero") && i < rank(shape); ++i) {
    // A size that is kept either way needs no guard.
    if (!(i < x.dim() && identical(shape[i], x.size(i))) && shape[i] == 0) shape[i] = x.size(i);
  }
  return x.reshape(shape);
}

Tensor flatten_op(C c) {
  const Tensor x = c[0];
  const int64_t axis = c.integer("axis", 1) == x.dim() ? x.dim() : c.axis(x, 1);
  return x.reshape(
      {product(subshape(x.shape(), 0, axis)), product(subshape(x.shape(), axis, x.dim()))});
}

Tensor squeeze_op(C c) {
  const Tensor x = c[0];
  const std::optional<Shape> axes = c.list(1, "axes");
  if (!axes) return x.squeeze();
  const Dims dims = dims_of(axes, axes->size(), x.dim());
  for (const int64_t dim : dims) {
    if (x.size(dim) != 1) fail("dim ", dim, " of ", x.type(), " does not have the size 1");
  }
  return dims.empty() ? x : x.squeeze(dims);
}

Tensor unsqueeze_op(C c) {
  Tensor x = c[0];
  const std::optional<Shape> axes = c.list(1, "axes");
  if (!axes) fail("the axes are missing");
  Dims dims = dims_of(axes, axes->size(), x.dim() + rank(*axes));
  std::sort(dims.begin(), dims.end());
  for (const int64_t dim : dims) x = x.unsqueeze(dim);
  return x;
}

Tensor transpose_op(C c) {
  const Tensor x = c[0];
  Shape reversed;
  for (int64_t dim = x.dim() - 1; dim >= 0; --dim) reversed.push_back(dim);
  return x.permute(c.integers("perm", reversed));
}

Tensor expand_op(C c) {
  const Tensor x = c[0];
  const Shape wanted = c.value(1).read_sizes();
  Shape shape = x.shape();
  if (!broadcast_into(shape, wanted)) fail("cannot broadcast ", x.type(), " with ", wanted);
  return x.expand(shape);
}

Values split_op(C c) {
  const Tensor x = c[0];
  const int64_t axis = c.axis(x, 0);
  const int64_t count = std::ssize(c.node.outputs);
  std::optional<Shape> sizes = c.list(1, "split");
  if (!sizes) {
    const SymInt each = floordiv(x.size(axis) + count - 1, count);
    sizes.emplace();
    for (int64_t i = 0; i < count; ++i)
      sizes->push_back(sym_max(sym_min(each, x.size(axis) - i * each), 0));
  }
  const std::vector<Tensor> parts = split_with_sizes(x, *sizes, axis);
  return {parts.begin(), parts.end()};
}

Tensor slice_along(const Tensor& x, int64_t dim, SymInt start, SymInt end, SymInt step) {
  // Exporters write "to the end" as a huge bound, which would clutter a symbolic size.
  const bool is_open = !end.is_symbolic() && end > kMaxElements;
  step = sym_max(sym_min(step, kMaxElements), -kMaxElements);
  if (step >= 0) return x.slice(dim, start, is_open ? std::nullopt : std::optional(end), step);
  const SymInt last = x.size(dim) - 1;
  const auto mirrored = [&](SymInt at, SymInt least) {
    return last - sym_min(sym_max(at < 0 ? at + last + 1 : at, least), last);
  };
  return x.flip(dim).slice(dim, mirrored(start, 0), mirrored(end, -1), -step);
}

Tensor slice_op(C c) {
  Tensor x = c[0];
  const Shape starts = c.value(1).read_sizes();
  const Shape ends = c.value(2).read_sizes();
  const Dims dims = dims_of(c.list(3, "axes"), starts.size(), x.dim());
  const Shape steps = c.has(4) ? c.value(4).read_sizes() : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || steps.size() != starts.size()) {
    fail("the starts ", starts, ", ends ", ends, " and steps ", steps, " differ in length");
  }
  for (size_t i = 0; i < dims.size(); ++i)
    x = slice_along(x, dims[i], starts[i], ends[i], steps[i]);
  return x;
}

// Pads with elements of `x` itself, by any amount.
Tensor extended(const Tensor& x, int64_t dim, SymInt before, SymInt after, std::string_view mode) {
  const Tensor kept = padded_along(x, dim, sym_min(before, 0), sym_min(after, 0));
  const SymInt size = kept.size(dim);
  const Tensor at = arange(-sym_max(before, 0), size + sym_max(after, 0));
  if (mode == "edge") return kept.index_select(dim, clamp(at, 0, size - 1));
  if (mode == "wrap") return kept.index_select(dim, at % size);
  const SymInt period = sym_max(2 * size - 2, 1);
  return kept.index_select(dim, minimum(at % period, period - at % period));
}

Tensor pad_op(C c) {
  Tensor x = c[0];
  const Shape pads = c.value(1).read_sizes();
  const Dims dims = dims_of(c.list(3, "axes"), c.has(3) ? pads.size() / 2 : x.dim(), x.dim());
  if (pads.size() != 2 * dims.size()) fail("needs ", 2 * dims.size(), " pads, and got ", pads);
  const std::string_view mode = c.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Value fill = c.has(2) ? c.value(2) : Value::of(0);
  for (size_t i = 0; i < dims.size(); ++i) {
    const SymInt before = pads[i];
    const SymInt after = pads[i + dims.size()];
    if (identical(before, 0) && identical(after, 0)) continue;
    if (mode != "constant") {
      x = extended(x, dims[i], before, after, mode);
    } else if (fill.number() != nullptr) {
      x = padded_along(x, dims[i], before, after, *fill.number());
    } else {
      const Tensor inside = padded_along(ones({x.size(dims[i])}, DType::kBool), 0, before, after);
      x = where(along_dim(inside, dims[i], x.dim()), padded_along(x, dims[i], before, after),
                fill.tensor().reshape({}));
    }
  }
  return x;
}

Tensor center_crop_pad(C c) {
  Tensor x = c[0];
  const Shape sizes = c.value(1).read_sizes();
  const Dims dims = dims_of(c.list(2, "axes"), sizes.size(), x.dim());
  for (size_t i = 0; i < dims.size(); ++i) {
    const SymInt more = sizes[i] - x.size(dims[i]);
    x = padded_along(x, dims[i], more / 2, more - more / 2);
  }
  return x;
}

Tensor depth_to_space(C c) {
  const Tensor x = c.ranked(0, 4, 4);
  const SymInt b = c.integer("blocksize");
  const SymInt depth = x.size(1) / (b * b);
  const Tensor blocks = c.choice("mode", {"DCR", "CRD"}) == "DCR"
                            ? x.unflatten(1, {b, b, depth}).permute({0, 3, 4, 1, 5, 2})
                            : x.unflatten(1, {depth, b, b}).permute({0, 1, 4, 2, 5, 3});
  return blocks.flatten(4, 5).flatten(2, 3);
}

Tensor space_to_depth(C c) {
  const Tensor x = c.ranked(0, 4, 4);
  const SymInt b = c.integer("blocksize");
  const Tensor blocks = x.unflatten(3, {x.size(3) / b, b}).unflatten(2, {x.size(2) / b, b});
  const bool depth_last = c.choice("mode", {"DCR", "CRD"}) == "DCR";
  return blocks.permute(depth_last ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4}).flatten(1, 3);
}

}  // namespace

Tensor padded_along(const Tensor& x, int64_t dim, SymInt before, SymInt after,
                    const Scalar& value) {
  if (identical(before, 0) && identical(after, 0)) return x;
  // The cut at one end may reach into the padding at the other.
  if (before < 0 && after > 0)
    return padded_along(padded_along(x, dim, 0, after, value), dim, before, 0);
  if (after < 0 && before > 0)
    return padded_along(padded_along(x, dim, before, 0, value), dim, 0, after);
  const int64_t later = x.dim() - 1 - dim_of(dim, x.dim());
  return constant_pad_nd(x, joined(Shape(2 * later, 0), {before, after}), value);
}

std::vector<Op> shape_ops() {
  return {
      {"Shape", 1, shape_of},
      {"Size", 1, [](C c) { return Values{Value::of(product(c.value(0).type().shape))}; }},
      Op("ConstantOfShape", 9, constant_of_shape).folding(),
      {"Range", 11, range},
      {"EyeLike", 9, eye_like},
      {"Trilu", 14, triangle},
      Op("Reshape", 5, reshape_op).moving(),
      Op("Flatten", 1, flatten_op).moving(),
      Op("Squeeze", 1, squeeze_op).moving(),
      Op("Unsqueeze", 1, unsqueeze_op).moving(),
      Op("Transpose", 1, transpose_op).moving(),
      Op("Expand", 8, expand_op).moving(),
      Op("Split", 2, split_op).moving(),
      Op("Slice", 10, slice_op).moving(),
      Op("Concat", 4, [](C c) { return cat(c.tensors(), c.integer("axis")); }).moving(SIZE_MAX),
      {"Tile", 6, [](C c) { return c[0].repeat(c.value(1).read_sizes()); }},
      Op("Pad", 11, pad_op).with_settings(2, 2),
      {"CenterCropPad", 18, center_crop_pad},
      {"DepthToSpace", 1, depth_to_space},
      {"SpaceToDepth", 1, space_to_depth},
  };
}

}  // namespace lamina::internal::onnx
