// NVIDIA GPUs. Depend on @lamina//backends/cuda, and tensors on Device::cuda() work in every op,
// transform and compiled function:
//
//   const Device device = cuda::is_available() ? Device::cuda() : Device::cpu();
//   const Tensor y = compile(grad(f))(x.to(device));
//
// An op returns once its work is queued. Reading a value on the host waits for it. Each thread has
// a stream of its own, and a tensor may pass between threads and streams with no further care.
//
// This header needs no CUDA headers. Except for the first two, its functions throw Error if the
// device cannot be used, and say why.
#pragma once

#include <cstdint>

#include "lamina/core/types/device.h"

// cudaStream_t and CUstream point at one.
struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace lamina {
namespace internal::gpu {
struct Stream;
}  // namespace internal::gpu

namespace cuda {

// False if Lamina was built without the toolkit, or the system has no driver or no device.
bool is_available();

// Zero if none is available.
int device_count();

// Waits for all the work that any thread has queued on the device through Lamina.
void synchronize(Device device = Device::cuda());

// The stream that this thread's ops go to. Queue a kernel of your own there after taking its
// operands' data_ptr(), and it runs in order with them.
CUstream_st* current_stream(Device device = Device::cuda());

// While it lives, this thread's ops on the device go to `stream`, which must outlive it.
class StreamScope {
 public:
  explicit StreamScope(CUstream_st* stream, Device device = Device::cuda());
  ~StreamScope();  // NOLINT(performance-trivially-destructible): it is so only with no toolkit.
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;

 private:
  internal::gpu::Stream* stream_ = nullptr;
  internal::gpu::Stream* outer_ = nullptr;
};

// Lets float32 matrix products and convolutions round their factors to TF32's 11 bits, which is
// faster on tensor cores. It holds for all threads, and is off at first.
void allow_tf32(bool allowed);

// The bytes that live tensors hold on the device.
int64_t memory_allocated(Device device = Device::cuda());

// Gives the memory that is kept for reuse back to the driver. It waits for the device.
void empty_cache(Device device = Device::cuda());

}  // namespace cuda
}  // namespace lamina
