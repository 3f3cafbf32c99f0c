// The functions of NCCL that Lamina calls.
#pragma once

#include <nccl.h>

#include "lamina/backends/cuda/runtime/library.h"

namespace lamina::internal::gpu {

// NOLINTBEGIN(readability-identifier-naming)
struct Nccl {
  Library library{"libnccl.so." LAMINA_CUDA_NAME(NCCL_MAJOR)};
  LAMINA_CUDA_FUNCTION(ncclGetErrorString);
  LAMINA_CUDA_FUNCTION(ncclGetLastError);
  LAMINA_CUDA_FUNCTION(ncclGetUniqueId);
  LAMINA_CUDA_FUNCTION(ncclCommInitRank);
  LAMINA_CUDA_FUNCTION(ncclCommGetAsyncError);
  LAMINA_CUDA_FUNCTION(ncclCommDestroy);
  LAMINA_CUDA_FUNCTION(ncclCommAbort);
  LAMINA_CUDA_FUNCTION(ncclAllReduce);
  LAMINA_CUDA_FUNCTION(ncclAllGather);
  LAMINA_CUDA_FUNCTION(ncclReduceScatter);
  LAMINA_CUDA_FUNCTION(ncclBroadcast);
  LAMINA_CUDA_FUNCTION(ncclReduce);
  LAMINA_CUDA_FUNCTION(ncclGroupStart);
  LAMINA_CUDA_FUNCTION(ncclGroupEnd);
  LAMINA_CUDA_FUNCTION(ncclSend);
  LAMINA_CUDA_FUNCTION(ncclRecv);
};
// NOLINTEND(readability-identifier-naming)

template <>
inline std::string describe_status(ncclResult_t status) {
  const Nccl& nccl = loaded<Nccl>();
  const std::string detail = nccl.ncclGetLastError.unchecked(nullptr);
  return nccl.ncclGetErrorString.unchecked(status) + (detail.empty() ? "" : "\n  " + detail);
}

}  // namespace lamina::internal::gpu
