// Parts of a matrix product.
#pragma once

#include "lamina/backends/cpu/loops.h"
#include "lamina/backends/cpu/simd/packet.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

constexpr int64_t pieces_of(int64_t count, int64_t size) { return (count + size - 1) / size; }
constexpr int64_t round_up(int64_t count, int64_t size) { return pieces_of(count, size) * size; }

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

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
