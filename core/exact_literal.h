// When a literal such as tensor(0.1) is float32, it also keeps the doubles that it was written
// with. Converting the literal, or a view of it, to float64 gives those doubles, so a float64
// program never meets the rounded values. A write makes it an ordinary tensor.
#pragma once

#include "lamina/core/dense.h"

namespace lamina::internal {

// A longer literal keeps no doubles.
inline constexpr int64_t kLargestExactLiteral = 4096;

// `literal` is a new float32 tensor on the CPU, and `exact` has a double for each of its elements.
void set_exact_values(const Dense& literal, std::shared_ptr<const double> exact);

// The doubles of `x` from its first element on, laid out with its strides. Null if it has none.
std::shared_ptr<const double> exact_values(const Dense& x);

inline bool has_exact_values(const Dense& x) {
  return x.storage->is_literal.load(std::memory_order_relaxed);
}

// The doubles of `x` as a tensor, which is valid while `x` is.
Tensor exact_view(const Dense& x);

}  // namespace lamina::internal
