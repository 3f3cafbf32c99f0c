// The element-wise kernels: each finds its inner loop and hands it to `map`.
#include <atomic>
#include <optional>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/arrays/copy.h"
#include "lamina/backends/cpu/arrays/map.h"
#include "lamina/backends/cpu/kernels/op_loops.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/backends/cpu/loops/libmvec.h"
#include "lamina/backends/portable/polygamma.h"
#include "lamina/core/exact_literal.h"

namespace lamina::internal::cpu {
namespace {

constexpr auto kIsElementary = [] {
  std::array<bool, formulas::kCount> all = {};
  formulas::for_each([&]<class F>(F) { all[F::kPosition] = F::kCost == formulas::kElementary; });
  return all;
}();

[[gnu::noinline]] void map_in_float(MapLoop loop, const Dense& out, absl::Span<MapOperand> operands,
                                    bool costly) {
  std::optional<Input> widened[kMostMapOperands];
  for (size_t i = 0; i < operands.size(); ++i) {
    const Dense*& tensor = operands[i].tensor;
    if (tensor != nullptr) tensor = &*widened[i].emplace(*tensor, compute_dtype(tensor->dtype()));
  }
  compute_in(compute_dtype(out.dtype()), out,
             [&](const Dense& result) { map(loop, result, operands, costly); });
}

// Runs `loop` on the first `count` operands, and on the address of a function if it is given one.
void run(MapLoop loop, const KernelCall& call, DType dtype, size_t count, bool costly,
         const void* function = nullptr) {
  MapOperand operands[kMostMapOperands];
  for (size_t i = 0; i < count; ++i) {
    if (call.is_number(i)) {
      operands[i].bits = element_bits(call.number(i), compute_dtype(dtype));
    } else {
      operands[i].tensor = &call.input(i);
    }
  }
  if (function != nullptr) operands[count++].bits = reinterpret_cast<uintptr_t>(function);
  if (is_narrow(dtype)) return map_in_float(loop, call.output(), {operands, count}, costly);
  map(loop, call.output(), {operands, count}, costly);
}

void run_formula(int formula, const KernelCall& call, DType dtype, size_t count) {
  run(op_loops(compute_dtype(dtype)).map[formula], call, dtype, count, kIsElementary[formula]);
}

// Calls the vector version of the function where the system has one.
void run_library(const LibraryFunction& library, const KernelCall& call, DType dtype) {
  const OpLoops& loops = op_loops(compute_dtype(dtype));
  const size_t count = call.input_count();
  const bool is_float = dtype != DType::kFloat64;
  void* const scalar = is_float ? reinterpret_cast<void*>(library.on_floats)
                                : reinterpret_cast<void*>(library.on_doubles);
  const std::atomic_ref found(library.found[loops.vector_bytes / 32][is_float ? 0 : 1]);
  void* function = found.load(std::memory_order_acquire);
  if (function == nullptr) {
    function = find_vector_function(library.name, static_cast<int>(count),
                                    loops.vector_bytes / (is_float ? 4 : 8), is_float);
    found = function = function != nullptr ? function : scalar;
  }
  const MapLoop* const calls = function != scalar ? loops.call_on_vectors : loops.call_on_numbers;
  run(calls[count - 1], call, dtype, count, /*costly=*/true, function);
}

void elementwise(const KernelCall& call) {
  const ScalarDefinition& scalar = call.primitive().scalar;
  const DType dtype = call.operand_dtype();
  if (scalar.calls_library(dtype)) return run_library(scalar.library, call, dtype);
  run_formula(scalar.formula, call, dtype, call.input_count());
}

void power(const KernelCall& call) {
  const DType dtype = call.output().dtype();
  const int fixed = call.is_number(1) && is_floating_point(dtype)
                        ? formulas::fixed_power(call.number(1).to<double>())
                        : -1;
  fixed >= 0 ? run_formula(fixed, call, dtype, 1) : elementwise(call);
}

// lgamma and its derivatives are computed in float64.
void gamma_kernel(const KernelCall& call) {
  const int64_t order = &call.primitive() == &kLgamma ? -1 : call.get<PolygammaAttributes>().order;
  const Input input(call.input(), DType::kFloat64, Input::kContiguous);
  compute_in(DType::kFloat64, call.output(), [&](const Dense& out) {
    share(out.numel, 256, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const double x = input->data<double>()[i];
        out.data<double>()[i] = order < 0 ? portable::log_gamma(x) : portable::polygamma(order, x);
      }
    });
  });
}

void convert_kernel(const KernelCall& call) {
  // Only the backend of another device can read its memory.
  const Device source = call.input().type.device;
  if (source != Device::cpu()) return find_kernel(kConvert, source)(call);
  if (has_exact_values(call.input()) && call.output().dtype() == DType::kFloat64) {
    return copy_into(call.output(), *as_dense(exact_view(call.input())));
  }
  convert_into(call.output(), call.input());
}

LAMINA_REGISTERS_KERNELS void register_elementwise() {
  for (const Primitive* primitive : std::vector(registered_primitives())) {
    // A clone keeps every bit, and so has the kernel of a copy.
    if (primitive->scalar.exists() && primitive != &kClone)
      add_kernels({{*primitive, elementwise}});
  }
  add_kernels({
      {kNorm, [](const KernelCall& call) { copy_into(call.output(), call.input(1)); }},
      {kLogSumExp, [](const KernelCall& call) { copy_into(call.output(), call.input(1)); }},
      {kPow, power},
      {kLgamma, gamma_kernel},
      {kPolygamma, gamma_kernel},
      {kConvert, convert_kernel},
  });
}

}  // namespace
}  // namespace lamina::internal::cpu
