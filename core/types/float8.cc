#include "lamina/core/types/float8.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "lamina/core/types/half.h"

namespace lamina {
namespace {

constexpr uint8_t kSign = 0x80;
constexpr uint8_t kNan = 0x7f;

// Codes ascend with the magnitude, so a code past the format's end is clamped to `largest_code`.
uint8_t encode(double value, int fraction_bits, int bias, int largest_code) {
  const uint8_t sign = std::signbit(value) ? kSign : 0;
  if (std::isnan(value)) return sign | kNan;
  const double magnitude = std::min(std::abs(value), 0x1p20);
  const int exponent =
      std::max(static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023, 1 - bias);
  // Doubles near `anchor` are a float8 step apart, so adding it rounds; the low bits count steps.
  const uint64_t anchor = static_cast<uint64_t>(1023 + 52 + exponent - fraction_bits) << 52;
  const auto steps =
      static_cast<int>(std::bit_cast<uint64_t>(magnitude + std::bit_cast<double>(anchor)) - anchor);
  return sign | std::min(((exponent + bias - 1) << fraction_bits) + steps, largest_code);
}

// The code's bits, read as the top of a float16 whose exponent starts at `shift`.
float as_float16(uint8_t bits, int shift) {
  Float16 wide;
  wide.bits = static_cast<uint16_t>((bits & kSign) << 8 | (bits & ~kSign) << shift);
  return wide;
}

}  // namespace

Float8E4M3FN::Float8E4M3FN(double value) : bits(encode(value, 3, 7, 0x7e)) {}
Float8E5M2::Float8E5M2(double value) : bits(encode(value, 2, 15, 0x7c)) {}

Float8E4M3FN::operator float() const {
  // The bias is 8 less than float16's.
  const float value = as_float16(bits, 7) * 0x1p8F;
  return (bits & kNan) == kNan ? std::copysign(std::numeric_limits<float>::quiet_NaN(), value)
                               : value;
}

Float8E5M2::operator float() const { return as_float16(bits, 8); }

}  // namespace lamina
