// What linear algebra needs around cuSOLVER's factorisations.
#pragma once

#include "grid.cuh"
#include "wide_product.h"

namespace lamina::internal::gpu::device {

// Makes the exchanges of rows that an LU factorisation made. `first` is its int32 pivots, which
// count from 1, and `second` says which factorisation each matrix goes with.
inline void exchange_rows(const MatrixArguments& m) {
  for_each_index(m.count * m.columns, [&](Int column) {
    const Int pivots = read<Int>(m.second, column / m.columns) * m.rows;
    for (Int row = 0; row < m.rows; ++row) {
      const Int other = read<i32>(m.first, pivots + row) - 1;
      if (other <= row || other >= m.rows) continue;
      const f64 kept = read<f64>(m.matrices, column * m.rows + row);
      write(m.matrices, column * m.rows + row, read<f64>(m.matrices, column * m.rows + other));
      write(m.matrices, column * m.rows + other, kept);
    }
  });
}

// `matrices` is int64 [count, rows] of the orders that the int64 pivots in `first` give. Those are
// [count, columns], and count from 0.
inline void permutations(const MatrixArguments& m) {
  for_each_index(m.count, [&](Int i) {
    const Int order = i * m.rows;
    for (Int row = 0; row < m.rows; ++row) write(m.matrices, order + row, row);
    for (Int row = 0; row < m.columns; ++row) {
      const Int other = read<Int>(m.first, i * m.columns + row);
      if (other < 0 || other >= m.rows) continue;
      const Int kept = read<Int>(m.matrices, order + row);
      write(m.matrices, order + row, read<Int>(m.matrices, order + other));
      write(m.matrices, order + other, kept);
    }
  });
}

// From LU factors, and their pivots in `first`: [count, 3] of the determinant, its sign and the log
// of its magnitude.
inline void determinants(const MatrixArguments& m) {
  for_each_index(m.count, [&](Int i) {
    portable::WideProduct product;
    for (Int row = 0; row < m.rows; ++row) {
      const f64 pivot = read<f64>(m.matrices, (i * m.rows + row) * m.rows + row);
      product *= read<i32>(m.first, i * m.rows + row) == row + 1 ? pivot : -pivot;
      // cuSOLVER may have divided the later columns by it.
      if (pivot == 0) break;
    }
    // The sign of a zero would only tell of the pivoting.
    write(m.out, 3 * i, product.value() + 0.0);
    write(m.out, 3 * i + 1, product.sign());
    write(m.out, 3 * i + 2, product.log_magnitude());
  });
}

// [count, columns]: the sign of each column's largest component. Rounding does not decide between
// equal ones.
inline void leading_signs(const MatrixArguments& m) {
  for_each_index(m.count * m.columns, [&](Int column) {
    f64 leader = 0;
    for (Int row = 0; row < m.rows; ++row) {
      const f64 x = read<f64>(m.matrices, column * m.rows + row);
      if (fabs(x) > fabs(leader) * (1 + 1e-9)) leader = x;
    }
    write(m.out, column, leader < 0 ? -1.0 : 1.0);
  });
}

// Counts through the lists of `length` digits below `base`, and says whether there was another.
inline bool next_digits(Int* digits, int length, Int base) {
  for (int k = 0; k < length; ++k) {
    if (++digits[k] < base) return true;
    digits[k] = 0;
  }
  return false;
}

// The sign of a permutation, or 0 if an entry repeats.
inline int sign_of(const Int* list, int length) {
  int sign = 1;
  for (int i = 0; i < length; ++i) {
    for (int j = 0; j < i; ++j) sign *= list[j] < list[i] ? 1 : (list[j] > list[i] ? -1 : 0);
  }
  return sign;
}

// A derivative of the adjugate at diagonal matrices. `first` is [count, rows] of their diagonals,
// and `second` is a stack like `matrices` for each direction. It never divides.
//
// By Leibniz's formula, the derivative of det along e0, ..., ek has a term for each way to give the
// directions distinct rows, and those same numbers in any order as columns, times the rest of the
// diagonal. The result is the coefficient of e0, transposed.
inline void diagonal_adjugates(const MatrixArguments& m) {
  const Int n = m.rows;
  const int k = m.directions;
  for_each_index(m.count * n * n, [&](Int element) {
    Int matrix = element;
    const Int first_column = take_coordinate(matrix, n);
    Int rows[MatrixArguments::kMostDirections + 1] = {take_coordinate(matrix, n)};
    f64 total = 0;
    do {
      Int order[MatrixArguments::kMostDirections + 1] = {};
      while (order[0] <= k && rows[order[0]] != first_column) ++order[0];
      if (order[0] > k || sign_of(rows, k + 1) == 0) continue;
      portable::WideProduct rest;
      for (Int i = 0; i < n; ++i) {
        bool is_used = false;
        for (int d = 0; d <= k; ++d) is_used |= rows[d] == i;
        if (!is_used) rest *= read<f64>(m.first, matrix * n + i);
      }
      do {
        f64 term = sign_of(order, k + 1);
        if (term == 0) continue;
        for (int d = 1; d <= k; ++d) {
          term *= read<f64>(m.second,
                            (((d - 1) * m.count + matrix) * n + rows[order[d]]) * n + rows[d]);
        }
        total += term * rest.value();
      } while (next_digits(order + 1, k, k + 1));
    } while (next_digits(rows + 1, k, n));
    write(m.matrices, element, total);
  });
}

}  // namespace lamina::internal::gpu::device
