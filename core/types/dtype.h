// Element types, and how two of them promote.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <optional>
#include <string_view>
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
  kComplex64,
  kComplex128,
};

namespace internal {

// In promotion, a higher category wins over any width of a lower one.
enum class Category : uint8_t { kBool, kInteger, kFloating, kComplex };

// All that the library knows of one dtype.
struct DTypeInfo {
  DType dtype;
  Category category;
  int8_t bytes;
  // The dtype that its arithmetic is done in.
  DType computed_in;
  // The promotion lattice: the narrowest dtypes that hold it. One may be given twice.
  DType promotes_to[2];
  // The name that is printed and stored, and the short name used in graphs and device code.
  const char* name;
  const char* short_name;
  // The dtype's names in other formats. A format may lack some.
  const char* safetensors_name;
  const char* numpy_code;
  uint8_t dlpack_code;
  // For floating point and complex: the gap between 1 and the next value, and the largest finite
  // value.
  double epsilon = 0;
  double largest = 0;
};

// clang-format off
inline constexpr auto kDTypes = [] {
  using enum DType;
  constexpr Category kInteger = Category::kInteger, kFloating = Category::kFloating;
  return std::to_array<DTypeInfo>({
      {kBool, Category::kBool, 1, kBool, {kUInt8, kInt8}, "bool", "bool", "BOOL", "b1", 6},
      {kUInt8, kInteger, 1, kUInt8, {kInt16, kInt16}, "uint8", "u8", "U8", "u1", 1},
      {kInt8, kInteger, 1, kInt8, {kInt16, kInt16}, "int8", "i8", "I8", "i1", 0},
      {kInt16, kInteger, 2, kInt16, {kInt32, kInt32}, "int16", "i16", "I16", "i2", 0},
      {kInt32, kInteger, 4, kInt32, {kInt64, kInt64}, "int32", "i32", "I32", "i4", 0},
      {kInt64, kInteger, 8, kInt64, {kFloat8E4M3FN, kFloat8E5M2}, "int64", "i64", "I64", "i8", 0},
      {kFloat8E4M3FN, kFloating, 1, kFloat32, {kFloat16, kBFloat16},
       "float8_e4m3fn", "f8e4m3fn", "F8_E4M3", nullptr, 10, 0x1p-3, 448},
      {kFloat8E5M2, kFloating, 1, kFloat32, {kFloat16, kBFloat16},
       "float8_e5m2", "f8e5m2", "F8_E5M2", nullptr, 12, 0x1p-2, 57344},
      {kFloat16, kFloating, 2, kFloat32, {kFloat32, kFloat32},
       "float16", "f16", "F16", "f2", 2, 0x1p-10, 65504},
      {kBFloat16, kFloating, 2, kFloat32, {kFloat32, kFloat32},
       "bfloat16", "bf16", "BF16", nullptr, 4, 0x1p-7, 0x1.fep127},
      {kFloat32, kFloating, 4, kFloat32, {kFloat64, kComplex64},
       "float32", "f32", "F32", "f4", 2, 0x1p-23, std::numeric_limits<float>::max()},
      {kFloat64, kFloating, 8, kFloat64, {kComplex128, kComplex128},
       "float64", "f64", "F64", "f8", 2, 0x1p-52, std::numeric_limits<double>::max()},
      {kComplex64, Category::kComplex, 8, kComplex64, {kComplex128, kComplex128},
       "complex64", "c64", "C64", "c8", 5, 0x1p-23, std::numeric_limits<float>::max()},
      {kComplex128, Category::kComplex, 16, kComplex128, {kComplex128, kComplex128},
       "complex128", "c128", nullptr, "c16", 5, 0x1p-52, std::numeric_limits<double>::max()},
  });
}();
// clang-format on

constexpr const DTypeInfo& info_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }

// The dtype whose `column` of the table holds `spelling`.
std::optional<DType> dtype_spelled(const char* DTypeInfo::*column, std::string_view spelling);

constexpr Category category(DType dtype) { return info_of(dtype).category; }
constexpr bool is_integral(DType dtype) { return category(dtype) == Category::kInteger; }
constexpr DType compute_dtype(DType dtype) { return info_of(dtype).computed_in; }
// Whether it is computed in a wider dtype, as the floats of fewer than 32 bits are.
constexpr bool is_narrow(DType dtype) { return compute_dtype(dtype) != dtype; }
constexpr const char* short_name(DType dtype) { return info_of(dtype).short_name; }
constexpr double epsilon(DType dtype) { return info_of(dtype).epsilon; }
constexpr double largest_finite(DType dtype) { return info_of(dtype).largest; }
// Whether tensors of it can be differentiated.
constexpr bool has_derivative(DType dtype) { return category(dtype) >= Category::kFloating; }

// The dtype of a complex number's parts. Any other is its own.
constexpr DType real_dtype(DType dtype) {
  if (dtype == DType::kComplex128) return DType::kFloat64;
  return dtype == DType::kComplex64 ? DType::kFloat32 : dtype;
}
// The narrowest complex dtype that holds a floating-point or complex one.
constexpr DType complex_dtype(DType dtype) {
  return real_dtype(dtype) == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
}

// std::complex of float or double. <complex> is a heavy header, which few programs need.
template <class T>
concept ComplexNumber = std::floating_point<typename T::value_type> &&
                            sizeof(T) == 2 * sizeof(typename T::value_type) &&
                        requires(const T& z) {
  T(z.real(), z.imag());
};

}  // namespace internal

// True for complex64 and complex128, whose parts are float32 and float64.
constexpr bool is_complex(DType dtype) { return dtype >= DType::kComplex64; }

// False for bool, the integers and the complex dtypes.
constexpr bool is_floating_point(DType dtype) {
  return internal::category(dtype) == internal::Category::kFloating;
}

// In bytes.
constexpr int64_t element_size(DType dtype) { return internal::info_of(dtype).bytes; }

// The smallest dtype that holds both, by PyTorch's table.
DType promote_types(DType a, DType b);

// Prints "float32".
std::ostream& operator<<(std::ostream& out, DType dtype);

namespace internal {

[[noreturn, gnu::cold]] void fail_not_real(DType dtype);

// Calls `visitor(T{})` with the element type of `dtype`, which is not complex.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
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
    case DType::kComplex64: case DType::kComplex128: fail_not_real(dtype);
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

// The dtype whose elements are of the C++ type T. Signed integers of one size are all alike.
template <class T>
constexpr DType dtype_of() {
  if constexpr (internal::ComplexNumber<T>) {
    return internal::complex_dtype(dtype_of<typename T::value_type>());
  } else {
    constexpr auto* kRow =
        std::ranges::find_if(internal::kDTypes, [](const internal::DTypeInfo& row) {
          return !is_complex(row.dtype) && internal::visit_dtype(row.dtype, []<class E>(E) {
            return std::same_as<T, E> ||
                   (std::signed_integral<T> && std::signed_integral<E> && sizeof(T) == sizeof(E));
          });
        });
    static_assert(kRow != internal::kDTypes.end(), "no dtype has elements of this type");
    return kRow->dtype;
  }
}

}  // namespace lamina
