// Reductions. The order of the terms depends on the sizes alone, so the bits do too.
#pragma once

#include "grid.cuh"

namespace lamina::internal::gpu::device {

template <class T, class TotalType, TotalType (*kJoin)(TotalType, TotalType)>
struct Fold {
  using Element = T;
  using Total = TotalType;
  static Total of(Wide<T> x, Int /*position*/) { return x; }
  static Total join(Total a, Total b) { return kJoin(a, b); }
  static void finish(void* out, Int offset, Total total) { store<T>(out, offset, total); }
};

template <class T, bool kLargest>
struct FirstExtreme {
  using Element = T;
  struct Total {
    Wide<T> value;
    Int position;
  };
  static Total of(Wide<T> x, Int position) { return {x, position}; }
  static bool beats(Wide<T> a, Wide<T> b) {
    return (kLargest ? a > b : a < b) || (a != a && b == b);
  }
  static Total join(Total a, Total b) {
    return beats(b.value, a.value) || (!beats(a.value, b.value) && b.position < a.position) ? b : a;
  }
  static void finish(void* out, Int offset, Total total) { write(out, offset, total.position); }
};

template <class How>
void reduce(const ReduceArguments& r) {
  using Total = typename How::Total;
  const int per_block = blockDim.x / r.lanes;
  const int thread = threadIdx.x;
  const Lanes lanes = r.lanes_adjoin ? Lanes{r.lanes, 1, thread % r.lanes}
                                     : Lanes{r.lanes, per_block, thread / per_block};
  const int place = r.lanes_adjoin ? thread / r.lanes : thread % per_block;
  const Int groups = (r.kept.count + per_block - 1) / per_block;
  for (Int task = blockIdx.x; task < groups * r.parts; task += gridDim.x) {
    Int part = task;
    const Int output = take_coordinate(part, groups) * per_block + place;
    const Int begin = part * r.span;
    const Int end = output < r.kept.count ? minimum(begin + r.span, r.reduced.count) : begin;
    const Int start = locate(r.kept, output)[0];
    const auto term = [&](Int i) {
      const Int offset = start + locate(r.reduced, i)[0];
      return r.reads_totals ? read<Total>(r.in, offset)
                            : How::of(load<typename How::Element>(r.in, offset), i);
    };
    Int i = begin + lanes.own;
    Total total = i < end ? term(i) : Total{};
    // Two at a time, so that their latencies overlap.
    for (i += r.lanes; i + r.lanes < end; i += 2 * r.lanes) {
      const Total first = term(i);
      total = How::join(total, How::join(first, term(i + r.lanes)));
    }
    if (i < end) total = How::join(total, term(i));
    total = across(lanes, end - begin, total, [](Total a, Total b) { return How::join(a, b); });
    if (lanes.own != 0 || begin == end) continue;
    r.parts > 1 ? write(r.out, output * r.parts + part, total) : How::finish(r.out, output, total);
  }
}

}  // namespace lamina::internal::gpu::device
