// Parts of a matrix product.
#pragma once

#include <algorithm>

#include "lamina/backends/cpu/loops/loops.h"
#include "lamina/backends/cpu/simd/packet.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

constexpr int64_t ceil_div(int64_t count, int64_t size) { return (count + size - 1) / size; }
constexpr int64_t round_up(int64_t count, int64_t size) { return ceil_div(count, size) * size; }

template <class T>
MatrixRef<T> transposed(const MatrixRef<T>& x) {
  return {x.data, x.column_stride, x.row_stride};
}

template <class T>
MatrixRef<T> from(const MatrixRef<T>& x, int64_t row, int64_t column) {
  return {x.data + row * x.row_stride + column * x.column_stride, x.row_stride, x.column_stride};
}

template <class T>
Product<T> member(Product<T> p, const Stack& stack, int64_t index) {
  p.a.data += index * stack.a_step;
  p.b.data += index * stack.b_step;
  p.c += index * stack.c_step;
  return p;
}

// The product that gives `rows` by `columns` of the result, from (top, left).
template <class T>
Product<T> window(const Product<T>& p, int64_t top, int64_t rows, int64_t left, int64_t columns) {
  return {rows,
          columns,
          p.k,
          from(p.a, top, 0),
          from(p.b, 0, left),
          p.c + top * p.c_stride + left,
          p.c_stride,
          p.accumulate};
}

// Prefetches the cache line `bytes` after `position`, which may be beyond the array.
inline void fetch_at(const void* position, int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(position) + bytes), 0, 2);
}

// Prefetches a matrix's rows a few cache lines at a time, so that they arrive during other work.
class Fetcher {
 public:
  Fetcher() = default;
  template <class T>
  Fetcher(const T* first, int64_t rows, int64_t length, int64_t row_stride)
      : row_(reinterpret_cast<uintptr_t>(first)),
        rows_(rows),
        // One more cache line, unless every row is aligned to one.
        lines_(ceil_div(length * sizeof(T), kLine) +
               ((row_ | row_stride * sizeof(T)) % kLine != 0)),
        step_(row_stride * sizeof(T)) {}

  int64_t lines() const { return rows_ * lines_ - line_; }

  void fetch(int64_t count) {
    while (count > 0 && rows_ > 0) {
      const int64_t end = std::min(line_ + count, lines_);
      count -= end - line_;
      for (; line_ < end; ++line_) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        __builtin_prefetch(reinterpret_cast<void*>(row_ + line_ * kLine), 0, 2);
      }
      if (line_ < lines_) break;
      line_ = 0;
      row_ += step_;
      --rows_;
    }
  }

 private:
  static constexpr int64_t kLine = 64;

  uintptr_t row_ = 0;
  int64_t rows_ = 0;
  int64_t lines_ = 0;
  int64_t step_ = 0;
  int64_t line_ = 0;
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
