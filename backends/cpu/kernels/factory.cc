// The kernels that make a tensor out of nothing but their attributes.
#include <algorithm>
#include <numeric>

#include "lamina/backends/cpu/arrays/copy.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/core/exact_literal.h"

namespace lamina::internal::cpu {
namespace {

void full(const KernelCall& call) { fill(call.output(), call.get<FullAttributes>().value); }

void iota(const KernelCall& call) {
  const Dense& out = call.output();
  std::iota(out.data<int64_t>(), out.data<int64_t>() + out.numel, int64_t{0});
}

void eye(const KernelCall& call) {
  const Dense& out = call.output();
  fill(out, 0);
  const uint64_t one = element_bits(1, out.dtype());
  copy_block(element_size(out.dtype()), out.bytes(), &one, {},
             {std::min(out.size(0), out.size(1)), {out.size(1) + 1, 0}});
}

void constant(const KernelCall& call) {
  const Dense& values = *as_dense(call.get<ConstantAttributes>().values);
  copy_into(call.output(), values);
  if (has_exact_values(values)) set_exact_values(call.output(), exact_values(values));
}

LAMINA_REGISTERS_KERNELS void register_factories() {
  add_kernels({{kFull, full}, {kIota, iota}, {kEye, eye}, {kConstant, constant}});
}

}  // namespace
}  // namespace lamina::internal::cpu
