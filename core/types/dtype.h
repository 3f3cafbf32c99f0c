// Element types, and how two of them promote.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <type_traits>

#include "lamina/core/types/float8.h"
#include "lamina/core/types/half.h"

namespace lamina {

// The type of a tensor's elements. Floats of fewer than 32 bits are computed in float32.
enum class DType : uint8_t {
  kBool,
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat8E4M3FN,
  kFloat8E5M2,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
};

// False for bool and the integers.
constexpr bool is_floating_point(DType dtype) { return dtype >= DType::kFloat8E4M3FN; }

// In bytes.
constexpr int64_t element_size(DType dtype) {
  constexpr int8_t kSizes[] = {1, 1, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8};
  return kSizes[static_cast<size_t>(dtype)];
}

// The smallest dtype that holds both, by PyTorch's table.
DType promote_types(DType a, DType b);

// Prints "float32".
std::ostream& operator<<(std::ostream& out, DType dtype);

// The dtype whose elements are of the C++ type T.
template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return DType::kUInt8;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return sizeof(T) == 1   ? DType::kInt8
           : sizeof(T) == 2 ? DType::kInt16
           : sizeof(T) == 4 ? DType::kInt32
                            : DType::kInt64;
  } else if constexpr (std::is_same_v<T, Float8E4M3FN>) {
    return DType::kFloat8E4M3FN;
  } else if constexpr (std::is_same_v<T, Float8E5M2>) {
    return DType::kFloat8E5M2;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::kFloat16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::kBFloat16;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::kFloat32;
  } else {
    static_assert(std::is_same_v<T, double>, "no dtype has elements of this type");
    return DType::kFloat64;
  }
}

namespace internal {

inline constexpr int kDTypeCount = 12;

// The floating-point dtypes that are computed in float32.
constexpr bool is_narrow(DType dtype) {
  return is_floating_point(dtype) && dtype < DType::kFloat32;
}

// 0 for bool, 1 for the integers, 2 for floating point.
constexpr int category(DType dtype) {
  return is_floating_point(dtype) ? 2 : (dtype == DType::kBool ? 0 : 1);
}

// "f32", as graphs print it.
const char* short_name(DType dtype);

// The gap between 1 and the next value of a floating-point dtype.
double epsilon(DType dtype);
double largest_finite(DType dtype);

// Calls `visitor(T{})` with the element type of `dtype`.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  // clang-format off
  switch (dtype) {  // NOLINTBEGIN(bugprone-branch-clone)
    case DType::kBool: return visitor(bool{});
    case DType::kUInt8: return visitor(uint8_t{});
    case DType::kInt8: return visitor(int8_t{});
    case DType::kInt16: return visitor(int16_t{});
    case DType::kInt32: return visitor(int32_t{});
    case DType::kInt64: return visitor(int64_t{});
    case DType::kFloat8E4M3FN: return visitor(Float8E4M3FN{});
    case DType::kFloat8E5M2: return visitor(Float8E5M2{});
    case DType::kFloat16: return visitor(Float16{});
    case DType::kBFloat16: return visitor(BFloat16{});
    case DType::kFloat32: return visitor(float{});
    case DType::kFloat64: break;
  }  // NOLINTEND(bugprone-branch-clone)
  // clang-format on
  return visitor(double{});
}

// Converts one element, with a defined result for every input: integers wrap, and a floating-point
// value goes to an integer by truncating, saturating at the limits of int64 (NaN gives 0) and
// wrapping from there.
template <class To, class From>
To convert_element(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_class_v<From>) {
    return convert_element<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To> && sizeof(To) == 1) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<int64_t>;
    if (value > From(-0x1p63) && value < From(0x1p63)) {
      return static_cast<To>(static_cast<int64_t>(value));
    }
    return static_cast<To>(value > 0 ? Limits::max() : (value < 0 ? Limits::min() : 0));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace internal
}  // namespace lamina
