// The view primitives, and those that put viewed elements back. All are linear.
#include <algorithm>

#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {
namespace {

TensorType with_shape(const Tensor& x, Shape shape) {
  return {std::move(shape), x.dtype(), x.device()};
}

// Throws unless `count` entries, from the slice's start at its step, lie in a dim of this size.
void check_slice(const Call& call, SymInt count, SymInt size) {
  const auto& slice = call.get<SliceAttributes>();
  if (count < 0 || size < 0 || slice.step < 1 || slice.start < 0 ||
      (slice.start + (count - 1) * slice.step >= size && count > 0)) {
    fail<IndexError>(call.primitive.name, ": ", count, " entries from ", slice.start,
                     " in steps of ", slice.step, " do not fit in a dim of size ", size);
  }
}

// The type of the view that the call's StridedAttributes take of operand 0.
TensorType strided_type(const Call& call) {
  const auto& view = call.get<StridedAttributes>();
  const Shape& shape = call.x().shape();
  check_sizes(call.primitive.name, view.shape);
  if (view.batch_dims > rank(shape) ||
      (view.layout.offset + extent(view.shape, view.layout.strides) >
           product(subshape(shape, view.batch_dims, rank(shape))) &&
       product(view.shape) != 0)) {
    fail<IndexError>(call.primitive.name, ": the view reaches outside ", call.x().type());
  }
  return with_shape(call.x(), joined(subshape(shape, 0, view.batch_dims), view.shape));
}

void validate_shape(const Call& call) {
  check_sizes(call.primitive.name, call.get<ShapeAttributes>().shape);
}

void validate_permutation(const Call& call) {
  Dims dims = call.get<DimsAttributes>().dims;
  std::sort(dims.begin(), dims.end());
  for (int64_t d = 0; d < std::ssize(dims); ++d) expect(dims[d] == d, "the dims are no order");
}

void validate_strided(const Call& call) {
  const auto& view = call.get<StridedAttributes>();
  const Shape& strides = view.layout.strides;
  expect(view.batch_dims >= 0, "batch_dims is negative");
  expect(strides.size() == view.shape.size(), "it needs one stride per dim");
  for (const SymInt stride : strides) expect(stride >= 0, "a stride is negative");
  // An empty view's offset may be negative. A single comparison adds no guard against empty views.
  expect(sym_min(view.layout.offset, 0) * sym_min(product(view.shape), 1) == 0,
         "the offset is negative");
}

TensorList batch_strided(const BatchCall& call) {
  StridedAttributes view = call.get<StridedAttributes>();
  ++view.batch_dims;
  if (call.donates)
    return results(dispatch_updating(call.primitive, {call.x(), with_batch(call, 1)}, view));
  return batch_leading({{call.primitive, call.operands, view}, call.batched, call.size});
}

TensorList batch_dims(const BatchCall& call, Dims dims) {
  return again(call, {call.x()}, DimsAttributes{std::move(dims)});
}

}  // namespace

constinit const Primitive kReshape = {
    .name = "reshape",
    .family = Family::kMovement,
    .attributes = &kSchema<ShapeAttributes>,
    .infer =
        [](const Call& call, int) {
          const Shape& shape = call.get<ShapeAttributes>().shape;
          if (product(shape) != call.x().numel()) {
            fail("reshape: cannot give ", call.x().type(), " the shape ", shape);
          }
          return with_shape(call.x(), shape);
        },
    .validate = validate_shape,
    .jvp = linear_jvp,
    .transpose =
        [](const TransposeCall& call) {
          return results(reshaped(call.cotangent(), call.x().shape()));
        },
    .batch =
        [](const BatchCall& call) {
          return results(
              reshaped(call.x(), with_dim(call.get<ShapeAttributes>().shape, 0, call.size)));
        },
    .view = [](const Call& call, const Layout& layout) -> std::optional<Layout> {
      std::optional<Shape> strides =
          reshaped_strides(call.x().shape(), layout.strides, call.get<ShapeAttributes>().shape);
      if (!strides) return std::nullopt;
      return Layout{*std::move(strides), layout.offset};
    },
};

constinit const Primitive kExpand = {
    .name = "expand",
    .family = Family::kMovement,
    .attributes = &kSchema<ShapeAttributes>,
    .infer =
        [](const Call& call, int) {
          const Shape& shape = call.get<ShapeAttributes>().shape;
          if (!broadcasts_to(call.x().shape(), shape)) {
            fail("expand: cannot broadcast ", call.x().type(), " to the shape ", shape);
          }
          return with_shape(call.x(), shape);
        },
    .validate = validate_shape,
    .jvp = linear_jvp,
    .transpose =
        [](const TransposeCall& call) {
          return results(sum_to(call.cotangent(), call.x().shape()));
        },
    .batch =
        [](const BatchCall& call) {
          const Shape shape = with_dim(call.get<ShapeAttributes>().shape, 0, call.size);
          Shape aligned = call.x().shape();
          while (aligned.size() < shape.size()) aligned = with_dim(std::move(aligned), 1, 1);
          return results(expanded(reshaped(call.x(), aligned), shape));
        },
    .view = [](const Call& call, const Layout& layout) -> std::optional<Layout> {
      const Shape& from = call.x().shape();
      const Shape& to = call.get<ShapeAttributes>().shape;
      Layout result = {Shape(to.size(), 0), layout.offset};
      for (size_t d = 0, extra = to.size() - from.size(); d < from.size(); ++d) {
        if (identical(from[d], 1) ? identical(to[d + extra], 1) : from[d] == to[d + extra])
          result.strides[d + extra] = layout.strides[d];
      }
      return result;
    },
};

constinit const Primitive kPermute = {
    .name = "permute",
    .family = Family::kMovement,
    .attributes = &kSchema<DimsAttributes>,
    .infer =
        [](const Call& call, int) {
          const Dims& dims = call.get<DimsAttributes>().dims;
          if (std::ssize(dims) != call.x().dim()) {
            fail("permute: ", dims, " is not an order of the dims of ", call.x().type());
          }
          Shape shape;
          for (const int64_t dim : dims) shape.push_back(call.x().shape()[dim]);
          return with_shape(call.x(), std::move(shape));
        },
    .validate = validate_permutation,
    .jvp = linear_jvp,
    .transpose =
        [](const TransposeCall& call) {
          const Dims& dims = call.get<DimsAttributes>().dims;
          Dims inverse = dims;
          for (int64_t d = 0; d < std::ssize(dims); ++d) inverse[dims[d]] = d;
          return again(call, {call.cotangent()}, DimsAttributes{inverse});
        },
    .batch =
        [](const BatchCall& call) {
          Dims dims = behind_batch(call.get<DimsAttributes>().dims);
          dims.insert(dims.begin(), 0);
          return batch_dims(call, std::move(dims));
        },
    .view = [](const Call& call, const Layout& layout) -> std::optional<Layout> {
      Layout result = {{}, layout.offset};
      for (const int64_t dim : call.get<DimsAttributes>().dims)
        result.strides.push_back(layout.strides[dim]);
      return result;
    },
};

constinit const Primitive kSlice = {
    .name = "slice",
    .family = Family::kMovement,
    .attributes = &kSchema<SliceAttributes>,
    .infer =
        [](const Call& call, int) {
          const auto& slice = call.get<SliceAttributes>();
          check_dim(call, call.x(), slice.dim);
          check_slice(call, slice.length, call.x().shape()[slice.dim]);
          return with_shape(call.x(), with_size(call.x().shape(), slice.dim, slice.length));
        },
    .jvp = linear_jvp,
    .transpose =
        [](const TransposeCall& call) {
          SliceAttributes slice = call.get<SliceAttributes>();
          slice.length = call.x().shape()[slice.dim];
          return dispatch_all(kUnslice, {call.cotangent()}, slice);
        },
    .batch = batch_along_dim<SliceAttributes>,
    .view = [](const Call& call, const Layout& layout) -> std::optional<Layout> {
      const auto& slice = call.get<SliceAttributes>();
      const SymInt stride = layout.strides[slice.dim];
      return Layout{with_size(layout.strides, slice.dim, stride * slice.step),
                    layout.offset + stride * slice.start};
    },
};

constinit const Primitive kUnslice = {
    .name = "unslice",
    .family = Family::kMovement,
    .attributes = &kSchema<SliceAttributes>,
    .infer =
        [](const Call& call, int) {
          const auto& slice = call.get<SliceAttributes>();
          check_dim(call, call.x(), slice.dim);
          check_slice(call, call.x().shape()[slice.dim], slice.length);
          return with_shape(call.x(), with_size(call.x().shape(), slice.dim, slice.length));
        },
    .jvp = linear_jvp,
    .transpose =
        [](const TransposeCall& call) {
          SliceAttributes slice = call.get<SliceAttributes>();
          slice.length = call.x().shape()[slice.dim];
          return dispatch_all(kSlice, {call.cotangent()}, slice);
        },
    .batch = batch_along_dim<SliceAttributes>,
};

constinit const Primitive kSelect = {
    .name = "select",
    .family = Family::kMovement,
    .attributes = &kSchema<SelectAttributes>,
    .infer =
        [](const Call& call, int) {
          const auto& entry = call.get<SelectAttributes>();
          check_dim(call, call.x(), entry.dim);
          if (entry.index < 0 || entry.index >= call.x().shape()[entry.dim]) {
            fail<IndexError>("select: index ", entry.index, " is out of range for dim ", entry.dim,
                             " of ", call.x().type());
          }
          return with_shape(call.x(), without_dim(call.x().shape(), entry.dim));
        },
    .jvp = linear_jvp,
    .transpose =
        [](const TransposeCall& call) {
          const auto& entry = call.get<SelectAttributes>();
          const Shape& shape = call.x().shape();
          return dispatch_all(kUnslice,
                              {reshaped(call.cotangent(), with_size(shape, entry.dim, 1))},
                              SliceAttributes{entry.dim, entry.index, shape[entry.dim], 1});
        },
    .batch = batch_along_dim<SelectAttributes>,
    .view = [](const Call& call, const Layout& layout) -> std::optional<Layout> {
      const auto& entry = call.get<SelectAttributes>();
      return Layout{without_dim(layout.strides, entry.dim),
                    layout.offset + layout.strides[entry.dim] * entry.index};
    },
};

constinit const Primitive kStrided = {
    .name = "strided",
    .family = Family::kMovement,
    .attributes = &kSchema<StridedAttributes>,
    .infer = [](const Call& call, int) { return strided_type(call); },
    .validate = validate_strided,
    .jvp = linear_jvp,
    .transpose =
        [](const TransposeCall& call) {
          StridedAttributes view = call.get<StridedAttributes>();
          view.accumulate = true;
          return dispatch_all(kStridedScatter, {zeros_of(call.x().type()), call.cotangent()}, view);
        },
    .batch = batch_strided,
    .view = [](const Call& call, const Layout& layout) -> std::optional<Layout> {
      const auto& view = call.get<StridedAttributes>();
      const Shape run = subshape(call.x().shape(), view.batch_dims, call.x().dim());
      const std::optional<Shape> flat = reshaped_strides(
          run, subshape(layout.strides, view.batch_dims, call.x().dim()), {product(run)});
      if (!flat && call.x().numel() != 0) return std::nullopt;
      const SymInt step = flat ? flat->front() : SymInt(1);
      Layout result = {subshape(layout.strides, 0, view.batch_dims),
                       layout.offset + step * view.layout.offset};
      for (const SymInt stride : view.layout.strides) result.strides.push_back(step * stride);
      return result;
    },
};

constinit const Primitive kStridedScatter = {
    .name = "strided_scatter",
    .family = Family::kMovement,
    .attributes = &kSchema<StridedAttributes>,
    .infer =
        [](const Call& call, int) {
          if (call.x(1).type() != strided_type(call)) {
            fail("strided_scatter: cannot write ", call.x(1).type(), " into a view that is ",
                 strided_type(call));
          }
          return call.x().type();
        },
    .validate = validate_strided,
    .jvp = linear_jvp,
    .transpose =
        [](const TransposeCall& call) {
          StridedAttributes view = call.get<StridedAttributes>();
          const bool keeps_base = std::exchange(view.accumulate, false);
          TensorList cotangents(2);
          const bool is_small = is_small_part(call.x(1).shape(), call.x().shape());
          if (call.linear[1]) cotangents[1] = dispatch(kStrided, {call.cotangent()}, view);
          // A view would keep the cotangent from changing in place.
          if (call.linear[1] && is_small) cotangents[1] = dispatch(kClone, {cotangents[1]});
          if (call.linear[0]) {
            cotangents[0] = keeps_base ? call.cotangent()
                                       : dispatch_updating(
                                             kStridedScatter,
                                             {call.cotangent(), zeros_of(call.x(1).type())}, view);
          }
          return cotangents;
        },
    .batch = batch_strided,
    .operand_count = 2,
    .updates = true,
};

constinit const Primitive kDetach = {
    .name = "detach",
    .family = Family::kMovement,
    .infer = same_type,
    .jvp = zero_jvp,
    .batch = batch_leading,
    .view = [](const Call&, const Layout& layout) -> std::optional<Layout> { return layout; },
};

constinit const Primitive kAnyExample = {
    .name = "any_example",
    .family = Family::kDiscrete,
    .infer = same_type,
    .validate =
        [](const Call& call) {
          expect(call.x().dtype() == DType::kBool && call.x().dim() == 0, "it takes a 0-dim bool");
        },
    .jvp = zero_jvp,
    .view = [](const Call&, const Layout& layout) -> std::optional<Layout> { return layout; },
};

constinit const Primitive kFlip = {
    .name = "flip",
    .family = Family::kMovement,
    .attributes = &kSchema<DimsAttributes>,
    .infer =
        [](const Call& call, int) {
          for (const int64_t dim : call.get<DimsAttributes>().dims) check_dim(call, call.x(), dim);
          return call.x().type();
        },
    .jvp = linear_jvp,
    .transpose = [](const TransposeCall& call) { return again(call, {call.cotangent()}); },
    .batch =
        [](const BatchCall& call) {
          return batch_dims(call, behind_batch(call.get<DimsAttributes>().dims));
        },
};

constinit const Primitive kConcat = {
    .name = "cat",
    .family = Family::kMovement,
    .attributes = &kSchema<DimAttributes>,
    .infer =
        [](const Call& call, int) {
          const int64_t dim = call.get<DimAttributes>().dim;
          check_dim(call, call.x(), dim);
          TensorType type = call.x().type();
          SymInt total = 0;
          for (size_t i = 0; i < call.operands.size(); ++i) {
            check_dim(call, call.x(i), dim);
            total += type.shape[dim] = call.x(i).shape()[dim];
            if (call.x(i).type() != type) {
              fail("cat: cannot join ", call.x().type(), " and ", call.x(i).type(), " along dim ",
                   dim);
            }
          }
          type.shape[dim] = total;
          return type;
        },
    .jvp = linear_jvp,
    .transpose =
        [](const TransposeCall& call) {
          const int64_t dim = call.get<DimAttributes>().dim;
          TensorList cotangents(call.operands.size());
          SymInt start = 0;
          for (size_t i = 0; i < cotangents.size(); ++i) {
            const SymInt length = call.x(i).shape()[dim];
            if (call.linear[i]) cotangents[i] = sliced(call.cotangent(), dim, start, length);
            start += length;
          }
          return cotangents;
        },
    .batch = batch_along_dim<DimAttributes>,
    .operand_count = -1,
};

}  // namespace lamina::internal
