// What the kernels for complex matrices share. They compute in complex128, one matrix at a time.
#pragma once

#include <complex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lamina/backends/cpu/linalg/pooled_eigen.h"
#include "lamina/dispatch/kernel.h"

namespace lamina::internal::cpu {

using Complex = std::complex<double>;
using ComplexMatrix = Eigen::MatrixXcd;

// One matrix or column for each output. A real output takes the real parts, and one that is left
// out is NaN.
using ComplexFactors = std::vector<ComplexMatrix>;

// Fills the call's outputs with the factors of each matrix of its operand, on all threads.
void factorise_each(const KernelCall& call,
                    absl::FunctionRef<ComplexFactors(ComplexMatrix&)> factorise);

// Divides by a power of two near the largest part, so that no square overflows, and returns it.
double normalise(ComplexMatrix& a);

// Makes the leading component real and positive, and returns the factor that did so.
Complex fix_phase(Eigen::Ref<Eigen::VectorXcd> vector);

}  // namespace lamina::internal::cpu
