#include "lamina/compiler/runtime/accelerator.h"

namespace lamina::internal {
namespace {

constinit const Accelerator* accelerators[kDeviceTypeCount] = {};

}  // namespace

void register_accelerator(DeviceType type, const Accelerator* accelerator) {
  accelerators[static_cast<size_t>(type)] = accelerator;
}

const Accelerator* find_accelerator(Device device) {
  return accelerators[static_cast<size_t>(device.type())];
}

}  // namespace lamina::internal
