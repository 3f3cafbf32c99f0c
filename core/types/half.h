// The 16-bit floating-point types, for storage only: arithmetic on them is done in float.
// Conversions round to nearest, ties to even.
#pragma once

#include <bit>
#include <cstdint>

namespace lamina {

// IEEE binary16: 5 exponent bits and 10 fraction bits.
struct Float16 {
  Float16() = default;
  explicit Float16(float value) {
    const uint32_t word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7fffffffU;
    uint32_t rounded = 0;
    if (magnitude >= 0x47800000U) {  // 2^16 and above, infinity or NaN
      rounded = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    } else if (magnitude < 0x38800000U) {
      // Subnormal. Floats near 0.5 are 2^-24 apart, as these are, so the addition rounds for us.
      rounded = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000U;
    } else {
      rounded = (magnitude - 0x38000000U + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    }
    bits = static_cast<uint16_t>(rounded | ((word >> 16) & 0x8000U));
  }
  operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    uint32_t word = (magnitude << 13) + 0x38000000U;
    if (magnitude >= 0x7c00U) word += 0x38000000U;
    if (magnitude < 0x0400U)
      word = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(word | ((bits & 0x8000U) << 16));
  }

  // The encoding, with the sign in the highest bit.
  uint16_t bits;
};

// The upper half of a float: 8 exponent bits and 7 fraction bits.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) {
    const uint32_t word = std::bit_cast<uint32_t>(value);
    const bool nan = (word & 0x7fffffffU) > 0x7f800000U;
    bits = static_cast<uint16_t>((nan ? word | 0x400000U : word + 0x7fffU + ((word >> 16) & 1U)) >>
                                 16);
  }
  operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }

  // The encoding, with the sign in the highest bit.
  uint16_t bits;
};

}  // namespace lamina
