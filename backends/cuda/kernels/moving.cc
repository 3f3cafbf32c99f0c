// The kernels that make elements or move them: factories, copies, and transfers between devices.
#include "lamina/backends/cuda/kernels/registry.h"
#include "lamina/backends/cuda/runtime/memory.h"

namespace lamina::internal::gpu {
namespace {

size_t bytes_of(const Array& x) { return x.count() * element_size(x.dtype); }

// Elements are converted on the GPU, so the host only ever packs them.
void from_host(const Array& out, const Dense& host) {
  const Tensor view = host.view(host.type, host.layout);
  const Tensor values = host.contiguous ? view : execute({kClone, {view}, {}}, host.type);
  const Array arrived = host.dtype() == out.dtype ? out : Array::make(out.shape, host.dtype());
  upload(arrived.data, as_dense(values)->bytes(), bytes_of(arrived));
  copy(out, arrived);
}

void convert(const KernelCall& call) {
  const Dense& in = call.input();
  const Dense& out = call.output();
  const Device source = in.type.device;
  const Device target = out.type.device;
  const DeviceGuard guard(source != Device::cpu() ? source : target);
  if (source == Device::cpu()) return from_host(out, in);
  will_read(in.bytes());
  if (target == source) return copy(out, in);
  const Array values = contiguous(in, out.dtype());
  if (target == Device::cpu()) return download(out.bytes(), values.data, bytes_of(values));
  const DeviceGuard other(target);
  copy_bytes(out.bytes(), values.data, gpu_of(source), bytes_of(values));
}

void store(const Dense& destination, const Dense& source) {
  const DeviceGuard guard(destination.type.device);
  if (source.type.device != destination.type.device) {
    fail("copy_: the operands are on two devices, ", destination.type.device, " and ",
         source.type.device, ". Move one with to().");
  }
  will_read(source.bytes());
  will_write(destination.bytes());
  copy(destination, source);
}

void clone(const KernelCall& call) { copy(call.output(), call.input()); }

void full(const KernelCall& call) { fill(call.output(), call.get<FullAttributes>().value); }

void iota(const KernelCall& call) { map("i", call.output(), {}); }

void eye(const KernelCall& call) {
  fill(call.output(), 0);
  fill(Array(call.output()).diagonal(), 1);
}

void constant(const KernelCall& call) {
  from_host(call.output(), *as_dense(call.get<ConstantAttributes>().values));
}

void unslice(const KernelCall& call) {
  const auto& slice = call.get<SliceAttributes>();
  const Array out = call.output();
  fill(out, 0);
  copy(out.narrowed(slice.dim, slice.start, call.input().size(slice.dim), slice.step),
       call.input());
}

void concat(const KernelCall& call) {
  const int64_t dim = call.get<DimAttributes>().dim;
  const Array out = call.output();
  int64_t start = 0;
  for (size_t i = 0; i < call.input_count(); start += call.input(i++).size(dim)) {
    copy(out.narrowed(dim, start, call.input(i).size(dim)), call.input(i));
  }
}

void flip(const KernelCall& call) {
  Array x = call.input();
  for (const int64_t dim : call.get<DimsAttributes>().dims) {
    x = x.narrowed(dim, x.size(dim) - 1, x.size(dim), -1);
  }
  map("a", Array(call.output()).words(), {x.words()});
}

LAMINA_REGISTERS_KERNELS void register_moving() {
  for (const Primitive* view :
       {&kReshape, &kExpand, &kPermute, &kSlice, &kSelect, &kStrided, &kDetach, &kAnyExample}) {
    add_kernels({{*view, clone}});
  }
  add_kernels({{kClone, clone},
               {kFull, full},
               {kIota, iota},
               {kEye, eye},
               {kUnslice, unslice},
               {kConcat, concat},
               {kFlip, flip}});
  add_kernels({{kConstant, constant}}, Repeatable::kNo);
  register_kernel(DeviceType::kCuda, kConvert, convert);
  supplied<StoreKernel>(DeviceType::kCuda) = store;
}

}  // namespace
}  // namespace lamina::internal::gpu
