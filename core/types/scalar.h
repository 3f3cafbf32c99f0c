// Scalar: a host number. It is weakly typed: it knows whether it is a bool, an integer, floating
// point or complex, and takes its width from the tensor that it meets.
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

// Any C++ number, std::complex or SymInt converts to one. The default is the integer 0.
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
  template <internal::ComplexNumber T>
  constexpr Scalar(const T& value) : Scalar(complex(value.real(), value.imag())) {}
  constexpr Scalar(SymInt value)
      : bits_(internal::bits_of(value)), symbolic_(value.is_symbolic()) {}

  // Its kind. Exactly one of these holds.
  bool is_bool() const { return dtype_ == DType::kBool; }
  bool is_integer() const { return dtype_ == DType::kInt64; }
  bool is_floating_point() const { return dtype_ == DType::kFloat64; }
  bool is_complex() const { return dtype_ == DType::kComplex128; }

  // The dtype of a tensor made from this number alone: bool, int64, the default dtype, or the
  // complex dtype that holds that.
  DType default_dtype() const {
    if (is_complex()) return internal::complex_dtype(lamina::default_dtype());
    return is_floating_point() ? lamina::default_dtype() : dtype_;
  }

  // Its parts.
  Scalar real() const { return is_complex() ? Scalar(std::bit_cast<double>(bits_)) : *this; }
  double imag() const { return imag_; }

  // Whether it is an integer that stands for an expression of a trace's sizes.
  bool is_symbolic() const { return symbolic_; }

  // Of a symbolic integer, any conversion but to<SymInt>() guards on the value. A complex number
  // converts only to a complex type.
  template <class T>
  T to() const {
    if constexpr (std::same_as<T, SymInt>) {
      return symbolic_ ? internal::sym_int_from_bits(bits_) : SymInt(to<int64_t>());
    } else if constexpr (internal::ComplexNumber<T>) {
      using Part = typename T::value_type;
      return T(real().to<Part>(), static_cast<Part>(imag_));
    } else {
      if (is_floating_point()) return internal::convert_element<T>(std::bit_cast<double>(bits_));
      if (is_complex()) internal::fail_not_real(default_dtype());
      return internal::convert_element<T>(symbolic_ ? int64_t{internal::sym_int_from_bits(bits_)}
                                                    : bits_);
    }
  }

  // The rest is for Lamina's own use.
  static constexpr Scalar complex(double real, double imag) {
    Scalar number = real;
    number.imag_ = imag;
    number.dtype_ = DType::kComplex128;
    return number;
  }

 private:
  friend int64_t internal::bits_of(const Scalar& value);

  int64_t bits_ = 0;
  double imag_ = 0;
  DType dtype_ = DType::kInt64;
  bool symbolic_ = false;
};

// Prints "true", "2", "2.0" or "2.0-1.0j", with the fewest digits that read back the same.
std::ostream& operator<<(std::ostream& out, const Scalar& value);

namespace internal {
int64_t bits_of(const Scalar& value) { return value.bits_; }
// A word whose first bytes are `value` as an element of `dtype`.
uint64_t element_bits(const Scalar& value, DType dtype);
}  // namespace internal

}  // namespace lamina
