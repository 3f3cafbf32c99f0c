// Views and writes, for plain tensors and under levels.
//
// On a plain tensor a view is real strides and a write changes memory. Levels see only pure values,
// so under them the tensors that view one another share a cell (core/cell.h). Each keeps the
// strides that it would have had, a write scatters through those strides into the cell's value, and
// a view that a write has outdated is read back through its own.
#pragma once

#include "lamina/core/cell.h"
#include "lamina/core/dense.h"
#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// Applies a view primitive. The result shares its elements with `x` if the strides of `x` allow
// it, and is a copy otherwise.
Tensor apply_view(const Primitive& primitive, const Tensor& x, AttributesRef attributes = {});

// Applies a view primitive that any strides allow, with the result's layout given.
Tensor apply_view(const Primitive& primitive, const Tensor& x, AttributesRef attributes,
                  Layout layout);

// An arbitrary view of some elements of `x`. `layout` is in the coordinates of `layout_of(x)`.
Tensor restride(const Tensor& x, const Shape& shape, const Layout& layout);

// Throws, naming `op`, if `value` could not be written into `destination`.
void check_write(const char* op, const Tensor& destination, const Tensor& value);

[[noreturn]] void fail_outer_write(const char* op, const char* transform, const TensorType& target);

// Whether the byte ranges that the two tensors span intersect.
bool share_memory(const Dense& a, const Dense& b);

// Readies the memory of a plain tensor for a change that does not go through `write`.
void prepare_write(const Dense& destination);

// The cell that `x` shares with its views, if it has one yet.
const Cell* find_cell(const Tensor& x);

// Writes `value`, which has the type of `destination`. If it throws, nothing has changed.
void write(const char* op, const Tensor& destination, const Tensor& value);

// `x` as a result for the user: contiguous, writable, and sharing its elements with nothing.
Tensor independent(Tensor x);

// The address space of `x`: tensors in different spaces never overlap. `offset`, the offset of `x`,
// may be rebased to that space.
const void* space_of(const Tensor& x, SymInt& offset);

// Where a tensor's elements lie, in a form that can be compared with any other tensor's. Complex
// elements count as pairs.
struct Footprint {
  explicit Footprint(const Tensor& x);

  bool overlaps(const Footprint& other) const;

  const void* space;
  Shape shape;
  Layout layout;
  SymInt end;
};

bool overlap(const Tensor& a, const Tensor& b);

}  // namespace lamina::internal
