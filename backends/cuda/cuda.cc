#include "lamina/backends/cuda/cuda.h"

#include "lamina/backends/cuda/runtime/memory.h"

namespace lamina::cuda {

using namespace internal::gpu;

bool is_available() { return gpu_count() > 0; }

int device_count() { return gpu_count(); }

void synchronize(Device device) {
  const DeviceGuard guard(device);
  finish_all_streams();
}

CUstream_st* current_stream(Device device) {
  const DeviceGuard guard(device);
  return active_stream().handle;
}

StreamScope::StreamScope(CUstream_st* stream, Device device) {
  stream_ = &enter_stream(device, stream, outer_);
}

StreamScope::~StreamScope() { leave_stream(*stream_, outer_); }

void allow_tf32(bool allowed) { set_tf32_allowed(allowed); }

int64_t memory_allocated(Device device) {
  const DeviceGuard guard(device);
  return allocated_bytes();
}

void empty_cache(Device device) {
  const DeviceGuard guard(device);
  release_cached_memory();
}

}  // namespace lamina::cuda
