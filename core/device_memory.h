// The memory of any device. That of a GPU is reached only through its backend, which orders these
// calls with its kernels.
#pragma once

#include <cstddef>

#include "lamina/core/device.h"

namespace lamina::internal {

struct DeviceMemory {
  void* (*allocate)(Device device, size_t bytes);
  void (*free)(Device device, void* memory) noexcept;
  void (*copy)(Device device, void* to, const void* from, size_t bytes);
  void (*read)(Device device, void* host, const void* from, size_t bytes);
};

// `memory` must live for ever.
void register_memory(DeviceType type, const DeviceMemory* memory);

// Throws Error if the device cannot be used or is full. On the CPU, `bytes` must be positive.
void* allocate_on(Device device, size_t bytes);

// `bytes` is what was asked of allocate_on.
void free_on(Device device, void* memory, size_t bytes) noexcept;

// Both places are on `device`, and do not overlap.
void copy_on(Device device, void* to, const void* from, size_t bytes);

// Copies to the host, once all that was asked of the device before is done.
void read_from(Device device, void* host, const void* from, size_t bytes);

template <class T>
T read_from(Device device, const T* from) {
  if (device == Device::cpu()) return *from;
  T value;
  read_from(device, &value, from, sizeof value);
  return value;
}

}  // namespace lamina::internal
