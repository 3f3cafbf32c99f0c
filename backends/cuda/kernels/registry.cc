#include "lamina/backends/cuda/kernels/registry.h"

#include "lamina/backends/cuda/runtime/memory.h"
#include "lamina/core/base/fork.h"
#include "lamina/core/base/hash_map.h"

namespace lamina::internal::gpu {
namespace {

struct Registered {
  Kernel kernel;
  Repeatable repeatable;
};

HashMap<const Primitive*, Registered>& registered() {
  return lasting([] { return HashMap<const Primitive*, Registered>(); });
}

void run_on_device(const KernelCall& call) {
  const Device device = call.output().type.device;
  const DeviceGuard guard(device);
  for (size_t i = 0; i < call.input_count(); ++i) {
    if (call.is_number(i)) continue;
    if (const Device other = call.input(i).type.device; other != device) {
      fail(call.primitive().name, ": the operands are on two devices, ", device, " and ", other,
           ". Move one with to().");
    }
    will_read(call.input(i).bytes());
  }
  for (int i = 0; i < call.primitive().output_count; ++i) will_write(call.output(i).bytes());
  registered().at(&call.primitive()).kernel(call);
}

}  // namespace

void add_kernels(std::initializer_list<Entry> entries, Repeatable repeatable) {
  for (const auto& [primitive, kernel] : entries) {
    registered()[&primitive] = {kernel, repeatable};
    register_kernel(DeviceType::kCuda, primitive, run_on_device);
  }
}

bool is_repeatable(const Primitive& primitive) {
  const auto found = registered().find(&primitive);
  // A plan is on one device, so its conversions are too.
  return &primitive == &kConvert ||
         (found != registered().end() && found->second.repeatable == Repeatable::kYes);
}

}  // namespace lamina::internal::gpu
