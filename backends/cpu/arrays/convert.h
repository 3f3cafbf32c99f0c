// Dtype conversions. They let a kernel serve every dtype with code for a few: it reads its operands
// in a working dtype, and its result is converted once at the end.
#pragma once

#include "lamina/core/dense.h"

namespace lamina::internal::cpu {

// `out` is contiguous, and `in` broadcasts to it.
void convert_into(const Dense& out, const Dense& in);

// The dtype that `dtype` is computed in, and int64 for bool and the integers, whose arithmetic
// wraps alike.
constexpr DType wide_dtype(DType dtype) {
  return is_floating_point(dtype) ? compute_dtype(dtype) : DType::kInt64;
}

// Calls `visitor(T{})` with the element type of wide_dtype(dtype).
template <class Visitor>
void visit_wide(DType dtype, Visitor&& visitor) {
  if (dtype == DType::kFloat64) return visitor(double{});
  if (is_floating_point(dtype)) return visitor(float{});
  visitor(int64_t{});
}

// A tensor itself, or if it lacks the dtype or the order that is asked for, a copy that has them.
class Input {
 public:
  enum Order : uint8_t { kAnyOrder, kContiguous };

  Input(const Dense& x, DType dtype, Order order = kAnyOrder) : dense_(&x) {
    if (x.dtype() != dtype || (order == kContiguous && !x.contiguous)) copy(dtype);
  }

  const Dense& operator*() const { return *dense_; }
  const Dense* operator->() const { return dense_; }

 private:
  void copy(DType dtype);

  const Dense* dense_;
  Tensor copy_;
};

// A contiguous tensor of the shape of `x`, not initialised.
Tensor allocate_like(const Dense& x, DType dtype);

// Fills `out` with what `compute(result)` writes to a tensor of its shape and of `dtype`.
template <class Compute>
void compute_in(DType dtype, const Dense& out, Compute compute) {
  const Tensor scratch = out.dtype() == dtype ? Tensor() : allocate_like(out, dtype);
  const Dense& result = scratch.defined() ? *as_dense(scratch) : out;
  compute(result);
  if (scratch.defined()) convert_into(out, result);
}

}  // namespace lamina::internal::cpu
