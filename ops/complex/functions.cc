// The elementary functions of a complex number, on their principal branches. On a cut, the sign of
// a zero part chooses the side.
#include <cmath>
#include <numbers>

#include "lamina/dispatch/kernel.h"
#include "lamina/ops/complex/parts.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/range.h"

namespace lamina::internal {

extern const Primitive kExp, kExpm1, kLog, kLog1p, kLog2, kLog10, kSin, kCos, kTan, kAsin, kAcos,
    kAtan, kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh, kSigmoid;

namespace {

// i conj(z). An odd function of real numbers becomes its hyperbolic twin between two of these.
Parts swapped(const Parts& z) { return {z.im, z.re}; }
Parts negated(const Parts& z) { return {-z.re, -z.im}; }
Parts conjugated(const Parts& z) { return {z.re, -z.im}; }

// Zeros that have the derivative of x / divisor.
Tensor slope_only(const Tensor& x, const Tensor& divisor) { return perturbation(x / divisor); }

// size * wave, where `size` is weight * exp(exponent) if it has overflowed. The product may not.
Tensor grown(const Tensor& size, const Tensor& wave, const Tensor& exponent, double weight) {
  if (is_surely_finite(size)) return size * wave;
  const Tensor root = exp(exponent * 0.5);
  const Tensor careful = root * (copysign(weight, size) * wave) * root;
  const Tensor at_zero = wave + slope_only(wave, zeros({}, wave.options()));
  return seldom(isinf(size), where(wave == 0, at_zero, careful), size * wave);
}

Parts exp_of(const Parts& z) {
  const Tensor size = exp(z.re);
  return {grown(size, cos(z.im), z.re, 1), grown(size, sin(z.im), z.re, 1)};
}

Parts expm1_of(const Parts& z) {
  const Parts whole = exp_of(z);
  const Tensor near = expm1(z.re) * cos(z.im) - 2 * square(sin(z.im * 0.5));
  return {where(z.re < 1, near, whole.re - 1), whole.im};
}

// Near the unit circle, the logarithm of the modulus would cancel.
Parts logarithm(const Parts& z, const Tensor& re_less_one) {
  const Tensor modulus = hypot(z.re, z.im);
  const Tensor near = 0.5 * log1p(re_less_one * (z.re + 1) + square(z.im));
  return {where((modulus > 0.7) & (modulus < 1.4), near, log(modulus)), atan2(z.im, z.re)};
}

Parts log_of(const Parts& z) { return logarithm(z, z.re - 1); }
Parts log1p_of(const Parts& w) { return logarithm({w.re + 1, w.im}, w.re); }

Parts log_times(const Parts& z, double factor) {
  const Parts natural = log_of(z);
  return {natural.re * factor, natural.im * factor};
}

// The larger part of the root comes from a sum that cannot cancel, and gives the other.
Parts sqrt_of(const Parts& z) {
  const Tensor is_right = z.re >= 0;
  const Tensor half = z.re * 0.5;
  const Tensor large = sqrt(where(is_right, half, -half) + hypot(half, z.im * 0.5));
  const Tensor small = where(large == 0, z.im + slope_only(z.im, large), z.im / large * 0.5);
  const Tensor side = copysign(1, dispatch(kDetach, {z.im}));
  return {where(is_right, large, small * side), where(is_right, small, large * side)};
}

Parts sinh_of(const Parts& z) {
  const Tensor reach = abs(z.re);
  return {grown(sinh(z.re), cos(z.im), reach, 0.5), grown(cosh(z.re), sin(z.im), reach, 0.5)};
}

Parts cosh_of(const Parts& z) {
  const Tensor reach = abs(z.re);
  return {grown(cosh(z.re), cos(z.im), reach, 0.5), grown(sinh(z.re), sin(z.im), reach, 0.5)};
}

// sinh z / cosh z, with both divided by cosh² x, so that nothing overflows or cancels.
Parts tanh_of(const Parts& z) {
  const Tensor level = tanh(z.re);
  const Tensor cosine = cos(z.im);
  const Tensor damped = dispatch(kTanhSlope, {z.re}) * cosine;
  const Tensor divisor = square(level) + damped * cosine;
  return {level / divisor, damped * sin(z.im) / divisor};
}

// exp(z) is taken on the side where it is small.
Parts sigmoid_of(const Parts& z) {
  const Tensor is_right = z.re >= 0;
  const Parts small = exp_of({where(is_right, -z.re, z.re), where(is_right, -z.im, z.im)});
  return quotient_of({where(is_right, 1, small.re), where(is_right, 0, small.im)},
                     {small.re + 1, small.im});
}

// The inverse functions follow W. Kahan, "Branch Cuts for Complex Elementary Functions" (1987).
struct Roots {
  explicit Roots(const Parts& z)
      : below(sqrt_of({1 - z.re, -z.im})), above(sqrt_of({1 + z.re, z.im})) {}
  Tensor imaginary() const { return asinh(below.re * above.im - below.im * above.re); }

  Parts below;
  Parts above;
};

Parts asin_of(const Parts& z) {
  const Roots roots(z);
  return {atan2(z.re, roots.below.re * roots.above.re - roots.below.im * roots.above.im),
          roots.imaginary()};
}

Parts acos_of(const Parts& z) {
  const Roots roots(z);
  return {2 * atan2(roots.below.re, roots.above.re), -roots.imaginary()};
}

Parts acosh_of(const Parts& z) {
  const Parts below = sqrt_of({z.re - 1, z.im});
  const Parts above = sqrt_of({z.re + 1, z.im});
  return {asinh(below.re * above.re + below.im * above.im), 2 * atan2(below.im, above.re)};
}

Parts atanh_of(const Parts& z) {
  const Parts above = log1p_of(z);
  const Parts below = log1p_of(negated(z));
  return {(above.re - below.re) * 0.5, (above.im - below.im) * 0.5};
}

// Small whole powers are products, which are exact on Gaussian integers and smooth at 0.
constexpr double kLargestMultipliedPower = 100;

Parts whole_power(const Parts& z, int64_t n) {
  if (n == 0) return {ones_like(z.re), zeros_like(z.re)};
  Parts square = n > 0 ? z : quotient_of(parts_of(ones({}, z.re.options())), z);
  Parts result;
  for (int64_t bits = std::abs(n); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result = result.re.defined() ? product_of(result, square) : square;
    if (bits > 1) square = product_of(square, square);
  }
  return result;
}

Parts general_power(const Parts& z, const Parts& w) {
  const Parts value = exp_of(product_of(w, log_of(z)));
  const Tensor at_zero = (z.re == 0) & (z.im == 0);
  const Tensor is_one = at_zero & (w.re == 0) & (w.im == 0);
  const Tensor vanishes = at_zero & (w.re > 0);
  // There the slope is 0 for a power above 1, 1 for that power, and does not exist otherwise.
  const Tensor run = ((w.re == 1) & (w.im == 0)).to(z.re.dtype());
  const auto zero = [&](const Tensor& x) {
    return where(w.re > 1, 0, abs(dispatch(kDetach, {x})) + slope_only(x, run));
  };
  return {where(is_one, 1, where(vanishes, zero(z.re), value.re)),
          where(is_one, 0, where(vanishes, zero(z.im), value.im))};
}

TensorList power(const Call& call) {
  broadcast_shape("pow", call.operands);
  const DType dtype = promoted_dtype(call.operands);
  const auto operand = [&](size_t i) {
    return parts_of(as_tensor(call.operands[i], dtype, device_of(call.operands)));
  };
  const Parts z = operand(0);
  if (const Operand& w = call.operands[1];
      !w.is_tensor() && !w.number().is_symbolic() && w.number().imag() == 0) {
    const auto p = w.number().real().to<double>();
    if (p == std::trunc(p) && std::abs(p) <= kLargestMultipliedPower)
      return results(joined_parts(whole_power(z, static_cast<int64_t>(p))));
    if (std::abs(p) == 0.5) return results(joined_parts(whole_power(sqrt_of(z), p > 0 ? 1 : -1)));
  }
  return results(joined_parts(general_power(z, operand(1))));
}

TensorList modulus(const Call& call) {
  const auto [x, y] = parts_of(call.x());
  return results(hypot(x, y));
}

template <class Function>
constexpr ComplexRule rule(Function /*function*/) {
  return [](const Call& call) { return results(joined_parts(Function()(parts_of(call.x())))); };
}

LAMINA_REGISTERS_KERNELS void register_functions() {
  using Z = const Parts&;
  add_complex_rules({
      {kAbs, modulus},
      {kPow, power},
      {kExp, rule([](Z z) { return exp_of(z); })},
      {kExpm1, rule([](Z z) { return expm1_of(z); })},
      {kLog, rule([](Z z) { return log_of(z); })},
      {kLog1p, rule([](Z z) { return log1p_of(z); })},
      {kLog2, rule([](Z z) { return log_times(z, std::numbers::log2e); })},
      {kLog10, rule([](Z z) { return log_times(z, std::numbers::log10e); })},
      {kSqrt, rule([](Z z) { return sqrt_of(z); })},
      {kSigmoid, rule([](Z z) { return sigmoid_of(z); })},
      {kSinh, rule([](Z z) { return sinh_of(z); })},
      {kCosh, rule([](Z z) { return cosh_of(z); })},
      {kTanh, rule([](Z z) { return tanh_of(z); })},
      {kSin, rule([](Z z) { return swapped(sinh_of(swapped(z))); })},
      {kCos, rule([](Z z) { return conjugated(cosh_of(swapped(z))); })},
      {kTan, rule([](Z z) { return swapped(tanh_of(swapped(z))); })},
      {kAsin, rule([](Z z) { return asin_of(z); })},
      {kAcos, rule([](Z z) { return acos_of(z); })},
      {kAtan, rule([](Z z) { return swapped(atanh_of(swapped(z))); })},
      {kAsinh, rule([](Z z) { return swapped(asin_of(swapped(z))); })},
      {kAcosh, rule([](Z z) { return acosh_of(z); })},
      {kAtanh, rule([](Z z) { return atanh_of(z); })},
  });
}

}  // namespace
}  // namespace lamina::internal
