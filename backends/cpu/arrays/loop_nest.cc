#include "lamina/backends/cpu/arrays/loop_nest.h"

#include <algorithm>

namespace lamina::internal::cpu {

LoopNest::LoopNest(const Shape& shape, std::initializer_list<const Dense*> arrays) {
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

void LoopNest::add_outer(const Axis& axis) {
  if (axis.size == 1) return;
  positions_ *= axis.size;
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

Axis LoopNest::take_contiguous(size_t array) {
  Axis* const first = axes_.begin() + first_;
  Axis* const found =
      std::find_if(first, axes_.end(), [&](const Axis& axis) { return axis.strides[array] == 1; });
  if (found != axes_.end()) std::rotate(first, found, found + 1);
  return take_inner();
}

void LoopNest::share_parts(int64_t cost, absl::FunctionRef<void(LoopNest&)> body,
                           std::optional<size_t> apart) {
  const int threads = thread_count();
  // The outermost axis that divides well, or else the longest.
  std::optional<size_t> cut;
  for (size_t i = axes_.size(); i-- > 0;) {
    const int64_t size = axes_[i].size;
    if (apart && axes_[i].strides[*apart] == 0) continue;
    // Threads that wrote to one cache line would contend for it.
    if (apart && axes_[i].strides[*apart] * size < int64_t{64} * threads) continue;
    const bool divides = size % threads == 0 || size >= int64_t{8} * threads;
    if (!cut || divides || size > axes_[*cut].size) cut = i;
    if (divides) break;
  }
  if (threads == 1 || !cut) return body(*this);
  const Axis axis = axes_[*cut];
  // Whole packets and cache lines, where there are enough.
  const int64_t unit = axis.size >= int64_t{64} * threads ? 16 : 1;
  const int64_t grain = (kGrain / cost / (positions_ / axis.size) / unit + 1) * unit;
  parallel_for(axis.size, grain, [&](int64_t begin, int64_t end) {
    LoopNest part = *this;
    part.axes_[*cut].size = end - begin;
    for (size_t i = 0; i < start_.size(); ++i) part.start_[i] += begin * axis.strides[i];
    body(part);
  });
}

bool LoopNest::advance(int64_t* counters, Offsets& at) const {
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
