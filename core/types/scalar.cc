#include "lamina/core/types/scalar.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <ostream>
#include <string_view>

namespace lamina {

std::ostream& operator<<(std::ostream& out, const Scalar& value) {
  if (value.is_bool()) return out << (value.to<bool>() ? "true" : "false");
  if (value.is_symbolic()) return out << value.to<SymInt>();
  if (value.is_integer()) return out << value.to<int64_t>();
  if (value.is_complex())
    return out << value.real() << (std::signbit(value.imag()) ? "" : "+") << Scalar(value.imag())
               << 'j';
  char buffer[32];
  const char* end = std::to_chars(buffer, buffer + sizeof(buffer), value.to<double>()).ptr;
  const std::string_view digits(buffer, end - buffer);
  return out << digits << (digits.find_first_of(".en") == std::string_view::npos ? ".0" : "");
}

uint64_t internal::element_bits(const Scalar& value, DType dtype) {
  uint64_t bits = 0;
  visit_dtype(dtype, [&]<class T>(T) {
    const T element = value.to<T>();
    std::memcpy(&bits, &element, sizeof(T));
  });
  return bits;
}

}  // namespace lamina
