// Complex arithmetic, comparison and choice. One operand may be real, or a number.
#include <limits>

#include "lamina/dispatch/kernel.h"
#include "lamina/ops/complex/parts.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/range.h"

namespace lamina::internal {
namespace {

// The parts of operand `i` of a call, in which those of a number stay numbers.
class OperandParts {
 public:
  OperandParts(const Call& call, size_t i)
      : re(call.operands[i].number().real()), im(call.operands[i].number().imag()) {
    if (!call.operands[i].is_tensor()) return;
    held_ = call.x(i).is_complex() ? parts_of(call.x(i)) : Parts{widened(call.x(i))};
    re = held_.re;
    if (held_.im.defined()) im = held_.im;
  }
  OperandParts(const OperandParts&) = delete;
  OperandParts& operator=(const OperandParts&) = delete;

  Operand re;
  Operand im;

 private:
  Parts held_;
};

// The real dtype and the device of a call whose values start at operand `first`.
TensorOptions options_of(const Call& call, size_t first = 0) {
  broadcast_shape(call.primitive.name, call.operands);
  const Operands values = call.operands.subspan(first);
  return {real_dtype(promoted_dtype(values)), device_of(values)};
}

Tensor tensor_of(const Operand& x, const TensorOptions& options) {
  return as_tensor(x, options.dtype.value(), options.device.value());
}

// The call's primitive on two parts, which may both be numbers.
Tensor apply(const Call& call, const Operand& a, const Operand& b, const TensorOptions& options) {
  if (a.is_tensor() || b.is_tensor()) return dispatch(call.primitive, {a, b});
  return dispatch(call.primitive, {tensor_of(a, options), b});
}

bool is_complex_tensor(const Operand& x) { return x.is_tensor() && x.is_complex(); }

TensorList sum(const Call& call) {
  const TensorOptions options = options_of(call);
  if (std::ranges::all_of(call.operands, is_complex_tensor))
    return results(
        from_pairs(dispatch(call.primitive, {as_pairs(call.x(0)), as_pairs(call.x(1))})));
  const OperandParts a(call, 0);
  const OperandParts b(call, 1);
  return results(joined_parts(apply(call, a.re, b.re, options), apply(call, a.im, b.im, options)));
}

// The call's primitive on each part of operand `complex`, and the other operand, which is real.
Tensor with_real(const Call& call, size_t complex, const TensorOptions& options) {
  const OperandParts real(call, 1 - complex);
  const auto with = [&](const Operand& part) {
    return complex == 0 ? apply(call, part, real.re, options) : apply(call, real.re, part, options);
  };
  if (call.operands[complex].is_tensor() && (!real.re.is_tensor() || real.re.tensor().dim() == 0))
    return from_pairs(with(as_pairs(call.x(complex))));
  const OperandParts z(call, complex);
  return joined_parts(with(z.re), with(z.im));
}

template <class A, class B>
Parts multiplied(const A& a, const B& b, const Primitive& product) {
  return {
      dispatch_reusing(kSub, {dispatch(product, {a.re, b.re}), dispatch(product, {a.im, b.im})}),
      dispatch_reusing(kAdd, {dispatch(product, {a.re, b.im}), dispatch(product, {a.im, b.re})})};
}

TensorList product(const Call& call) {
  const TensorOptions options = options_of(call);
  for (const size_t i : {0, 1}) {
    if (!call.operands[1 - i].is_complex()) return results(with_real(call, i, options));
  }
  return results(
      joined_parts(multiplied(OperandParts(call, 0), OperandParts(call, 1), call.primitive)));
}

TensorList quotient(const Call& call) {
  const TensorOptions options = options_of(call);
  if (!call.operands[1].is_complex()) return results(with_real(call, 0, options));
  const auto tensors_of = [&](const OperandParts& z) {
    return Parts{tensor_of(z.re, options), tensor_of(z.im, options)};
  };
  return results(joined_parts(
      quotient_of(tensors_of({call, 0}), tensors_of({call, 1}), &call.primitive == &kUnscale)));
}

TensorList comparison(const Call& call) {
  const TensorOptions options = options_of(call);
  const OperandParts a(call, 0);
  const OperandParts b(call, 1);
  return dispatch_all(&call.primitive == &kEq ? kAnd : kOr,
                      {apply(call, a.re, b.re, options), apply(call, a.im, b.im, options)});
}

TensorList choice(const Call& call) {
  const TensorOptions options = options_of(call, 1);
  const OperandParts a(call, 1);
  const OperandParts b(call, 2);
  const auto choose = [&](const Operand& x, const Operand& y) {
    if (x.is_tensor() || y.is_tensor()) return dispatch(call.primitive, {call.x(), x, y});
    return dispatch(call.primitive, {call.x(), tensor_of(x, options), y});
  };
  return results(joined_parts(choose(a.re, b.re), choose(a.im, b.im)));
}

LAMINA_REGISTERS_KERNELS void register_arithmetic() {
  add_complex_rules({{kAdd, sum},
                     {kSub, sum},
                     {kMul, product},
                     {kScale, product},
                     {kChain, product},
                     {kDiv, quotient},
                     {kUnscale, quotient},
                     {kEq, comparison},
                     {kNe, comparison},
                     {kWhere, choice},
                     {kSeldom, choice}});
}

}  // namespace

Parts product_of(const Parts& a, const Parts& b, const Primitive& product) {
  return multiplied(a, b, product);
}

// The divisor is scaled by its larger part, so that no square leaves the dtype's range.
Parts quotient_of(const Parts& a, const Parts& b, bool of_tangent) {
  const Parts fixed = {dispatch(kDetach, {b.re}), dispatch(kDetach, {b.im})};
  const Tensor size = maximum(abs(fixed.re), abs(fixed.im));
  Parts unit = {b.re / size, b.im / size};
  if (!is_surely_within(size, std::numeric_limits<float>::min(),
                        std::numeric_limits<double>::infinity())) {
    const Tensor is_extreme = (size == 0) | isinf(size);
    const auto direction = [&](const Tensor& x) {
      return copysign((abs(x) == size).to(x.dtype()), x);
    };
    unit = {seldom(is_extreme, direction(fixed.re), unit.re),
            seldom(is_extreme, direction(fixed.im), unit.im)};
  }
  const Tensor inverse = 1 / (square(unit.re) + square(unit.im));
  const Parts turned =
      multiplied(a, Parts{unit.re * inverse, -unit.im * inverse}, of_tangent ? kScale : kMul);
  const Primitive& divide = of_tangent ? kUnscale : kDiv;
  return {dispatch(divide, {turned.re, size}), dispatch(divide, {turned.im, size})};
}

}  // namespace lamina::internal
