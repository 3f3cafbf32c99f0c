// Applying the pivots of an LU factorisation.
#pragma once

#include "lamina/core/tensor.h"

namespace lamina::internal {

// Which of the matrix's `rows` each row of L U is. A pivot out of range is an error that names
// `op`.
Tensor row_order(const char* op, const Tensor& pivots, SymInt rows);

// Row i of the result is row order[i] of `x`. Their batches broadcast.
Tensor rows_in_order(const Tensor& x, const Tensor& order);

}  // namespace lamina::internal
