#include "lamina/backends/cuda/calls/dnn.h"

#include "lamina/backends/cuda/calls/libraries.h"
#include "lamina/backends/cuda/runtime/memory.h"
#include "lamina/backends/cuda/runtime/stream.h"

namespace lamina::internal::gpu {
namespace {

cudnnHandle_t dnn_handle(const Dnn& dnn) {
  Stream& stream = active_stream();
  if (stream.dnn == nullptr) dnn.cudnnCreate(&stream.dnn);
  dnn.cudnnSetStream(stream.dnn, stream.queue());
  return stream.dnn;
}

cudnnDataType_t type_of(DType dtype) {
  if (is_narrow(dtype)) return dtype == DType::kFloat16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return dtype == DType::kFloat32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

cudnnMathType_t math_for(DType dtype) {
  if (is_narrow(dtype)) return CUDNN_TENSOR_OP_MATH;
  // The default allows TF32.
  return dtype == DType::kFloat32 && !is_tf32_allowed() ? CUDNN_FMA_MATH : CUDNN_DEFAULT_MATH;
}

// Returns false if cuDNN does not support the call. Throws on any other failure.
template <class Function, class... Arguments>
bool is_supported(const Function& function, const Arguments&... arguments) {
  const cudnnStatus_t status = function.unchecked(arguments...);
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  function.check(status);
  return true;
}

std::optional<Array> workspace_of(size_t bytes) {
  try {
    return Array::make({static_cast<int64_t>(bytes)}, DType::kUInt8);
  } catch (const OutOfMemory&) {
    return std::nullopt;
  }
}

}  // namespace

// The algorithms are those that give the same bits on every run, and sum the terms themselves: by
// FFT or Winograd's method, one NaN would spread over its tile.
bool convolve_by_dnn(const DnnConvolution& c, ConvOutput output, const Array& x, const Array& w,
                     const Array& y) {
  const Dnn& dnn = loaded<Dnn>();
  cudnnContext* const handle = dnn_handle(dnn);
  const bool is_single = compute_dtype(x.dtype) == DType::kFloat32;
  const cudnnDataType_t type = type_of(x.dtype);

  Owned xs(dnn.cudnnDestroyTensorDescriptor);
  Owned ys(dnn.cudnnDestroyTensorDescriptor);
  Owned ws(dnn.cudnnDestroyFilterDescriptor);
  Owned how(dnn.cudnnDestroyConvolutionDescriptor);
  dnn.cudnnCreateTensorDescriptor(xs.place());
  dnn.cudnnCreateTensorDescriptor(ys.place());
  dnn.cudnnCreateFilterDescriptor(ws.place());
  dnn.cudnnCreateConvolutionDescriptor(how.place());
  dnn.cudnnSetTensor4dDescriptor(xs, CUDNN_TENSOR_NCHW, type, c.x[0], c.x[1], c.x[2], c.x[3]);
  dnn.cudnnSetTensor4dDescriptor(ys, CUDNN_TENSOR_NCHW, type, c.y[0], c.y[1], c.y[2], c.y[3]);
  dnn.cudnnSetFilter4dDescriptor(ws, type, CUDNN_TENSOR_NCHW, c.w[0], c.w[1], c.w[2], c.w[3]);
  dnn.cudnnSetConvolution2dDescriptor(how, c.padding[0], c.padding[1], c.stride[0], c.stride[1],
                                      c.dilation[0], c.dilation[1], CUDNN_CROSS_CORRELATION,
                                      type_of(compute_dtype(x.dtype)));
  dnn.cudnnSetConvolutionGroupCount(how, c.groups);
  dnn.cudnnSetConvolutionMathType(how, math_for(x.dtype));

  static constexpr float kSingles[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  const void* const zero = is_single ? static_cast<const void*>(&kSingles[0]) : &kDoubles[0];
  const void* const one = is_single ? static_cast<const void*>(&kSingles[1]) : &kDoubles[1];
  // Says whether the algorithm takes these sizes, and its workspace fits. cuDNN orders each
  // function's tensors as two operands and a result.
  const auto run = [&](const auto& size_workspace, const auto& convolve, auto algorithm,
                       const auto& first_type, const Array& first, const auto& second_type,
                       const Array& second, const auto& result_type, const Array& result) {
    size_t bytes = 0;
    if (!is_supported(size_workspace, handle, first_type, second_type, how, result_type, algorithm,
                      &bytes)) {
      return false;
    }
    const std::optional<Array> workspace = workspace_of(bytes);
    return workspace &&
           is_supported(convolve, handle, one, first_type, first.data, second_type, second.data,
                        how, algorithm, workspace->data, bytes, zero, result_type, result.data);
  };
  if (output == ConvOutput::kX) {
    return run(dnn.cudnnGetConvolutionBackwardDataWorkspaceSize, dnn.cudnnConvolutionBackwardData,
               CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, ws, w, ys, y, xs, x);
  }
  if (output == ConvOutput::kW) {
    return run(dnn.cudnnGetConvolutionBackwardFilterWorkspaceSize,
               dnn.cudnnConvolutionBackwardFilter, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, xs, x, ys,
               y, ws, w);
  }
  const auto forward = [&](cudnnConvolutionFwdAlgo_t algorithm) {
    return run(dnn.cudnnGetConvolutionForwardWorkspaceSize, dnn.cudnnConvolutionForward, algorithm,
               xs, x, ws, w, ys, y);
  };
  return forward(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) ||
         forward(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM);
}

}  // namespace lamina::internal::gpu
