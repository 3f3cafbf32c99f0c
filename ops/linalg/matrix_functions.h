// Functions of square float32, float64 or complex matrices in the last two dims; the dims before
// those are a batch.
#pragma once

#include <tuple>

#include "lamina/core/tensor.h"

namespace lamina {

// The determinant. Its derivatives of every order are right at singular matrices too. Along given
// directions the first three cost O(n³), and each further one a factor of n more.
Tensor det(const Tensor& a);

// {sign, log(abs(det(a)))}, without overflow. A singular matrix gives {0, -inf}, and has no
// finite derivative.
std::tuple<Tensor, Tensor> slogdet(const Tensor& a);

// The sum of aᵏ / k!. It takes the 16-bit floats too.
Tensor matrix_exp(const Tensor& a);

// The product of `n` copies of `a`, or for a negative `n`, of its inverse.
Tensor matrix_power(const Tensor& a, int64_t n);

}  // namespace lamina
