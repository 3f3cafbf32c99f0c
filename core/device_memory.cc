#include "lamina/core/device_memory.h"

#include <cstring>

#include "lamina/core/base/error.h"
#include "lamina/core/base/memory.h"

namespace lamina::internal {
namespace {

const DeviceMemory& memory_of(Device device) {
  const DeviceMemory* memory = supplied<const DeviceMemory>(device.type());
  if (memory == nullptr) {
    fail("no backend for the device ", device,
         " is linked into this program.\n"
         "  Add @lamina//backends/cuda to its deps.");
  }
  return *memory;
}

}  // namespace

void* allocate_on(Device device, size_t bytes) {
  return device == Device::cpu() ? allocate_host(bytes) : memory_of(device).allocate(device, bytes);
}

void free_on(Device device, void* memory, size_t bytes) noexcept {
  if (device == Device::cpu()) return free_host(memory, bytes);
  supplied<const DeviceMemory>(device.type())->free(device, memory);
}

void copy_on(Device device, void* to, const void* from, size_t bytes) {
  if (bytes == 0) return;
  if (device != Device::cpu()) return memory_of(device).copy(device, to, from, bytes);
  std::memcpy(to, from, bytes);
}

void read_from(Device device, void* host, const void* from, size_t bytes) {
  if (bytes == 0) return;
  if (device != Device::cpu()) return memory_of(device).read(device, host, from, bytes);
  std::memcpy(host, from, bytes);
}

void claim_on(Device device, const void* memory, bool writing) {
  if (device != Device::cpu()) memory_of(device).claim(device, memory, writing);
}

void wait_for(Device device) {
  if (device != Device::cpu()) memory_of(device).wait(device);
}

}  // namespace lamina::internal
