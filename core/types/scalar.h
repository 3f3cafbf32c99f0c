// Scalar: a host number. It is weakly typed: it knows whether it is a bool, an integer or floating
// point, and takes its width from the tensor that it meets.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <iosfwd>

#include "lamina/core/types/default_dtype.h"
#include "lamina/core/types/dtype.h"
#include "lamina/core/types/sym_int.h"

namespace lamina {

class Scalar;

namespace internal {
inline int64_t bits_of(const Scalar& value);
}  // namespace internal

// Any C++ number or SymInt converts to one. The default is the integer 0.
class Scalar {
 public:
  constexpr Scalar() = default;
  template <std::integral T>
  constexpr Scalar(T value)
      : bits_(static_cast<int64_t>(value)),
        dtype_(std::same_as<T, bool> ? DType::kBool : DType::kInt64) {
    if constexpr (std::is_unsigned_v<T> && sizeof(T) == sizeof(int64_t)) {
      if (bits_ < 0) internal::fail_integer_range();
    }
  }
  template <std::floating_point T>
  constexpr Scalar(T value)
      : bits_(std::bit_cast<int64_t>(static_cast<double>(value))), dtype_(DType::kFloat64) {}
  constexpr Scalar(SymInt value)
      : bits_(internal::bits_of(value)), symbolic_(value.is_symbolic()) {}

  // Its kind. Exactly one of these holds.
  bool is_bool() const { return dtype_ == DType::kBool; }
  bool is_integer() const { return dtype_ == DType::kInt64; }
  bool is_floating_point() const { return dtype_ == DType::kFloat64; }

  // The dtype of a tensor made from this number alone: bool, int64 or the default dtype.
  DType default_dtype() const { return is_floating_point() ? lamina::default_dtype() : dtype_; }

  // Whether it is an integer that stands for an expression of a trace's sizes.
  bool is_symbolic() const { return symbolic_; }

  // Of a symbolic integer, any conversion but to<SymInt>() guards on the value.
  template <class T>
  T to() const {
    if constexpr (std::same_as<T, SymInt>) {
      return symbolic_ ? internal::sym_int_from_bits(bits_) : SymInt(to<int64_t>());
    } else {
      if (is_floating_point()) return internal::convert_element<T>(std::bit_cast<double>(bits_));
      return internal::convert_element<T>(symbolic_ ? int64_t{internal::sym_int_from_bits(bits_)}
                                                    : bits_);
    }
  }

 private:
  friend int64_t internal::bits_of(const Scalar& value);

  int64_t bits_ = 0;
  DType dtype_ = DType::kInt64;
  bool symbolic_ = false;
};

// Prints "true", "2" or "2.0", with the fewest digits that read back the same.
std::ostream& operator<<(std::ostream& out, const Scalar& value);

namespace internal {
int64_t bits_of(const Scalar& value) { return value.bits_; }
// A word whose first bytes are `value` as an element of `dtype`.
uint64_t element_bits(const Scalar& value, DType dtype);
}  // namespace internal

}  // namespace lamina
