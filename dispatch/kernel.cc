#include "lamina/dispatch/kernel.h"

#include <algorithm>

#include "lamina/core/base/fork.h"
#include "lamina/dispatch/profile.h"

namespace lamina::internal {
namespace {

std::vector<const Primitive*>& registry() {
  return lasting([] { return std::vector<const Primitive*>(); });
}

[[noreturn]] void fail_no_kernel(const char* op, Device device) {
  fail(op, ": no kernel for the device ", device, " is linked into this program",
       device.type() == DeviceType::kCuda ? ".\n  Add @lamina//backends/cuda to its deps." : "");
}

Tensor execute_view(const Call& call, const TensorType& type) {
  const Dense& base = *as_dense(call.x());
  if (std::optional<Layout> layout = call.primitive.view(call, base.layout)) {
    return base.view(type, *std::move(layout));
  }
  const Timed timed(call.primitive.name);
  const Tensor copy = Dense::allocate(base.type);
  if (base.numel > 0) store(*as_dense(copy), base);
  const Dense& row_major = *as_dense(copy);
  return row_major.view(type, call.primitive.view(call, row_major.layout).value());
}

// For the copies that code below the dispatcher makes, also to another precision or device.
[[gnu::noinline]] Tensor execute_on_pairs(const Call& call, const TensorType& type) {
  Tensor output = Dense::allocate(type);
  const Tensor from = as_dense(call.x())->pairs();
  const Tensor to = as_dense(output)->pairs();
  if (as_dense(to)->numel > 0)
    find_kernel(call.primitive, type.device)(KernelCall({call.primitive, {from}, {}}, {&to, 1}));
  return output;
}

Tensor donated_or_new(const Tensor& base) {
  const Dense& dense = *as_dense(base);
  if (dense.type.device != Device::cpu() || !dense.is_sole_owner() || dense.lineage() != nullptr)
    return Dense::allocate(dense.type);
  dense.storage->is_literal.store(false, std::memory_order_relaxed);
  dense.storage->prepare_write(dense.bytes(), dense.extent_bytes());
  return base;
}

}  // namespace

void register_primitive(const Primitive& primitive) {
  if (std::count(registry().begin(), registry().end(), &primitive) == 0)
    registry().push_back(&primitive);
}

void register_kernel(DeviceType device, const Primitive& primitive, Kernel kernel) {
  register_primitive(primitive);
  primitive.kernels[static_cast<size_t>(device)] = kernel;
}

const std::vector<const Primitive*>& registered_primitives() { return registry(); }

const Primitive* find_primitive(std::string_view name) {
  for (const Primitive* primitive : registry()) {
    if (primitive->name == name) return primitive;
  }
  return nullptr;
}

Kernel find_kernel(const Primitive& primitive, Device device) {
  const Kernel kernel = primitive.kernels[static_cast<size_t>(device.type())];
  if (kernel == nullptr) fail_no_kernel(primitive.name, device);
  return kernel;
}

void store(const Dense& destination, const Dense& source) {
  if (is_complex(source.dtype()))
    return store(*as_dense(destination.pairs()), *as_dense(source.pairs()));
  StoreKernel* const kernel = supplied<StoreKernel>(destination.type.device.type());
  if (kernel == nullptr) fail_no_kernel("copy_", destination.type.device);
  kernel(destination, source);
}

Tensor execute(const Call& call, const TensorType& type) {
  if (call.primitive.view != nullptr) return execute_view(call, type);
  if (is_complex(type.dtype)) return execute_on_pairs(call, type);
  const Kernel kernel = find_kernel(call.primitive, type.device);
  const Timed timed(call.primitive.name);
  Tensor output = call.donates ? donated_or_new(call.x()) : Dense::allocate(type);
  const KernelCall kernel_call(call, {&output, 1});
  if (kernel_call.output().numel > 0) kernel(kernel_call);
  return output;
}

TensorList execute_all(const Call& call, absl::Span<const TensorType> types) {
  TensorList outputs;
  if (types.size() == 1) {
    outputs.push_back(execute(call, types[0]));
    return outputs;
  }
  const Kernel kernel = find_kernel(call.primitive, types[0].device);
  const Timed timed(call.primitive.name);
  bool has_elements = false;
  for (const TensorType& type : types) {
    outputs.push_back(Dense::allocate(type));
    has_elements |= product(type.shape) > 0;
  }
  if (has_elements) kernel(KernelCall(call, outputs));
  return outputs;
}

}  // namespace lamina::internal
