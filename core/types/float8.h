// The 8-bit floating-point types of the Open Compute Project's OFP8 specification, for storage
// only: arithmetic on them is done in float. Conversions round once, to nearest, ties to even.
#pragma once

#include <cstdint>

namespace lamina {

// 4 exponent bits and 3 fraction bits. It has no infinity: anything beyond 448 saturates to that.
struct Float8E4M3FN {
  Float8E4M3FN() = default;
  explicit Float8E4M3FN(double value);
  operator float() const;

  // The encoding, with the sign in the highest bit.
  uint8_t bits;
};

// 5 exponent bits and 2 fraction bits. What rounds to beyond 57344 is infinite.
struct Float8E5M2 {
  Float8E5M2() = default;
  explicit Float8E5M2(double value);
  operator float() const;

  // The encoding, with the sign in the highest bit.
  uint8_t bits;
};

}  // namespace lamina
