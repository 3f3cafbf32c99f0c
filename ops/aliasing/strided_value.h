// Views and writes as pure ops. The levels' cells and eager autograd's histories both use this.
//
// Memory is described by strided values, each a pure value that lies at some strided positions.
// Reading a view is a kStrided op on the value that covers it, and writing is a kStridedScatter
// that replaces that value.
#pragma once

#include "absl/types/span.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal {

// The positions from a view's first element to its last.
struct PositionRange {
  PositionRange(const Shape& shape, const Layout& layout)
      : begin(layout.offset), end(layout.offset + extent(shape, layout.strides)) {}

  bool meets(const PositionRange& other) const {
    return sym_max(begin, other.begin) < sym_min(end, other.end);
  }
  void include(const PositionRange& other) {
    begin = sym_min(begin, other.begin);
    end = sym_max(end, other.end);
  }

  SymInt begin;
  SymInt end;
};

// `Ops` says what a value is. It has:
//
//   using Value = ...;  // with a type()
//   static Value zeros(const TensorType&);
//   static Value strided(const Value& base, const StridedAttributes&);
//   static Value scattered(const Value& base, const Value& update, const StridedAttributes&);
template <class Ops>
struct StridedValue {
  using Value = typename Ops::Value;

  // One contiguous value over `span`, which is zero outside `parts`. A later part wins an overlap.
  static StridedValue covering(const PositionRange& span, absl::Span<const StridedValue> parts) {
    const TensorType& any = parts[0].value.type();
    StridedValue whole = {{{1}, span.begin},
                          Ops::zeros({{span.end - span.begin}, any.dtype, any.device})};
    for (const StridedValue& part : parts) whole.scatter(part.layout, part.value);
    return whole;
  }

  const Shape& shape() const { return value.type().shape; }
  PositionRange range() const { return {shape(), layout}; }
  bool is_flat() const { return is_contiguous(shape(), layout.strides); }
  bool is_at(const Shape& other_shape, const Layout& other) const {
    return shape() == other_shape && layout.offset == other.offset &&
           same_strides(other_shape, layout.strides, other.strides);
  }

  // `read` and `write` need this value to match the view exactly, or be contiguous and cover it.
  Value read(const Shape& view_shape, const Layout& view) const {
    return is_at(view_shape, view) ? value : Ops::strided(value, place_of(view_shape, view));
  }
  void write(const Layout& view, const Value& update) {
    is_at(update.type().shape, view) ? static_cast<void>(value = update) : scatter(view, update);
  }
  // This value must be contiguous and cover the view.
  void scatter(const Layout& view, const Value& update) {
    value = Ops::scattered(value, update, place_of(update.type().shape, view));
  }

  Layout layout;
  Value value;

 private:
  StridedAttributes place_of(const Shape& view_shape, const Layout& view) const {
    return {view_shape, {view.strides, view.offset - layout.offset}};
  }
};

}  // namespace lamina::internal
