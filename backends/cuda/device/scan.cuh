// Running sums and products. A thread takes one chunk of one line, and keeps a float in float64.
#pragma once

#include "grid.cuh"

namespace lamina::internal::gpu::device {

// Calls `visit(place among the totals, chunk, offset of its first element, step, length)`.
template <class Visit>
void for_each_chunk(const ScanArguments& s, Visit visit) {
  for_each_index(s.outer * s.chunks * s.inner, [&](Int place) {
    Int outer = place;
    const Int inner = take_coordinate(outer, s.inner);
    const Int chunk = take_coordinate(outer, s.chunks);
    const Int begin = chunk * s.span;
    const Int first = outer * s.length + (s.reverse ? s.length - 1 - begin : begin);
    visit(place, chunk, first * s.inner + inner, s.reverse ? -s.inner : s.inner,
          minimum(s.span, s.length - begin));
  });
}

template <class T, class Running>
void sum_chunks(const ScanArguments& s) {
  for_each_chunk(s, [&](Int place, Int, Int at, Int step, Int length) {
    Running total = load<T>(s.terms, at);
    for (Int i = 1; i < length; ++i) total = add<Running>(total, load<T>(s.terms, at + i * step));
    write(s.totals, place, total);
  });
}

// `totals` holds the running value at the end of each chunk.
template <class T, class Running, class Next>
void scan(const ScanArguments& s, Next next) {
  for_each_chunk(s, [&](Int place, Int chunk, Int at, Int step, Int length) {
    Running total = chunk > 0 ? read<Running>(s.totals, place - s.inner) : Running{};
    for (Int i = 0; i < length; ++i, at += step) {
      const Running term = load<T>(s.terms, at);
      total = chunk == 0 && i == 0 ? term : next(total, term, at);
      store<T>(s.out, at, total);
    }
  });
}

template <class T, class Running>
void running_sum(const ScanArguments& s) {
  scan<T, Running>(s, [](Running total, Running term, Int) { return add(total, term); });
}

template <class T, class Running>
void running_product(const ScanArguments& s) {
  scan<T, Running>(s, [](Running total, Running term, Int) { return mul(total, term); });
}

template <class T, class Running>
void recurrence(const ScanArguments& s) {
  scan<T, Running>(s, [&](Running total, Running term, Int at) {
    return scale<Running>(load<T>(s.factors, at), total) + term;
  });
}

}  // namespace lamina::internal::gpu::device
