// The inner loops of random draws, which simd/ builds once per instruction set. They give the bits
// that the decomposition of kRandom does.
#pragma once

#include <cstdint>

namespace lamina::internal::cpu {

struct RandomLoops {
  // The words [first, first + count) of kRandomBits, for a key of two words.
  void (*words)(const uint64_t* key, int64_t first, int64_t count, uint64_t* out);

  // Multiples of 2^-digits in [0, 1).
  void (*uniform_floats)(const uint64_t* words, int digits, int64_t count, float* out);
  void (*uniform_doubles)(const uint64_t* words, int digits, int64_t count, double* out);

  // A float takes one word, and a double two.
  void (*normal_floats)(const uint64_t* words, int64_t count, float* out);
  void (*normal_doubles)(const uint64_t* levels, const uint64_t* turns, int64_t count, double* out);
};

}  // namespace lamina::internal::cpu
