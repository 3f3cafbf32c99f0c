#include "lamina/core/types/dtype.h"

#include <algorithm>
#include <ostream>

namespace lamina {

DType promote_types(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == DType::kUInt8 && high == DType::kInt8) return DType::kInt16;
  if (low == DType::kFloat16 && high == DType::kBFloat16) return DType::kFloat32;
  if (low == DType::kFloat8E4M3FN && high == DType::kFloat8E5M2) return DType::kFloat16;
  return high;
}

std::ostream& operator<<(std::ostream& out, DType dtype) {
  constexpr const char* kNames[] = {"bool",    "uint8",    "int8",          "int16",
                                    "int32",   "int64",    "float8_e4m3fn", "float8_e5m2",
                                    "float16", "bfloat16", "float32",       "float64"};
  return out << kNames[static_cast<size_t>(dtype)];
}

namespace internal {

const char* short_name(DType dtype) {
  constexpr const char* kNames[] = {"bool",     "u8",     "i8",  "i16",  "i32", "i64",
                                    "f8e4m3fn", "f8e5m2", "f16", "bf16", "f32", "f64"};
  return kNames[static_cast<size_t>(dtype)];
}

double epsilon(DType dtype) {
  if (dtype == DType::kFloat8E4M3FN) return 0x1p-3;
  if (dtype == DType::kFloat8E5M2) return 0x1p-2;
  if (dtype == DType::kFloat16) return 0x1p-10;
  if (dtype == DType::kBFloat16) return 0x1p-7;
  return dtype == DType::kFloat32 ? 0x1p-23 : 0x1p-52;
}

double largest_finite(DType dtype) {
  if (dtype == DType::kFloat8E4M3FN) return 448;
  if (dtype == DType::kFloat8E5M2) return 57344;
  if (dtype == DType::kFloat16) return 65504;
  if (dtype == DType::kBFloat16) return 0x1.fep127;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::max()
                                  : std::numeric_limits<double>::max();
}

}  // namespace internal
}  // namespace lamina
