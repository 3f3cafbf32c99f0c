// Copies of raw matrices between layouts and precisions.
#pragma once

#include <algorithm>
#include <type_traits>

#include "lamina/backends/cpu/loops/instruction_set.h"

namespace lamina::internal::cpu {

template <class T>
MatrixRef<T> flipped(const MatrixRef<T>& x) {
  return {x.data, x.column_stride, x.row_stride};
}

// The rows of `to` are contiguous, and `stride` apart.
template <class From, class To>
void copy_matrix(int64_t rows, int64_t columns, MatrixRef<From> from, To* to, int64_t stride) {
  if constexpr (std::is_same_v<From, To>) {
    if (from.row_stride == 1 && rows >= 4 && columns >= 4)
      return loops<To>().transpose(to, stride, from.data, from.column_stride, rows, columns);
  }
  for (int64_t r = 0; r < rows; ++r, from.data += from.row_stride, to += stride) {
    if (from.column_stride == 1 && columns >= 8) {
      std::copy_n(from.data, columns, to);
    } else {
      for (int64_t c = 0; c < columns; ++c) to[c] = from.data[c * from.column_stride];
    }
  }
}

}  // namespace lamina::internal::cpu
