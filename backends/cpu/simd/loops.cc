// The table of inner loops. This file is compiled once per instruction set: see build_defs.bzl.
#include "lamina/backends/cpu/loops/loops.h"

#include "lamina/backends/cpu/loops/element_loop.h"
#include "lamina/backends/cpu/simd/indexed.h"
#include "lamina/backends/cpu/simd/map.h"
#include "lamina/backends/cpu/simd/multiply.h"
#include "lamina/backends/cpu/simd/operations.h"
#include "lamina/backends/cpu/simd/reduce.h"
#include "lamina/backends/cpu/simd/tables.h"
#include "lamina/backends/cpu/simd/transpose.h"
#include "lamina/core/base/fork.h"
#include "lamina/core/types/half.h"

#ifndef LAMINA_LOOPS_SYMBOL
#define LAMINA_LOOPS_SYMBOL lamina_loops_baseline
#endif

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {
namespace {

template <class Formula>
struct Exactly {
  auto operator()(auto... x) const { return Formula::of(ExactOperations(), x...); }
};

template <class Formula, class T>
void map_approximately(void* out, const Source* in, int64_t rows, int64_t n) {
  const auto& operations = lasting([] { return Approximations<T>(); });
  map_padded<Packet<T>, Formula::kOperands>(
      out, in, rows, n, [operations](auto... x) { return Formula::of(operations, x...); });
}

// The function whose address is the value of an operand.
template <class Function>
Function* function_in(const Source& source) {
  Function* function = nullptr;
  std::memcpy(&function, source.data, sizeof function);
  return function;
}

template <class P, class... More>
void call_on_vectors(void* out, const Source* in, int64_t rows, int64_t n) {
  constexpr int kOperands = 1 + sizeof...(More);
  map_padded<P, kOperands>(out, in, rows, n, function_in<P(P, More...)>(in[kOperands]));
}

template <class T, int kOperands>
void call_on_numbers(void* memory, const Source* in, int64_t rows, int64_t n) {
  auto* const function = function_in<T(T, T)>(in[kOperands]);
  for (int64_t row = 0; row < rows; ++row) {
    const Row<T> a(in[0], row);
    const Row<T> b(in[kOperands - 1], row);
    T* const out = static_cast<T*>(memory) + row * n;
    for (int64_t i = 0; i < n; ++i) out[i] = function(a[i], b[i]);
  }
}

template <class Formula, class T>
constexpr MapLoop map_loop() {
  if constexpr (Formula::kCost == formulas::kElementary) {
    return map_approximately<Formula, T>;
  } else if constexpr (Formula::kOperands == 3 ||
                       std::is_same_v<decltype(Formula::of(ExactOperations(), T{}, T{})), bool>) {
    // Packets do not mix with bools.
    return OnElements<Formula, T>::loop();
  } else {
    return map_exact<Packet<T>, Formula::kOperands, Exactly<Formula>>;
  }
}

template <class T>
constexpr TypedLoops<T> typed_loops() {
  using P = Packet<T>;
  TypedLoops<T> loops{{},
                      transpose<P>,
                      move_rows<Move::kGather, P>,
                      move_rows<Move::kScatter, P>,
                      move_rows<Move::kScatterAdd, P>,
                      multiply<T>,
                      multiply_listed<T>};
  formulas::for_each([&]<class Formula>(Formula) {
    if constexpr ((Formula::kDomain & formulas::kFloats) != 0)
      loops.map[Formula::kPosition] = map_loop<Formula, T>();
    if constexpr (kReduces<Formula>)
      loops.reduce[Formula::kPosition] = Reduction<T, Exactly<Formula>>::run;
  });
  loops.call_on_vectors[0] = call_on_vectors<P>;
  loops.call_on_vectors[1] = call_on_vectors<P, P>;
  loops.call_on_numbers[0] = call_on_numbers<T, 1>;
  loops.call_on_numbers[1] = call_on_numbers<T, 2>;
  loops.vector_bytes = sizeof(P);
  return loops;
}

// They take and give plain bits, since the compiler does not vectorise structs.
template <class Half>
float widen(uint16_t bits) {
  Half value;
  value.bits = bits;
  return value;
}

template <class Half>
uint16_t narrow(float value) {
  return Half(value).bits;
}

}  // namespace

extern "C" constinit const Loops LAMINA_LOOPS_SYMBOL = {
    .float32 = typed_loops<float>(),
    .float64 = typed_loops<double>(),
    .from_float16 = kElementLoop<widen<Float16>>,
    .from_bfloat16 = kElementLoop<widen<BFloat16>>,
    .to_float16 = kElementLoop<narrow<Float16>>,
    .to_bfloat16 = kElementLoop<narrow<BFloat16>>,
    .convolve_3x3 = convolve_3x3,
    .fourier = &kFourierLoops,
    .attention32 = &kAttentionLoops32,
    .attention64 = &kAttentionLoops64,
    .elimination = &kEliminationLoops,
    .orthogonal = &kOrthogonalLoops,
    .random = &kRandomLoops,
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
