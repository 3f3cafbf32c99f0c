// The functions of cuBLAS, cuBLASLt, cuDNN, cuFFT and cuSOLVER that Lamina calls.
#pragma once

#include <cublasLt.h>
#include <cudnn.h>
#include <cufftXt.h>
#include <cusolverDn.h>

#include <cublas_v2.h>

#include "lamina/backends/cuda/runtime/library.h"

namespace lamina::internal::gpu {

// NOLINTBEGIN(readability-identifier-naming)
struct Blas {
  Library library{"libcublas.so." LAMINA_CUDA_NAME(CUBLAS_VER_MAJOR)};
  LAMINA_CUDA_FUNCTION(cublasGetStatusString);
  LAMINA_CUDA_FUNCTION(cublasCreate);
  LAMINA_CUDA_FUNCTION(cublasSetStream);
  LAMINA_CUDA_FUNCTION(cublasSetWorkspace);
  LAMINA_CUDA_FUNCTION(cublasSetMathMode);
  LAMINA_CUDA_FUNCTION(cublasGemmStridedBatchedEx_64);
  LAMINA_CUDA_FUNCTION(cublasDtrsm);
  LAMINA_CUDA_FUNCTION(cublasDtrsmBatched);
  LAMINA_CUDA_FUNCTION(cublasDgetrfBatched);
};

struct BlasLt {
  Library library{"libcublasLt.so." LAMINA_CUDA_NAME(CUBLAS_VER_MAJOR)};
  LAMINA_CUDA_FUNCTION(cublasLtCreate);
  LAMINA_CUDA_FUNCTION(cublasLtMatmulDescCreate);
  LAMINA_CUDA_FUNCTION(cublasLtMatmulDescDestroy);
  LAMINA_CUDA_FUNCTION(cublasLtMatmulDescSetAttribute);
  LAMINA_CUDA_FUNCTION(cublasLtMatrixLayoutCreate);
  LAMINA_CUDA_FUNCTION(cublasLtMatrixLayoutDestroy);
  LAMINA_CUDA_FUNCTION(cublasLtMatrixLayoutSetAttribute);
  LAMINA_CUDA_FUNCTION(cublasLtMatmulPreferenceCreate);
  LAMINA_CUDA_FUNCTION(cublasLtMatmulPreferenceDestroy);
  LAMINA_CUDA_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
  LAMINA_CUDA_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
  LAMINA_CUDA_FUNCTION(cublasLtMatmul);
};

struct Dnn {
  Library library{"libcudnn.so." LAMINA_CUDA_NAME(CUDNN_MAJOR)};
  LAMINA_CUDA_FUNCTION(cudnnGetErrorString);
  LAMINA_CUDA_FUNCTION(cudnnCreate);
  LAMINA_CUDA_FUNCTION(cudnnSetStream);
  LAMINA_CUDA_FUNCTION(cudnnCreateTensorDescriptor);
  LAMINA_CUDA_FUNCTION(cudnnDestroyTensorDescriptor);
  LAMINA_CUDA_FUNCTION(cudnnSetTensor4dDescriptor);
  LAMINA_CUDA_FUNCTION(cudnnCreateFilterDescriptor);
  LAMINA_CUDA_FUNCTION(cudnnDestroyFilterDescriptor);
  LAMINA_CUDA_FUNCTION(cudnnSetFilter4dDescriptor);
  LAMINA_CUDA_FUNCTION(cudnnCreateConvolutionDescriptor);
  LAMINA_CUDA_FUNCTION(cudnnDestroyConvolutionDescriptor);
  LAMINA_CUDA_FUNCTION(cudnnSetConvolution2dDescriptor);
  LAMINA_CUDA_FUNCTION(cudnnSetConvolutionGroupCount);
  LAMINA_CUDA_FUNCTION(cudnnSetConvolutionMathType);
  LAMINA_CUDA_FUNCTION(cudnnGetConvolutionForwardWorkspaceSize);
  LAMINA_CUDA_FUNCTION(cudnnGetConvolutionBackwardDataWorkspaceSize);
  LAMINA_CUDA_FUNCTION(cudnnGetConvolutionBackwardFilterWorkspaceSize);
  LAMINA_CUDA_FUNCTION(cudnnConvolutionForward);
  LAMINA_CUDA_FUNCTION(cudnnConvolutionBackwardData);
  LAMINA_CUDA_FUNCTION(cudnnConvolutionBackwardFilter);
};

struct Fourier {
  Library library{"libcufft.so." LAMINA_CUDA_NAME(CUFFT_VER_MAJOR)};
  LAMINA_CUDA_FUNCTION(cufftCreate);
  LAMINA_CUDA_FUNCTION(cufftDestroy);
  LAMINA_CUDA_FUNCTION(cufftSetAutoAllocation);
  LAMINA_CUDA_FUNCTION(cufftMakePlanMany64);
  LAMINA_CUDA_FUNCTION(cufftSetStream);
  LAMINA_CUDA_FUNCTION(cufftSetWorkArea);
  LAMINA_CUDA_FUNCTION(cufftXtExec);
};

struct Solver {
  Library library{"libcusolver.so." LAMINA_CUDA_NAME(CUSOLVER_VER_MAJOR)};
  LAMINA_CUDA_FUNCTION(cusolverDnCreate);
  LAMINA_CUDA_FUNCTION(cusolverDnSetStream);
  LAMINA_CUDA_FUNCTION(cusolverDnCreateParams);
  LAMINA_CUDA_FUNCTION(cusolverDnXpotrf_bufferSize);
  LAMINA_CUDA_FUNCTION(cusolverDnXpotrf);
  LAMINA_CUDA_FUNCTION(cusolverDnDpotrfBatched);
  LAMINA_CUDA_FUNCTION(cusolverDnXgetrf_bufferSize);
  LAMINA_CUDA_FUNCTION(cusolverDnXgetrf);
  LAMINA_CUDA_FUNCTION(cusolverDnXgeqrf_bufferSize);
  LAMINA_CUDA_FUNCTION(cusolverDnXgeqrf);
  LAMINA_CUDA_FUNCTION(cusolverDnDorgqr_bufferSize);
  LAMINA_CUDA_FUNCTION(cusolverDnDorgqr);
  LAMINA_CUDA_FUNCTION(cusolverDnXsyevd_bufferSize);
  LAMINA_CUDA_FUNCTION(cusolverDnXsyevd);
  LAMINA_CUDA_FUNCTION(cusolverDnXgesvd_bufferSize);
  LAMINA_CUDA_FUNCTION(cusolverDnXgesvd);
  LAMINA_CUDA_FUNCTION(cusolverDnDsyevjBatched_bufferSize);
  LAMINA_CUDA_FUNCTION(cusolverDnDsyevjBatched);
  LAMINA_CUDA_FUNCTION(cusolverDnDgesvdjBatched_bufferSize);
  LAMINA_CUDA_FUNCTION(cusolverDnDgesvdjBatched);
  LAMINA_CUDA_FUNCTION(cusolverDnCreateSyevjInfo);
  LAMINA_CUDA_FUNCTION(cusolverDnCreateGesvdjInfo);
  LAMINA_CUDA_FUNCTION(cusolverDnDestroySyevjInfo);
  LAMINA_CUDA_FUNCTION(cusolverDnDestroyGesvdjInfo);
};
// NOLINTEND(readability-identifier-naming)

template <>
inline std::string describe_status(cublasStatus_t status) {
  return loaded<Blas>().cublasGetStatusString.unchecked(status);
}

template <>
inline std::string describe_status(cudnnStatus_t status) {
  return loaded<Dnn>().cudnnGetErrorString.unchecked(status);
}

template <>
inline std::string describe_status(cufftResult status) {
  return status == CUFFT_ALLOC_FAILED ? "out of memory" : "cufftResult " + std::to_string(status);
}

template <>
inline std::string describe_status(cusolverStatus_t status) {
  if (status == CUSOLVER_STATUS_ALLOC_FAILED) return "out of memory";
  return "cusolverStatus_t " + std::to_string(status);
}

}  // namespace lamina::internal::gpu
