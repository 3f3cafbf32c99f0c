// The table of inner loops. This file is compiled once per instruction set: see build_defs.bzl.
#include "lamina/backends/cpu/loops/loops.h"

#include "lamina/backends/cpu/loops/element_loop.h"
#include "lamina/backends/cpu/simd/arithmetic.h"
#include "lamina/backends/cpu/simd/indexed.h"
#include "lamina/backends/cpu/simd/map.h"
#include "lamina/backends/cpu/simd/maths.h"
#include "lamina/backends/cpu/simd/multiply.h"
#include "lamina/backends/cpu/simd/reduce.h"
#include "lamina/backends/cpu/simd/transpose.h"
#include "lamina/core/types/half.h"

#ifndef LAMINA_LOOPS_SYMBOL
#define LAMINA_LOOPS_SYMBOL lamina_loops_baseline
#endif

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {
namespace {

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
  const auto unary = [&](Op op, auto function) {
    loops.map[op] = map_exact<P, 1, decltype(function)>;
  };
  const auto binary = [&](Op op, auto function) {
    loops.map[op] = map_exact<P, 2, decltype(function)>;
  };
  const auto reducing = [&](Op op, auto function) {
    binary(op, function);
    loops.reduce[op] = Reduction<T, decltype(function)>::run;
  };
  unary(Op::kIdentity, Identity());
  unary(Op::kNeg, Neg());
  unary(Op::kAbs, Abs());
  unary(Op::kSqrt, Sqrt());
  unary(Op::kFloor, Floor());
  unary(Op::kCeil, Ceil());
  unary(Op::kRound, Round());
  unary(Op::kSquare, Square());
  unary(Op::kCube, Cube());
  unary(Op::kInverse, Inverse());
  unary(Op::kInverseSquare, InverseSquare());
  unary(Op::kInverseSqrt, InverseSqrt());
  binary(Op::kSub, Sub());
  binary(Op::kDiv, Div());
  binary(Op::kScale, Scale());
  binary(Op::kChain, Chain());
  binary(Op::kUnscale, Unscale());
  binary(Op::kCopysign, Copysign());
  reducing(Op::kAdd, Add());
  reducing(Op::kMul, Mul());
  reducing(Op::kMaximum, Maximum());
  reducing(Op::kMinimum, Minimum());
  CommonOps<T>::add_to(loops);
  add_maths<T>(loops);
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
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
