// Contractions of any dims. They run as matrix products.
#pragma once

#include <concepts>
#include <string_view>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina {

// Einstein summation: einsum("bij,bjk->bik", a, b). A letter names a dim, and is summed over unless
// the output has it; twice in one operand, it takes a diagonal. "..." stands for any other dims.
// Sizes of 1 broadcast. With no "->", the output is "..." and then the letters that occur once, in
// alphabetical order, capitals first. The dtypes promote, and summing a lone bool or integer
// operand gives int64, as `sum` does. The result is never a view.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);
template <std::convertible_to<Tensor>... Rest>
Tensor einsum(std::string_view equation, const Tensor& first, const Rest&... rest) {
  return einsum(equation, std::vector<Tensor>{first, rest...});
}

// Sums products over the last `dims` dims of `a` and the first of `b`, or over the listed pairs.
// The result has the other dims of `a` and then those of `b`.
Tensor tensordot(const Tensor& a, const Tensor& b, int64_t dims = 2);
Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& dims_a, const Dims& dims_b);

}  // namespace lamina
