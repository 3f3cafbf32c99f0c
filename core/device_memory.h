// The memory of any device. That of a GPU is reached only through its backend, which orders these
// calls with its kernels.
#pragma once

#include <cstddef>

#include "lamina/core/types/device.h"

namespace lamina::internal {

struct DeviceMemory {
  void* (*allocate)(Device device, size_t bytes);
  void (*free)(Device device, void* memory) noexcept;
  void (*copy)(Device device, void* to, const void* from, size_t bytes);
  void (*read)(Device device, void* host, const void* from, size_t bytes);
  void (*claim)(Device device, const void* memory, bool writing);
  void (*wait)(Device device);
};

// Throws Error if the device cannot be used or is full. On the CPU, `bytes` must be positive.
void* allocate_on(Device device, size_t bytes);

// `bytes` is what was asked of allocate_on.
void free_on(Device device, void* memory, size_t bytes) noexcept;

// Both places are on `device`, and do not overlap.
void copy_on(Device device, void* to, const void* from, size_t bytes);

// Copies to the host, once all that was asked of the device before is done.
void read_from(Device device, void* host, const void* from, size_t bytes);

// For code outside Lamina that is about to use the memory around an address: puts this thread's
// next work on the device after all the earlier uses that it could disturb or depend on.
void claim_on(Device device, const void* memory, bool writing);

// Returns once the device has done all that this thread asked of it.
void wait_for(Device device);

template <class T>
T read_from(Device device, const T* from) {
  if (device == Device::cpu()) return *from;
  T value;
  read_from(device, &value, from, sizeof value);
  return value;
}

}  // namespace lamina::internal
