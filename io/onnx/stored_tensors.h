// ONNX's element types, and the elements of its tensors, in the model's file or beside it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina::internal::onnx {
namespace proto {
struct Tensor;
}  // namespace proto

// ONNX's number for float32.
inline constexpr int64_t kFloatType = 1;

// Unset if Lamina has no such dtype.
std::optional<DType> dtype_numbered(int64_t type);
// Such as "the element type UINT4".
std::string describe_type(int64_t type);

// `dtype`, or what OnnxOptions::dtype puts in its place.
inline DType replaced(DType dtype, std::optional<DType> floats) {
  return floats && is_floating_point(dtype) && element_size(dtype) > 1 ? *floats : dtype;
}

// `x` in that dtype. A finite element stays finite: models multiply a mask by the least float32.
Tensor replaced(const Tensor& x, std::optional<DType> floats);

// Checks that the elements of all the tensors are there, and only then reads them. Each must have a
// type that `dtype_numbered` knows.
std::vector<Tensor> load_tensors(const std::vector<const proto::Tensor*>& tensors,
                                 const std::filesystem::path& model_path);

}  // namespace lamina::internal::onnx
