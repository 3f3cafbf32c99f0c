// How a kernel of this backend is registered.
#pragma once

#include <initializer_list>

#include "lamina/backends/cuda/arrays/map.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::gpu {

// Whether a CUDA graph can hold what the kernel does.
enum class Repeatable : bool { kNo, kYes };

struct Entry {
  const Primitive& primitive;
  Kernel kernel;
};

// Each runs in a DeviceGuard on the device of its tensors, after the earlier uses of their memory.
void add_kernels(std::initializer_list<Entry> entries, Repeatable repeatable = Repeatable::kYes);

bool is_repeatable(const Primitive& primitive);

}  // namespace lamina::internal::gpu
