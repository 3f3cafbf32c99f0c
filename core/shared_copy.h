// Deduplicated copies of memory whose writes Lamina cannot detect.
#pragma once

#include <cstddef>
#include <memory>

#include "lamina/core/types/device.h"

namespace lamina::internal {

// A read-only copy of the `size` bytes at `data`. On the CPU, an earlier copy of that range is
// reused if it is still alive and equal to them. So a loop that saves one borrowed weight a
// thousand times keeps one copy.
std::shared_ptr<void> shared_copy(Device device, const std::byte* data, size_t size);

}  // namespace lamina::internal
