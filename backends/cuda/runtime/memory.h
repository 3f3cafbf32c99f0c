// The memory of GPUs: where it comes from, the order of its uses, and copies to and from it.
//
// All of these work on the active stream.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lamina/backends/cuda/runtime/stream.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::gpu {

// What a failed allocation throws. A kernel with a fallback that needs less memory catches it.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

// Memory that the stream keeps for ever, and no tensor holds. The stream must not be recording.
void* allocate_for_stream(size_t bytes);

// Call before queuing work that uses the allocation containing `address`, on any device. If another
// stream has made a conflicting use of the allocation, the active stream waits for that use.
void will_read(const void* address);
void will_write(const void* address);

// Returns once `host` may change, which is usually before the device has the bytes.
void upload(void* to, const void* host, size_t bytes);
// Returns once `host` has the bytes.
void download(void* host, const void* from, size_t bytes);
// To the active device, from it or another.
void copy_bytes(void* to, const void* from, const Gpu& source, size_t bytes);

int64_t allocated_bytes();
void release_cached_memory();

}  // namespace lamina::internal::gpu
