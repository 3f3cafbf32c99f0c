#include "lamina/backends/cpu/walk.h"

#include <algorithm>

namespace lamina::internal::cpu {

Walk::Walk(const Shape& shape, std::initializer_list<const Dense*> arrays) {
  for (int64_t back = 0; back < rank(shape); ++back) {
    Axis axis{shape[rank(shape) - 1 - back]};
    if (axis.size == 1) continue;
    int64_t* stride = axis.strides.data();
    for (const Dense* array : arrays) {
      *stride++ = array != nullptr ? broadcast_stride(*array, back) : 0;
    }
    add_outer(axis);
  }
}

void Walk::add_outer(const Axis& axis) {
  if (axis.size == 1) return;
  if (!axes_.empty()) {
    Axis& inner = axes_.back();
    bool continues = true;
    for (size_t i = 0; i < axis.strides.size(); ++i) {
      continues &= axis.strides[i] == inner.strides[i] * inner.size;
    }
    if (continues) {
      inner.size *= axis.size;
      return;
    }
  }
  axes_.push_back(axis);
}

Axis Walk::take_contiguous(size_t array) {
  Axis* const first = axes_.begin() + first_;
  Axis* const found =
      std::find_if(first, axes_.end(), [&](const Axis& axis) { return axis.strides[array] == 1; });
  if (found != axes_.end()) std::rotate(first, found, found + 1);
  return take_inner();
}

bool Walk::advance(int64_t* counters, Offsets& at) const {
  for (size_t i = first_ + 1; i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    const bool wraps = ++counters[i] == axis.size;
    const int64_t steps = wraps ? 1 - axis.size : 1;
    for (size_t array = 0; array < at.size(); ++array) at[array] += steps * axis.strides[array];
    if (!wraps) return true;
    counters[i] = 0;
  }
  return false;
}

}  // namespace lamina::internal::cpu
