// Between a tensor and the bytes of its elements in a file.
#pragma once

#include <string_view>
#include <vector>

#include "lamina/core/base/error.h"
#include "lamina/core/dense.h"

namespace lamina::internal::stored {

// How a file holds each element.
struct Encoding {
  // A dtype of the stored width.
  DType dtype;
  // The bits are those of an unsigned integer, and `dtype` is the signed one.
  bool is_unsigned = false;
  bool big_endian = false;
};

// No dtype holds an array's elements, though the file is sound.
class NoDTypeError : public Error {
 public:
  using Error::Error;
};

// Throws unless a tensor can have these sizes.
Shape checked_shape(const std::vector<int64_t>& sizes);

inline uint64_t byte_count(const Shape& shape, DType dtype) {
  return static_cast<int64_t>(product(shape) * element_size(dtype));
}

// The dtype that `decoded` gives.
DType loaded_dtype(const Encoding& encoding);

// The values that the bytes of `raw` stand for. `raw` is contiguous, and may be changed and
// returned. Throws NoDTypeError for a uint64 that int64 does not hold.
Tensor decoded(Tensor raw, const Encoding& encoding);

// A dense tensor in row-major order on the CPU. No level sees a copy that this makes.
Tensor on_host(const Tensor& x);

inline std::string_view bytes_of(const Tensor& on_host) {
  const Dense& dense = *as_dense(on_host);
  return {dense.data<char>(), dense.extent_bytes()};
}

}  // namespace lamina::internal::stored
