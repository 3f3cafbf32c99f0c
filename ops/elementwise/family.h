// What the element-wise primitives share. The family has one shape rule and one batching rule, so a
// record states only its scalar definition, where it is zero, and its derivative.
#pragma once

#include <cmath>

#include "lamina/dispatch/kernel.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/formulas.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal::elementwise {

// ---- Scalar definitions.

template <class Formula>
constexpr ScalarDefinition formula(LibraryFunction for_floats = {}) {
  const int floats = for_floats.name != nullptr ? formulas::kFloats : 0;
  return {Formula::kDomain | floats, Formula::kPosition, for_floats};
}

constexpr ScalarDefinition library(LibraryFunction function) {
  return {formulas::kFloats, ScalarDefinition::kNoFormula, function};
}

// For a primitive whose backends have kernels of its own, and which is not fused.
constexpr ScalarDefinition own_kernels() { return {formulas::kFloats}; }

// A function of <math.h>, applied to `a` or to `a, b`.
#define LAMINA_LIBM(name, ...)                                                                     \
  LibraryFunction {                                                                                \
#name, [](float a,                                                                             \
              [[maybe_unused]] float                                                               \
                  b) { return std::name(__VA_ARGS__); },                                           \
                                                      [](double a,                                 \
                                                         [[maybe_unused]] double                   \
                                                             b) { return std::name(__VA_ARGS__); } \
  }

// ---- The family's rules.

// The type of operand `first` and those after it, broadcast against all of the operands.
TensorType common_type(const Call& call, size_t first);
TensorType infer(const Call& call, int output);
TensorList batch(const BatchCall& call);

// Runs `rule` in float32 if the dtype is narrower, since a slope may lie outside that dtype's
// range. The rule gives the output's tangent, in a shape that broadcasts to the output's.
TensorList in_wide_arithmetic(const JvpCall& call, Tensor (*rule)(const JvpCall&));

// The tangent of operand `i`, times a slope.
inline Tensor times(const JvpCall& call, const Operand& slope, size_t i = 0) {
  return times_slope(call.t(i), slope, call.is_steep(i));
}

// A tangent, over a divisor that can be zero.
inline Tensor over(const JvpCall& call, const Tensor& tangent, const Tensor& divisor) {
  call.steepens = true;
  return unscale(tangent, divisor);
}

// Applies a primitive that takes no bool or integers. Those become the default dtype.
inline Tensor on_floats(const Primitive& primitive, const Tensor& x) {
  if (has_derivative(x.dtype())) return dispatch(primitive, {x});
  return dispatch(primitive, {x.to(default_dtype())});
}

// ---- Records.

using X = const Tensor&;
using Rule = const JvpCall&;
using enum Zeros;

constexpr Primitive record(const char* name, int operands, ScalarDefinition scalar, Zeros zeros,
                           TensorList (*jvp)(const JvpCall&),
                           TensorList (*transpose)(const TransposeCall&) = nullptr,
                           Reads reads = Reads::kEverything) {
  return {.name = name,
          .family = Family::kElementwise,
          .infer = infer,
          .jvp = jvp,
          .transpose = transpose,
          .batch = batch,
          .operand_count = operands,
          .derivative_reads = reads,
          .scalar = scalar,
          .zeros = zeros};
}

// The derivative rule whose tangent `Tangent` gives, as in_wide_arithmetic asks.
template <class Tangent>
constexpr auto tangent_rule(Tangent /*tangent*/) {
  return +[](Rule call) { return in_wide_arithmetic(call, Tangent()); };
}

// `Slope` gives dy/dx from x and y.
template <class Slope>
constexpr Primitive unary(const char* name, ScalarDefinition scalar, Zeros zeros, Slope /*slope*/) {
  return record(name, 1, scalar, zeros,
                tangent_rule([](Rule call) { return times(call, Slope()(call.x(), call.y())); }));
}

// `Divisor` gives dx/dy, for a function whose slope can be infinite.
template <class Divisor>
constexpr Primitive unary_over(const char* name, ScalarDefinition scalar, Zeros zeros,
                               Divisor /*divisor*/) {
  return record(name, 1, scalar, zeros, tangent_rule([](Rule call) {
                  return over(call, call.t(), Divisor()(call.x(), call.y()));
                }));
}

}  // namespace lamina::internal::elementwise
