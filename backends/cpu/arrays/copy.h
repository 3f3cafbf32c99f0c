// Moves elements between strided arrays, bit for bit. Nothing here cares what they mean.
#pragma once

#include <cstring>

#include "lamina/backends/cpu/arrays/loop_nest.h"

namespace lamina::internal::cpu {

// Calls `visitor(Word{})` with the unsigned integer type of that many bytes.
template <class Visitor>
void visit_word(int64_t bytes, Visitor&& visitor) {
  if (bytes == 4) return visitor(uint32_t{});
  if (bytes == 8) return visitor(uint64_t{});
  if (bytes == 2) return visitor(uint16_t{});
  visitor(uint8_t{});
}

// Copies `count` contiguous words that do not overlap. For a few, a call to memcpy is most of the
// cost.
template <class Word>
void copy_run(Word* out, const Word* in, int64_t count) {
  constexpr int64_t kStep = 16 / sizeof(Word);
  if (count > 16 * kStep) {
    std::memcpy(out, in, count * sizeof(Word));
  } else if (count >= kStep) {
    for (int64_t i = 0; i < count - kStep; i += kStep) std::memcpy(out + i, in + i, 16);
    std::memcpy(out + count - kStep, in + count - kStep, 16);
  } else {
    for (int64_t i = 0; i < kStep - 1; ++i) {
      if (i < count) out[i] = in[i];
    }
  }
}

// In these, `out` is array 0 and `in` is array 1. Strides may be negative.
void copy_block(int64_t element_bytes, void* out, const void* in, const Axis& rows,
                const Axis& columns);
void copy_nest(int64_t element_bytes, void* out, const void* in, LoopNest nest);
// Single-threaded, for an `out` that may overlap itself.
void copy_nest_alone(int64_t element_bytes, void* out, const void* in, LoopNest& nest);

// memcpy, on all threads if that pays.
void copy_bytes(void* out, const void* in, int64_t count);

// The store kernel: see StoreKernel.
void copy_into(const Dense& out, const Dense& in);

// Sets every element of a contiguous tensor.
void fill(const Dense& out, const Scalar& value);

}  // namespace lamina::internal::cpu
