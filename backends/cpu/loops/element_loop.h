// Makes a MapLoop of a function on single elements. The compiler vectorises it where it can.
#pragma once

#include <utility>

#include "lamina/backends/cpu/loops/loops.h"

namespace lamina::internal::cpu {

// One row of a Source.
template <class T>
struct Row {
  Row(const Source& source, int64_t row)
      : data(static_cast<const T*>(source.data) + row * source.row_stride),
        repeated(source.repeated),
        first(*data) {}

  T operator[](int64_t i) const { return repeated ? first : data[i]; }

  const T* data;
  bool repeated;
  T first;
};

template <auto kFunction>
struct ElementLoop;

template <class Out, class... In, Out (*kFunction)(In...)>
struct ElementLoop<kFunction> {
  static void run(void* out, const Source* in, int64_t rows, int64_t n) {
    for (int64_t row = 0; row < rows; ++row) {
      run_row(static_cast<Out*>(out) + row * n, in, row, n, std::index_sequence_for<In...>());
    }
  }

 private:
  template <size_t... kIndex>
  static void run_row(Out* out, const Source* in, int64_t row, int64_t n,
                      std::index_sequence<kIndex...> /*indices*/) {
    fill(out, n, Row<In>(in[kIndex], row)...);
  }
  static void fill(Out* out, int64_t n, Row<In>... in) {
    for (int64_t i = 0; i < n; ++i) out[i] = kFunction(in[i]...);
  }
};

template <auto kFunction>
inline constexpr MapLoop kElementLoop = ElementLoop<kFunction>::run;

// The ops that are spelled alike for every type.
template <class T>
struct CommonOps {
  static uint8_t eq(T a, T b) { return a == b; }
  static uint8_t ne(T a, T b) { return a != b; }
  static uint8_t lt(T a, T b) { return a < b; }
  static uint8_t le(T a, T b) { return a <= b; }
  static T where(uint8_t condition, T a, T b) { return condition != 0 ? a : b; }
  static T sign(T x) { return static_cast<T>(x > 0 ? 1 : (x < T{0} ? -1 : 0)); }

  static constexpr void add_to(OpLoops& loops) {
    loops.map[Op::kEq] = kElementLoop<eq>;
    loops.map[Op::kNe] = kElementLoop<ne>;
    loops.map[Op::kLt] = kElementLoop<lt>;
    loops.map[Op::kLe] = kElementLoop<le>;
    loops.map[Op::kWhere] = kElementLoop<where>;
    loops.map[Op::kSign] = kElementLoop<sign>;
  }
};

}  // namespace lamina::internal::cpu
