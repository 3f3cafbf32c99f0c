// LoopNest: nested loops over a few strided arrays at once, with as few loops as their strides
// allow.
//
// A kernel takes the innermost axes for a loop of its own, and visits the rest:
//
//   LoopNest nest(out.type.shape, {&out, &x});
//   const Axis row = nest.take_inner();
//   nest.for_each([&](const Offsets& at) { ...row.size elements, from at[0] and at[1]... });
#pragma once

#include <array>
#include <initializer_list>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "lamina/backends/cpu/threads/grain.h"
#include "lamina/core/dense.h"

namespace lamina::internal::cpu {

// One entry per array, in elements.
using Offsets = std::array<int64_t, 4>;

struct Axis {
  int64_t size = 1;
  Offsets strides = {};
};

// The stride of `x` when it is broadcast, along the dim that is `back` before the last.
inline int64_t broadcast_stride(const Dense& x, int64_t back) {
  const int64_t dim = x.dim() - 1 - back;
  return dim < 0 || x.size(dim) == 1 ? 0 : x.stride(dim);
}

class LoopNest {
 public:
  LoopNest() = default;
  // Loops over `shape`, to which the arrays broadcast. A null array's offset stays zero.
  LoopNest(const Shape& shape, std::initializer_list<const Dense*> arrays);

  // Adds a loop around those so far. Its size is positive.
  void add_outer(const Axis& axis);

  // The number of points, including the axes that were taken.
  int64_t positions() const { return positions_; }
  Axis inner() const { return first_ < axes_.size() ? axes_[first_] : Axis(); }

  // Removes the innermost axis. If none is left, it gives one of size 1.
  Axis take_inner() { return first_ < axes_.size() ? axes_[first_++] : Axis(); }

  // Removes the innermost axis along which `array` is contiguous, or if none is, the innermost.
  Axis take_contiguous(size_t array);

  // Calls `body(LoopNest&)` on chunks that cover this nest, on all threads if that pays. `cost` is
  // the work per position (see threads/grain.h). With `apart`, no two chunks share an element of
  // that array. The nest is consumed, and no axis may have been taken before.
  template <class Body>
  void share(int64_t cost, Body body, std::optional<size_t> apart = {}) {
    is_large(positions_, cost) ? share_parts(cost, body, apart) : body(*this);
  }

  // Calls `visit(offsets)` at each position, in row-major order.
  template <class Visit>
  void for_each(Visit visit) const {
    const Axis inner = this->inner();
    int64_t counters[kMostAxes];
    for (size_t i = first_; i < axes_.size(); ++i) counters[i] = 0;
    Offsets start = start_;
    do {
      Offsets at = start;
      for (int64_t i = 0; i < inner.size; ++i) {
        visit(at);
        for (size_t array = 0; array < at.size(); ++array) at[array] += inner.strides[array];
      }
    } while (first_ + 1 < axes_.size() && advance(counters, start));
  }

 private:
  // Each axis has a size of two or more, and their product fits an int64_t.
  static constexpr size_t kMostAxes = 64;

  void share_parts(int64_t cost, absl::FunctionRef<void(LoopNest&)> body,
                   std::optional<size_t> apart);

  // Steps the axes outside the innermost. False at the end.
  bool advance(int64_t* counters, Offsets& at) const;

  absl::InlinedVector<Axis, 8> axes_;  // Innermost first.
  size_t first_ = 0;
  int64_t positions_ = 1;
  Offsets start_ = {};
};

}  // namespace lamina::internal::cpu
