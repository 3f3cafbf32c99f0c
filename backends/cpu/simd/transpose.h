// A transposing copy, in squares that are transposed in registers.
#pragma once

#include <algorithm>
#include <cstring>

#include "lamina/backends/cpu/simd/packet.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

// See TypedLoops::transpose.
template <class P, class T = Element<P>>
void transpose(T* out, int64_t out_stride, const T* in, int64_t in_stride, int64_t rows,
               int64_t columns) {
  constexpr int64_t kSide = kLanes<P>;
  if constexpr (kSide == 1) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        std::memcpy(out + i * out_stride + j, in + j * in_stride + i, sizeof(T));
      }
    }
  } else if constexpr (sizeof(P) > 32) {
    // Sixteen rows at a power-of-two stride would not fit the ways of the first-level cache.
    transpose<Narrower<P>>(out, out_stride, in, in_stride, rows, columns);
  } else if (rows < kSide || columns < kSide) {
    transpose<Narrower<P>>(out, out_stride, in, in_stride, rows, columns);
  } else {
    constexpr int64_t kBand = 64;
    for (int64_t band = 0; band < columns; band += kBand) {
      const int64_t end = std::min(band + kBand, columns);
      for (int64_t next_i = 0; next_i < rows; next_i += kSide) {
        // The last square in each direction overlaps the one before.
        const int64_t i = std::min(next_i, rows - kSide);
        for (int64_t next_j = band; next_j < end; next_j += kSide) {
          const int64_t j = std::min(next_j, columns - kSide);
          eigen::PacketBlock<P, kSide> square;
          for (int r = 0; r < kSide; ++r) square.packet[r] = load<P>(in + (j + r) * in_stride + i);
          eigen::ptranspose(square);
          for (int r = 0; r < kSide; ++r) store(out + (i + r) * out_stride + j, square.packet[r]);
        }
      }
    }
  }
}

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
