// Moves the matrices of a linear algebra call into and out of the stacks of calls/solver.h.
//
// As on the CPU, all arithmetic is in float64.
#pragma once

#include <string>

#include "lamina/backends/cuda/calls/solver.h"
#include "lamina/backends/cuda/kernels/registry.h"

namespace lamina::internal::gpu {

class Stacks {
 public:
  explicit Stacks(const KernelCall& call);

  const Dims& batch() const { return batch_; }
  int64_t count() const { return product(Shape(batch_)); }

  // A copy of an operand, with a matrix for each entry of the batch.
  Array input(size_t operand = 0) const;
  // An output as [count, rows, columns]. A vector is one row, and a number is 1 by 1.
  Array output(size_t which = 0) const;

  // The first matrix whose flag is set, for an error message. It waits for the device.
  std::optional<std::string> first_flagged(const Array& flags) const;

 private:
  const KernelCall& call_;
  Dims batch_;
};

// A copy of [..., rows, columns].
Array stack_of(const Array& x);

// [count, 1, 1]: zero for each finite matrix, and NaN for the others.
Array poison_of(const Array& stack);

// A contiguous product of stacks with any strides.
Array product_of(const Array& a, const Array& b);

// Sets the matrices to the identity.
void fill_identity(const Array& stack);

// [count, 3] of the determinant, its sign and the log of its magnitude. It overwrites the stack.
Array determinants_of(const Array& stack);

// a = u diag(s) vᵀ, with the signs and sizes of kSvd. It overwrites the stack, which may be wide.
// The values of a matrix that is not finite are NaN, and its vectors are those of a zero matrix.
Spectrum singular_values_of(const Array& stack, Factors factors);

}  // namespace lamina::internal::gpu
