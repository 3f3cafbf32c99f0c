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

// A formula on single elements of type T. A bool is a byte in memory, and one that another library
// wrote may hold any value but 0 for true.
template <class Formula, class T, class Operations = formulas::PlainOperations>
struct OnElements {
  template <class V>
  using Stored = std::conditional_t<std::is_same_v<V, bool>, uint8_t, V>;
  using Result = decltype(Formula::of(Operations(), T{}, T{}));

  static Stored<Result> one(Stored<T> a) { return Formula::of(Operations(), T(a)); }
  static Stored<Result> two(Stored<T> a, Stored<T> b) {
    return Formula::of(Operations(), T(a), T(b));
  }
  static Stored<T> three(uint8_t a, Stored<T> b, Stored<T> c) {
    return Formula::of(Operations(), a != 0, T(b), T(c));
  }

  static constexpr MapLoop loop() {
    if constexpr (Formula::kOperands == 1) {
      return kElementLoop<one>;
    } else if constexpr (Formula::kOperands == 2) {
      return kElementLoop<two>;
    } else {
      return kElementLoop<three>;
    }
  }
};

}  // namespace lamina::internal::cpu
