// Where a tensor's elements lie in the memory, real or notional, that it shares with its views.
#pragma once

#include <optional>

#include "lamina/core/types/shape.h"

namespace lamina::internal {

// Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ..., counted in elements.
// No stride is negative.
struct Layout {
  Shape strides;
  SymInt offset;

  friend bool operator==(const Layout&, const Layout&) = default;
};

// Row-major.
Shape contiguous_strides(const Shape& shape);
// The same, for a shape that is not empty. Its symbolic strides are plain products of the sizes.
Layout packed_layout(const Shape& shape);
bool is_contiguous(const Shape& shape, const Shape& strides);

// Whether `a` and `b` give every element the same position. Dims of size 1 are ignored.
bool same_strides(const Shape& shape, const Shape& a, const Shape& b);

// The distance from the first element to one past the last; 0 for an empty tensor.
SymInt extent(const Shape& shape, const Shape& strides);

// The strides that show the same elements, in the same order, in a new shape, if there are any.
std::optional<Shape> reshaped_strides(const Shape& shape, const Shape& strides,
                                      const Shape& new_shape);

// Whether two elements share a position. Exact.
bool overlaps_itself(const Shape& shape, const Shape& strides);

// Whether an element of `a` shares a position with one of `b`. Exact.
bool overlap(const Shape& a_shape, const Layout& a, const Shape& b_shape, const Layout& b);

}  // namespace lamina::internal
