// What one family of ops takes from another.
#pragma once

#include "lamina/io/onnx/op.h"

namespace lamina::internal::onnx {

// ONNX's Cast. With `saturate`, what is too large for an 8-bit float becomes its largest value.
Tensor converted(const Tensor& x, DType to, bool saturate);

// ONNX's Softmax, which in float16 rounds after each step.
Tensor softmax_of(const Tensor& x, int64_t dim);

// ONNX's Conv of these operands, with the call's attributes. `bias` may be undefined.
Tensor convolved(const Call& c, const Tensor& x, const Tensor& weight, const Tensor& bias);

// `x` with `value` before and after `dim`. A negative amount cuts.
Tensor padded_along(const Tensor& x, int64_t dim, SymInt before, SymInt after,
                    const Scalar& value = 0);

}  // namespace lamina::internal::onnx
