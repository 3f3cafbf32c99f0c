#include "lamina/compiler/fusion/views.h"

#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

// Each run of dims that walks memory as one has to become a whole number of new dims.
std::optional<Shape> reshaped(const Shape& shape, const Shape& strides, const Shape& to) {
  if (is_packed(shape, {strides, 0})) return packed_layout(to).strides;
  Shape result(to.size(), 0);
  int64_t next = rank(to);
  for (int64_t d = rank(shape); d-- > 0;) {
    if (identical(shape[d], 1)) continue;
    const SymInt step = strides[d];
    SymInt run = shape[d];
    while (d > 0 && (identical(shape[d - 1], 1) || identical(strides[d - 1], run * step))) {
      run *= shape[--d];
    }
    for (SymInt taken = 1; !identical(taken, run); taken *= to[next]) {
      if (next-- == 0) return std::nullopt;
      result[next] = step * taken;
    }
  }
  return result;
}

std::optional<Layout> strided(const StridedAttributes& view, const Shape& shape,
                              const Layout& layout) {
  const Shape run = subshape(shape, view.batch_dims, rank(shape));
  const std::optional<Shape> flat =
      reshaped(run, subshape(layout.strides, view.batch_dims, rank(shape)), {product(run)});
  if (!flat) return std::nullopt;
  Layout result = {subshape(layout.strides, 0, view.batch_dims),
                   layout.offset + flat->front() * view.layout.offset};
  for (const SymInt stride : view.layout.strides) result.strides.push_back(flat->front() * stride);
  return result;
}

}  // namespace

bool is_packed(const Shape& shape, const Layout& layout) {
  SymInt stride = 1;
  for (size_t d = shape.size(); d-- > 0; stride *= shape[d]) {
    if (!identical(shape[d], 1) && !identical(layout.strides[d], stride)) return false;
  }
  return true;
}

std::optional<Layout> view_layout(const Datum& view, const Shape& shape, const Layout& layout) {
  const Shape& to = view.type.shape;
  if (view.view == &kStrided)
    return strided(view.attributes.as<StridedAttributes>(), shape, layout);
  Layout result = layout;
  if (view.view == &kReshape) {
    const std::optional<Shape> strides = reshaped(shape, layout.strides, to);
    if (!strides) return std::nullopt;
    result.strides = *strides;
  } else if (view.view == &kExpand) {
    const size_t added = to.size() - shape.size();
    result.strides.insert(result.strides.begin(), added, 0);
    for (size_t d = 0; d < shape.size(); ++d) {
      // The trace has made the same comparison.
      if (identical(shape[d], 1) || shape[d] != to[added + d]) result.strides[added + d] = 0;
    }
  } else if (view.view == &kSlice) {
    const auto& slice = view.attributes.as<SliceAttributes>();
    result.offset += slice.start * layout.strides[slice.dim];
    if (!identical(to[slice.dim], 1)) result.strides[slice.dim] *= slice.step;
  } else {
    // The rules of kPermute and kSelect read no operand, and compare no sizes.
    return view.view->view({*view.view, {}, view.attributes}, layout);
  }
  return result;
}

void lay_out_views(const Flow& flow, Layouts& layouts) {
  for (size_t i = 0; i < flow.data.size(); ++i) {
    const Datum& datum = flow.data[i];
    if (datum.parent == kNone) continue;
    const std::optional<Layout>& parent = layouts[datum.parent];
    layouts[i] =
        parent ? view_layout(datum, flow.data[datum.parent].type.shape, *parent) : std::nullopt;
  }
}

}  // namespace lamina::internal::fusion
