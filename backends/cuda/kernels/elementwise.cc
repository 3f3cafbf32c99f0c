// The element-wise primitives, each as an expression for `map`.
#include "lamina/backends/cuda/kernels/registry.h"
#include "lamina/backends/cuda/runtime/fault.h"
#include "lamina/ops/formulas.h"

namespace lamina::internal::gpu {
namespace {

// `operands` is text, such as "a, b".
std::string formula_text(int formula, std::string_view operands) {
  const char* name = nullptr;
  formulas::for_each([&]<class F>(F) { name = F::kPosition == formula ? F::kName : name; });
  return text("formulas::", name, "::of(Operations{{}, fault, i}, ", operands, ")");
}

void elementwise(const KernelCall& call) {
  const size_t count = call.input_count();
  const DType dtype = call.operand_dtype();
  Array inputs[3];
  for (size_t i = 0; i < count; ++i) {
    inputs[i] = call.is_number(i) ? Array::number(call.number(i), dtype) : call.input(i);
  }
  const ScalarDefinition& scalar = call.primitive().scalar;
  const std::string_view operands = std::string_view("a, b, c").substr(0, 3 * count - 2);
  map(scalar.calls_library(dtype) ? text(scalar.library.name, "(", operands, ")")
                                  : formula_text(scalar.formula, operands),
      call.output(), {inputs, count});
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
  const int fixed = call.is_number(1) && is_floating_point(call.output().dtype())
                        ? formulas::fixed_power(call.number(1).to<double>())
                        : -1;
  fixed >= 0 ? map(formula_text(fixed, "a"), call.output(), {call.input()}) : elementwise(call);
}

// CUDA's lgammaf has no bound on its error between -10 and -2.
void log_gamma(const KernelCall& call) { map("lgamma(f64{a})", call.output(), {call.input()}); }

void polygamma(const KernelCall& call) {
  map("portable::polygamma(b, a)", call.output(),
      {call.input(), Array::number(call.get<PolygammaAttributes>().order)});
}

LAMINA_REGISTERS_KERNELS void register_elementwise() {
  for (const Primitive* primitive : std::vector(registered_primitives())) {
    // A clone keeps every bit, and so has the kernel of a copy.
    if (primitive->scalar.exists() && primitive != &kClone)
      add_kernels({{*primitive, elementwise}});
  }
  add_kernels({{kQuotient, divide},
               {kFmod, divide},
               {kPow, power},
               {kLgamma, log_gamma},
               {kPolygamma, polygamma},
               {kNorm, [](const KernelCall& call) { copy(call.output(), call.input(1)); }},
               {kLogSumExp, [](const KernelCall& call) { copy(call.output(), call.input(1)); }}});
}

}  // namespace
}  // namespace lamina::internal::gpu
