// Gathers and scatters of whole rows: see IndexedRows.
#pragma once

#include "lamina/backends/cpu/loops/loops.h"
#include "lamina/backends/cpu/simd/packet.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

enum class Move : uint8_t { kGather, kScatter, kScatterAdd };

// A RowsLoop, with the widest packet that a row holds.
template <Move kMove, class P>
void move_rows(const IndexedRows& given) {
  using T = Element<P>;
  if constexpr (1 < kLanes<P>) {
    if (given.n < kLanes<P>) return move_rows<kMove, Narrower<P>>(given);
  }
  const IndexedRows rows = given;
  const int64_t last = rows.n - kLanes<P>;
  for (int64_t i = 0; i < rows.count; ++i) {
    const int64_t index = rows.index[i * rows.index_stride];
    if (index < rows.first || index >= rows.end) continue;
    T* entry = static_cast<T*>(rows.table) + index * rows.table_stride;
    T* value = static_cast<T*>(rows.values) + i * rows.stride;
    T* to = kMove == Move::kGather ? value : entry;
    const T* from = kMove == Move::kGather ? entry : value;
    const auto moved = [&](int64_t j) {
      return kMove == Move::kScatterAdd ? load<P>(to + j) + load<P>(from + j) : load<P>(from + j);
    };
    const P end = moved(last);  // The last packet, which overlaps the one before.
    fetch_ahead(value);
    for (int64_t j = 0; j < last; j += kLanes<P>) {
      store(to + j, moved(j));
      // Keeps the compiler from making this a call to memcpy, which short rows cannot afford.
      asm("" : "+r"(j));
    }
    store(to + last, end);
  }
}

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
