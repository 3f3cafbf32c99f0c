// The factorisations of complex matrices, which run on the CPU's kernels between two copies.
#include "lamina/backends/cuda/kernels/registry.h"
#include "lamina/ops/linalg/complex_primitives.h"

namespace lamina::internal::gpu {
namespace {

Tensor moved(const Dense& x, Device device) {
  return execute({kConvert, {x.view(x.type, x.layout)}, ConvertAttributes{x.dtype(), device}},
                 {x.type.shape, x.dtype(), device});
}

void on_host(const KernelCall& call) {
  const Primitive& primitive = call.primitive();
  TypeList types;
  for (int i = 0; i < primitive.output_count; ++i)
    types.push_back({call.output(i).type.shape, call.output(i).dtype()});
  const TensorList outputs =
      execute_all({primitive, {moved(call.input(), Device::cpu())}, call.attributes()}, types);
  for (int i = 0; i < primitive.output_count; ++i) {
    const Dense& out = call.output(i);
    if (out.numel > 0) store(out, *as_dense(moved(*as_dense(outputs[i]), out.type.device)));
  }
}

LAMINA_REGISTERS_KERNELS void register_on_host() {
  for (const Primitive* primitive : {&kComplexLu, &kComplexQr, &kComplexEigh, &kComplexSvd, &kEig})
    add_kernels({{*primitive, on_host}}, Repeatable::kNo);
}

}  // namespace
}  // namespace lamina::internal::gpu
