// Runs a function on packets over the rows of a MapLoop.
#pragma once

#include <algorithm>

#include "lamina/backends/cpu/loops/loops.h"
#include "lamina/backends/cpu/simd/packet.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

// Reads packets from one operand. `kRepeated` is Source::repeated, known at compile time.
template <class P, bool kRepeated>
struct Reader {
  explicit Reader(const Source& source)
      : data(static_cast<const Element<P>*>(source.data)), row_stride(source.row_stride) {}

  void start_row(int64_t index) {
    row = data + index * row_stride;
    if constexpr (kRepeated) value = broadcast<P>(row);
  }
  void fetch_after(int64_t i) const {
    if constexpr (!kRepeated) fetch_ahead(row + i);
  }
  P operator[](int64_t i) const { return kRepeated ? value : load<P>(row + i); }

  const Element<P>* data;
  int64_t row_stride;
  const Element<P>* row = nullptr;
  P value{};
};

// A row is at least one packet long. Its last packet overlaps the one before, and is computed first
// because the output may be an operand.
template <class P, class Function, class... Readers>
[[gnu::always_inline]] inline void map_rows(Element<P>* out, int64_t rows, int64_t n,
                                            Function function, Readers... in) {
  const int64_t last = n - kLanes<P>;
  if (last <= kLanes<P>) {
    for (int64_t row = 0; row < rows; ++row, out += n) {
      (in.start_row(row), ...);
      const P end = function(in[last]...);
      if (last > 0) store(out, function(in[0]...));
      store(out + last, end);
    }
    return;
  }
  // A narrower packet only gets rows shorter than a wider one, which the branch above has handled.
  if constexpr (std::is_same_v<P, Packet<Element<P>>> || kLanes<P> == 1) {
    constexpr int64_t kLine = kLanes<P> == 1 ? 1 : 64 / sizeof(Element<P>);
    for (int64_t row = 0; row < rows; ++row, out += n) {
      (in.start_row(row), ...);
      const P end = function(in[last]...);
      int64_t i = 0;
      for (; i + kLine <= last; i += kLine) {
        fetch_ahead(out + i);
        (in.fetch_after(i), ...);
#pragma GCC unroll 4
        for (int64_t j = 0; j < kLine; j += kLanes<P>) store(out + i + j, function(in[i + j]...));
      }
#pragma GCC unroll 1
      for (; i < last; i += kLanes<P>) store(out + i, function(in[i]...));
      store(out + last, end);
    }
  }
}

template <class P, int kOperands, class Function>
[[gnu::always_inline]] inline void map_packets(void* memory, const Source* in, int64_t rows,
                                               int64_t n, Function function) {
  using Run = Reader<P, false>;
  using Repeat = Reader<P, true>;
  auto* out = static_cast<Element<P>*>(memory);
  if constexpr (kOperands == 1) {
    if (in[0].repeated) return map_rows<P>(out, rows, n, function, Repeat(in[0]));
    map_rows<P>(out, rows, n, function, Run(in[0]));
  } else if (in[0].repeated) {
    if (in[1].repeated) return map_rows<P>(out, rows, n, function, Repeat(in[0]), Repeat(in[1]));
    map_rows<P>(out, rows, n, function, Repeat(in[0]), Run(in[1]));
  } else {
    if (in[1].repeated) return map_rows<P>(out, rows, n, function, Run(in[0]), Repeat(in[1]));
    map_rows<P>(out, rows, n, function, Run(in[0]), Run(in[1]));
  }
}

// The MapLoop of a function that gives the same bits at every width. Short rows take narrower
// packets.
template <class P, int kOperands, class Function>
void map_exact(void* out, const Source* in, int64_t rows, int64_t n) {
  if constexpr (1 < kLanes<P>) {
    if (n < kLanes<P>) return map_exact<Narrower<P>, kOperands, Function>(out, in, rows, n);
  }
  map_packets<P, kOperands>(out, in, rows, n, Function());
}

// For an approximation, which only gives the same bits at the same width. Short rows are padded.
template <class P, int kOperands, class Function>
void map_padded(void* out, const Source* in, int64_t rows, int64_t n, Function function) {
  using T = Element<P>;
  if (n >= kLanes<P>) return map_packets<P, kOperands>(out, in, rows, n, function);
  for (int64_t row = 0; row < rows; ++row) {
    P operands[kOperands];
    T lanes[kLanes<P>];
    for (int i = 0; i < kOperands; ++i) {
      const T* first = static_cast<const T*>(in[i].data) + row * in[i].row_stride;
      // Padding with a real element keeps the function off its slow path for special values.
      operands[i] = broadcast<P>(first);
      if (n == 1 || in[i].repeated) continue;
      for (int64_t j = 0; j < kLanes<P>; ++j) lanes[j] = first[j < n ? j : 0];
      operands[i] = load<P>(lanes);
    }
    if constexpr (kOperands == 1) {
      store(lanes, function(operands[0]));
    } else {
      store(lanes, function(operands[0], operands[1]));
    }
    for (int64_t j = 0; j < kLanes<P>; ++j) {
      if (j < n) static_cast<T*>(out)[row * n + j] = lanes[j];
    }
  }
}

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
