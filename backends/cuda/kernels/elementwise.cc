// The element-wise primitives, each as an expression for `map`.
#include "lamina/backends/cuda/kernels/registry.h"
#include "lamina/backends/cuda/runtime/fault.h"
#include "lamina/core/base/fork.h"
#include "lamina/core/base/hash_map.h"

namespace lamina::internal::gpu {
namespace {

struct Formula {
  const char* real;
  // For bool and the integers, if it differs.
  const char* integer = nullptr;
};

const HashMap<const Primitive*, Formula>& formulas() {
  return lasting([] {
    return HashMap<const Primitive*, Formula>{
        {&kExp, {"exp(a)"}},
        {&kExpm1, {"expm1(a)"}},
        {&kLog, {"log(a)"}},
        {&kLog1p, {"log1p(a)"}},
        {&kLog2, {"log2(a)"}},
        {&kLog10, {"log10(a)"}},
        {&kSqrt, {"sqrt(a)"}},
        {&kSigmoid, {"sigmoid(a)"}},
        {&kSigmoidSlope, {"sigmoid_slope(a)"}},
        {&kTanhSlope, {"4 * sigmoid_slope(a + a)"}},
        {&kPerturbation, {"0"}},
        {&kSin, {"sin(a)"}},
        {&kCos, {"cos(a)"}},
        {&kTan, {"tan(a)"}},
        {&kAsin, {"asin(a)"}},
        {&kAcos, {"acos(a)"}},
        {&kAtan, {"atan(a)"}},
        {&kSinh, {"sinh(a)"}},
        {&kCosh, {"cosh(a)"}},
        {&kTanh, {"tanh(a)"}},
        {&kAsinh, {"asinh(a)"}},
        {&kAcosh, {"acosh(a)"}},
        {&kAtanh, {"atanh(a)"}},
        {&kErf, {"erf(a)"}},
        {&kErfc, {"erfc(a)"}},
        // CUDA's lgammaf has no bound on its error between -10 and -2.
        {&kLgamma, {"lgamma(f64{a})"}},
        {&kFloor, {"floor(a)"}},
        {&kCeil, {"ceil(a)"}},
        {&kRound, {"rint(a)"}},
        {&kNeg, {"neg(a)"}},
        {&kAbs, {"fabs(a)", "i64{a} < 0 ? neg(a) : a"}},
        {&kSign, {"(a > 0) - (a < 0)", "(a > 0) - (i64{a} < 0)"}},
        {&kAdd, {"add(a, b)"}},
        {&kSub, {"a - b", "add(a, neg(b))"}},
        {&kMul, {"mul(a, b)"}},
        {&kDiv, {"a / b"}},
        {&kScale, {"scale(a, b)"}},
        {&kChain, {"a != 0 ? a * b : 0"}},
        {&kUnscale, {"a != 0 ? a / b : 0"}},
        {&kMaximum, {"maximum(a, b)"}},
        {&kMinimum, {"minimum(a, b)"}},
        {&kPow, {"pow(a, b)", "integer_power(a, b)"}},
        {&kFmod,
         {"fmod(a, b)", "check(b != 0, fault, i) ? add(a, neg(mul(quotient(a, b), b))) : a"}},
        {&kQuotient, {"check(b != 0, fault, i) ? quotient(a, b) : a"}},
        {&kAtan2, {"atan2(a, b)"}},
        {&kHypot, {"hypot(a, b)"}},
        {&kCopysign, {"copysign(a, b)"}},
        {&kAnd, {"a & b"}},
        {&kOr, {"a | b"}},
        {&kXor, {"a ^ b"}},
        {&kEq, {"a == b"}},
        {&kNe, {"a != b"}},
        {&kLt, {"a < b"}},
        {&kLe, {"a <= b"}},
        {&kWhere, {"a ? b : c"}},
        {&kSeldom, {"a ? b : c"}},
    };
  });
}

void elementwise(const KernelCall& call) {
  const size_t count = call.input_count();
  // The last tensor, since the first of `where` is its condition.
  const DType dtype = call.input(call.is_number(count - 1) ? count - 2 : count - 1).dtype();
  Array inputs[3];
  for (size_t i = 0; i < count; ++i) {
    inputs[i] = call.is_number(i) ? Array::number(call.number(i), dtype) : call.input(i);
  }
  const auto& [real, integer] = formulas().at(&call.primitive());
  map(is_floating_point(dtype) || integer == nullptr ? real : integer, call.output(),
      {inputs, count});
}

void divide(const KernelCall& call) {
  const DType dtype = call.output().dtype();
  // A divisor that is known not to be zero spares the wait for the device.
  const bool is_safe = is_floating_point(dtype) ||
                       (call.is_number(1) && Array::number(call.number(1), dtype).number_bits != 0);
  elementwise(call);
  if (!is_safe && take_fault()) {
    fail(&call.primitive() == &kFmod ? "fmod" : "div", ": integer division by zero");
  }
}

void power(const KernelCall& call) {
  // As on the CPU, where these differ from pow at -0 and -inf.
  static constexpr std::pair<double, const char*> kFixed[] = {
      {2, "a * a"},         {1, "a"},      {3, "a * a * a"},
      {0.5, "sqrt(a)"},     {-1, "1 / a"}, {-2, "1 / (a * a)"},
      {-0.5, "1 / sqrt(a)"}};
  if (call.is_number(1) && is_floating_point(call.output().dtype())) {
    for (const auto& [exponent, expression] : kFixed) {
      if (call.number(1).to<double>() == exponent)
        return map(expression, call.output(), {call.input()});
    }
  }
  elementwise(call);
}

void polygamma(const KernelCall& call) {
  map("portable::polygamma(b, a)", call.output(),
      {call.input(), Array::number(call.get<PolygammaAttributes>().order)});
}

LAMINA_REGISTERS_KERNELS void register_elementwise() {
  for (const auto& [primitive, formula] : formulas()) add_kernels({{*primitive, elementwise}});
  add_kernels({{kQuotient, divide},
               {kFmod, divide},
               {kPow, power},
               {kPolygamma, polygamma},
               {kNorm, [](const KernelCall& call) { copy(call.output(), call.input(1)); }}});
}

}  // namespace
}  // namespace lamina::internal::gpu
