#include "lamina/ops/nn/support.h"

#include "lamina/ops/index/indices.h"

namespace lamina::internal {

Tensor widened_for_convolution(const char* op, const Tensor& x) {
  if (x.dtype() == DType::kBool) fail(op, ": is not defined for ", x.type());
  return x.is_floating_point() ? widened(x) : x.to(DType::kInt64);
}

Tensor per_channel(const Tensor& values, int64_t rank) { return along(values, 0, rank - 1); }

PerAxis spatial_option(const char* op, const char* name, const Dims& given, int64_t count,
                       int64_t least) {
  if (given.size() != 1 && std::ssize(given) != count) {
    fail(op, ": ", name, " must be one number, or one for each of ", count,
         " spatial dims, and is ", given);
  }
  // The bound keeps the kernels' positions far from overflow.
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();
  for (const int64_t value : given) {
    if (value < least) fail(op, ": ", name, " must be at least ", least, ", and is ", given);
    if (value > kLargest) fail(op, ": ", name, " must be at most ", kLargest, ", and is ", given);
  }
  PerAxis values = {least, least, least};
  for (int64_t i = 0; i < count; ++i) values[kAxes - count + i] = given[given.size() == 1 ? 0 : i];
  return values;
}

}  // namespace lamina::internal
