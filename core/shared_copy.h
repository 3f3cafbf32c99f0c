// Copies of memory that may change unseen, shared for as long as it does not.
#pragma once

#include <cstddef>
#include <memory>

#include "lamina/core/types/device.h"

namespace lamina::internal {

// A copy of the `size` bytes at `data`, which must never be written. On the CPU it is an earlier
// copy of those bytes, if that is still alive and equal to them. So a loop that saves one borrowed
// weight a thousand times keeps one copy.
std::shared_ptr<void> shared_copy(Device device, const std::byte* data, size_t size);

}  // namespace lamina::internal
