// The functions of the driver and of NVRTC that Lamina calls.
#pragma once

#include <cuda.h>
#include <nvrtc.h>

#include "lamina/backends/cuda/runtime/library.h"

namespace lamina::internal::gpu {

// NOLINTBEGIN(readability-identifier-naming)
struct Driver {
  Library library{"libcuda.so.1"};
  LAMINA_CUDA_FUNCTION(cuInit);
  LAMINA_CUDA_FUNCTION(cuDriverGetVersion);
  LAMINA_CUDA_FUNCTION(cuGetErrorString);
  LAMINA_CUDA_FUNCTION(cuDeviceGetCount);
  LAMINA_CUDA_FUNCTION(cuDeviceGet);
  LAMINA_CUDA_FUNCTION(cuDeviceGetAttribute);
  LAMINA_CUDA_FUNCTION(cuDevicePrimaryCtxRetain);
  LAMINA_CUDA_FUNCTION(cuCtxPushCurrent);
  LAMINA_CUDA_FUNCTION(cuCtxPopCurrent);

  LAMINA_CUDA_FUNCTION(cuStreamCreate);
  LAMINA_CUDA_FUNCTION(cuStreamGetCtx);
  LAMINA_CUDA_FUNCTION(cuStreamWaitEvent);
  LAMINA_CUDA_FUNCTION(cuStreamSynchronize);
  LAMINA_CUDA_FUNCTION(cuEventCreate);
  LAMINA_CUDA_FUNCTION(cuEventRecord);
  LAMINA_CUDA_FUNCTION(cuEventSynchronize);

  LAMINA_CUDA_FUNCTION(cuMemPoolCreate);
  LAMINA_CUDA_FUNCTION(cuMemPoolSetAttribute);
  LAMINA_CUDA_FUNCTION(cuMemPoolTrimTo);
  LAMINA_CUDA_FUNCTION(cuMemAllocFromPoolAsync);
  LAMINA_CUDA_FUNCTION(cuMemFreeAsync);
  LAMINA_CUDA_FUNCTION(cuMemHostAlloc);
  LAMINA_CUDA_FUNCTION(cuMemsetD8Async);
  LAMINA_CUDA_FUNCTION(cuMemcpyHtoDAsync);
  LAMINA_CUDA_FUNCTION(cuMemcpyDtoHAsync);
  LAMINA_CUDA_FUNCTION(cuMemcpyDtoDAsync);
  LAMINA_CUDA_FUNCTION(cuMemcpyPeerAsync);

  LAMINA_CUDA_FUNCTION(cuModuleLoadData);
  LAMINA_CUDA_FUNCTION(cuModuleUnload);
  LAMINA_CUDA_FUNCTION(cuModuleGetFunction);
  LAMINA_CUDA_FUNCTION(cuLaunchKernel);

  LAMINA_CUDA_FUNCTION(cuStreamBeginCapture);
  LAMINA_CUDA_FUNCTION(cuStreamEndCapture);
  LAMINA_CUDA_FUNCTION(cuGraphDestroy);
  LAMINA_CUDA_FUNCTION(cuGraphInstantiateWithFlags);
  LAMINA_CUDA_FUNCTION(cuGraphExecDestroy);
  LAMINA_CUDA_FUNCTION(cuGraphLaunch);
  LAMINA_CUDA_FUNCTION(cuDeviceGraphMemTrim);
};

struct Nvrtc {
  Library library{"libnvrtc.so.13"};
  LAMINA_CUDA_FUNCTION(nvrtcGetErrorString);
  LAMINA_CUDA_FUNCTION(nvrtcGetNumSupportedArchs);
  LAMINA_CUDA_FUNCTION(nvrtcGetSupportedArchs);
  LAMINA_CUDA_FUNCTION(nvrtcCreateProgram);
  LAMINA_CUDA_FUNCTION(nvrtcDestroyProgram);
  LAMINA_CUDA_FUNCTION(nvrtcCompileProgram);
  LAMINA_CUDA_FUNCTION(nvrtcGetProgramLogSize);
  LAMINA_CUDA_FUNCTION(nvrtcGetProgramLog);
  LAMINA_CUDA_FUNCTION(nvrtcGetCUBINSize);
  LAMINA_CUDA_FUNCTION(nvrtcGetCUBIN);
  LAMINA_CUDA_FUNCTION(nvrtcGetPTXSize);
  LAMINA_CUDA_FUNCTION(nvrtcGetPTX);
};
// NOLINTEND(readability-identifier-naming)

inline const Driver& driver() { return loaded<Driver>(); }

template <>
inline std::string describe_status(CUresult status) {
  const char* words = nullptr;
  if (driver().cuGetErrorString.unchecked(status, &words) != CUDA_SUCCESS) words = "unknown error";
  return words + (" (" + std::to_string(status) + ")");
}

template <>
inline std::string describe_status(nvrtcResult status) {
  return loaded<Nvrtc>().nvrtcGetErrorString.unchecked(status);
}

inline CUdeviceptr device_pointer(const void* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}

}  // namespace lamina::internal::gpu
