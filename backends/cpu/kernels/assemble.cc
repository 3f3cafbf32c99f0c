// The kernels that only move elements, by strides.
#include <algorithm>

#include "lamina/backends/cpu/arrays/copy.h"
#include "lamina/backends/cpu/kernels/registry.h"

namespace lamina::internal::cpu {
namespace {

void clone(const KernelCall& call) { copy_into(call.output(), call.input()); }

// Copies `x` to the entries start, start + step, ... of `out` along `dim`.
void place(const Dense& out, const Dense& x, int64_t dim, int64_t start, int64_t step) {
  if (x.numel == 0) return;
  LoopNest nest;
  for (int64_t i = x.dim() - 1; i >= 0; --i) {
    if (x.size(i) == 1) continue;  // Whose step may be any number, however large.
    nest.add_outer({x.size(i), {out.stride(i) * (i == dim ? step : 1), x.stride(i)}});
  }
  const int64_t bytes = element_size(out.dtype());
  copy_nest(bytes, out.bytes() + start * out.stride(dim) * bytes, x.bytes(), nest);
}

void unslice(const KernelCall& call) {
  const auto& slice = call.get<SliceAttributes>();
  fill(call.output(), 0);
  place(call.output(), call.input(), slice.dim, slice.start, slice.step);
}

void concat(const KernelCall& call) {
  const int64_t dim = call.get<DimAttributes>().dim;
  int64_t start = 0;
  for (size_t i = 0; i < call.input_count(); ++i) {
    place(call.output(), call.input(i), dim, start, 1);
    start += call.input(i).size(dim);
  }
}

void flip(const KernelCall& call) {
  const Dims& dims = call.get<DimsAttributes>().dims;
  const Dense& x = call.input();
  const Dense& out = call.output();
  LoopNest nest;
  int64_t first = 0;
  for (int64_t i = x.dim() - 1; i >= 0; --i) {
    const bool reversed = std::find(dims.begin(), dims.end(), i) != dims.end();
    if (reversed) first += (x.size(i) - 1) * x.stride(i);
    nest.add_outer({x.size(i), {out.stride(i), reversed ? -x.stride(i) : x.stride(i)}});
  }
  const int64_t bytes = element_size(out.dtype());
  copy_nest(bytes, out.bytes(), x.bytes() + first * bytes, nest);
}

LAMINA_REGISTERS_KERNELS void register_assembling() {
  for (const Primitive* primitive : {&kClone, &kReshape, &kExpand, &kPermute, &kSlice, &kSelect,
                                     &kStrided, &kDetach, &kAnyExample}) {
    add_kernels({{*primitive, clone}});
  }
  add_kernels({{kUnslice, unslice}, {kConcat, concat}, {kFlip, flip}});
  supplied<StoreKernel>(DeviceType::kCpu) = copy_into;
}

}  // namespace
}  // namespace lamina::internal::cpu
