// Vectors that run across a batch of small matrices.
#pragma once

#include "lamina/backends/cpu/loops/factor_loops.h"
#include "lamina/backends/cpu/simd/packet.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

// As many of the interleaved matrices as a P has lanes.
template <class P>
class Lanes {
 public:
  Lanes(const Interleaved& all, int64_t first)
      : rows(all.rows), columns(all.columns), data_(all.data + first), count_(all.count) {}

  P operator()(int64_t r, int64_t c) const { return load<P>(at(r, c)); }
  void set(int64_t r, int64_t c, P value) const { store(at(r, c), value); }

  template <class Mask>
  void swap_rows_where(Mask mask, int64_t r, int64_t other) const {
    for (int64_t c = 0; c < columns; ++c) {
      const P x = (*this)(r, c);
      const P y = (*this)(other, c);
      set(r, c, mask ? y : x);
      set(other, c, mask ? x : y);
    }
  }

  const int64_t rows;
  const int64_t columns;

 private:
  double* at(int64_t r, int64_t c) const {
    return data_ + (r * columns + c) * (kLanes<P> == 1 ? 1 : count_);
  }

  double* const data_;
  const int64_t count_;
};

// Calls `body(P(), first)` for each vector's worth of matrices.
template <class Body>
void for_lanes(int64_t count, Body body) {
  if (count == 1) return body(double(), 0);
  for (int64_t first = 0; first < count; first += kLanes<Packet<double>>)
    body(Packet<double>(), first);
}

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
