// The backend of a build that found no toolkit. It has no devices, and any use says why.
#include "lamina/backends/cuda/cuda.h"
#include "lamina/core/device_memory.h"
#include "lamina/dispatch/kernel.h"

// The build says what it lacked.
#ifndef LAMINA_CUDA_MISSING
#define LAMINA_CUDA_MISSING "no CUDA toolkit was found"
#endif

namespace lamina {
namespace internal {
namespace {

[[noreturn]] void refuse(Device device) {
  fail(device, " cannot be used: Lamina was built without CUDA, since ", LAMINA_CUDA_MISSING,
       ".\n  Install CUDA 13 and cuDNN 9, or set CUDA_HOME, and build again.");
}

template <class Result, class... Rest>
Result refusing(Device device, Rest... /*rest*/) {
  refuse(device);
}

constexpr DeviceMemory kMemory = {
    refusing, [](Device, void*) noexcept {}, refusing, refusing, refusing, refusing};

// Runs after the CPU's kernels have registered every primitive.
[[gnu::constructor(103)]] void register_refusals() {
  supplied<const DeviceMemory>(DeviceType::kCuda) = &kMemory;
  for (const Primitive* primitive : std::vector(registered_primitives())) {
    register_kernel(DeviceType::kCuda, *primitive,
                    [](const KernelCall&) { refuse(Device::cuda()); });
  }
}

}  // namespace
}  // namespace internal

bool cuda::is_available() { return false; }
int cuda::device_count() { return 0; }
void cuda::synchronize(Device device) { internal::refuse(device); }
CUstream_st* cuda::current_stream(Device device) { internal::refuse(device); }
cuda::StreamScope::StreamScope(CUstream_st* /*stream*/, Device device) { internal::refuse(device); }
cuda::StreamScope::~StreamScope() = default;
void cuda::allow_tf32(bool /*allowed*/) {}
int64_t cuda::memory_allocated(Device device) { internal::refuse(device); }
void cuda::empty_cache(Device device) { internal::refuse(device); }

}  // namespace lamina
