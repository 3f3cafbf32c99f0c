// A complex tensor's elements as pairs: real numbers with one more dim, of size 2, at the end.
//
// Kernels, cells and plans work on pairs. Each function here leaves a real tensor's value as it is.
#pragma once

#include "lamina/core/types/layout.h"
#include "lamina/core/types/tensor_type.h"

namespace lamina::internal {

inline Shape pair_shape(const TensorType& type) {
  return is_complex(type.dtype) ? with_dim(type.shape, rank(type.shape), 2) : type.shape;
}

inline TensorType pair_type(const TensorType& type) {
  return {pair_shape(type), real_dtype(type.dtype), type.device};
}

inline Layout pair_layout(DType dtype, Layout layout) {
  if (!is_complex(dtype)) return layout;
  for (SymInt& stride : layout.strides) stride *= 2;
  layout.strides.push_back(1);
  layout.offset *= 2;
  return layout;
}

// The type of the complex numbers that `pairs` stand for.
inline TensorType complex_type(const TensorType& pairs) {
  return {without_dim(pairs.shape, rank(pairs.shape) - 1), complex_dtype(pairs.dtype),
          pairs.device};
}

}  // namespace lamina::internal
