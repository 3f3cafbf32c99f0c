// Convolutions by cuDNN.
#include <array>
#include <vector>

#include "lamina/test/cuda/stand_in/matrix.h"

// NOLINTBEGIN(readability-identifier-naming)
struct cudnnContext {
  CUstream stream = nullptr;
};
struct cudnnTensorStruct {
  cudnnDataType_t type;
  std::array<int, 4> sizes;
};
struct cudnnFilterStruct : cudnnTensorStruct {};
struct cudnnConvolutionStruct {
  std::array<int, 2> padding, stride, dilation;
  cudnnDataType_t type;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};
// NOLINTEND(readability-identifier-naming)

namespace lamina::stand_in {
namespace {

// The tensors are x, w and y, in that order.

struct Convolution {
  std::array<cudnnTensorStruct, 3> tensors;
  cudnnConvolutionStruct how;

  int64_t count(size_t k) const {
    const std::array<int, 4>& n = tensors[k].sizes;
    return int64_t{n[0]} * n[1] * n[2] * n[3];
  }

  cudaDataType element_type() const {
    const cudnnDataType_t type = tensors[0].type;
    if (type != how.type) return type == CUDNN_DATA_HALF ? CUDA_R_16F : CUDA_R_16BF;
    return type == CUDNN_DATA_FLOAT ? CUDA_R_32F : CUDA_R_64F;
  }

  void check() const {
    const auto& [x, w, y] = tensors;
    require(w.type == x.type && y.type == x.type, "the types differ");
    require(how.type == (x.type == CUDNN_DATA_DOUBLE ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
            "sums may lose precision");
    require(x.type == how.type || how.math == CUDNN_TENSOR_OP_MATH,
            "16-bit floats do not ask for the tensor cores");
    require(x.sizes[0] == y.sizes[0] && w.sizes[0] == y.sizes[1] && w.sizes[0] % how.groups == 0 &&
                x.sizes[1] == w.sizes[1] * how.groups,
            "the images or the channels differ");
    for (const int d : {0, 1}) {
      const int span = (w.sizes[2 + d] - 1) * how.dilation[d] + 1;
      const int room = x.sizes[2 + d] + 2 * how.padding[d] - span;
      require(room >= 0 && y.sizes[2 + d] == 1 + room / how.stride[d], "the size of y");
    }
  }

  // Calls `visit` with the offsets of the three elements in each term.
  template <class Visit>
  void for_each_term(Visit visit) const {
    const auto [images, channels, height, width] = tensors[0].sizes;
    const auto [filters, depth, rows, columns] = tensors[1].sizes;
    const std::array<int, 4>& y = tensors[2].sizes;
    const int64_t filter_size = count(1) / filters;
    for (int64_t at = 0; at < count(2); ++at) {
      const int64_t filter = at / y[3] / y[2] % filters;
      const int64_t plane =
          at / y[3] / y[2] / filters * channels + filter / (filters / how.groups) * depth;
      for (int64_t tap = 0; tap < filter_size; ++tap) {
        const int64_t row = at / y[3] % y[2] * how.stride[0] - how.padding[0] +
                            tap / columns % rows * how.dilation[0];
        const int64_t column =
            at % y[3] * how.stride[1] - how.padding[1] + tap % columns * how.dilation[1];
        if (row < 0 || row >= height || column < 0 || column >= width) continue;
        visit({((plane + tap / columns / rows) * height + row) * width + column,
               filter * filter_size + tap, at});
      }
    }
  }
};

// Like cuDNN's table, it has only its simplest algorithm for dilated filters.
cudnnStatus_t size_workspace(const Convolution& c, bool is_simplest, size_t* bytes) {
  c.check();
  *bytes = kWorkspaceBytes + (is_simplest ? 0 : extra_workspace);
  return is_simplest || c.how.dilation == std::array{1, 1} ? CUDNN_STATUS_SUCCESS
                                                           : CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
}

void convolve(cudnnHandle_t handle, const Convolution& c, std::array<const void*, 3> data,
              size_t output, const void* alpha, const void* beta, void* workspace, size_t bytes) {
  c.check();
  require_plain_product(alpha, beta, c.how.type == CUDNN_DATA_DOUBLE);
  require(bytes >= kWorkspaceBytes, "the workspace is too small");
  rounds_to_tf32 = c.element_type() == CUDA_R_32F && c.how.math != CUDNN_FMA_MATH;
  const auto tensor = [=](size_t k) { return Matrix(data[k], 1, c.count(k), 1, c.element_type()); };
  factor_bytes = tensor(0).element_bytes();
  submit(handle->stream, [=] {
    use_workspace(workspace, bytes);
    const size_t a = (output + 1) % 3;
    const size_t b = (output + 2) % 3;
    std::vector<double> sums(c.count(output));
    c.for_each_term([&, first = tensor(a), second = tensor(b)](std::array<int64_t, 3> at) {
      sums[at[output]] += first(0, at[a]) * second(0, at[b]);
    });
    for (int64_t i = 0; i < c.count(output); ++i) tensor(output).set(0, i, sums[i]);
  });
}

void describe(cudnnTensorStruct* tensor, cudnnTensorFormat_t format, cudnnDataType_t type,
              std::array<int, 4> sizes) {
  require(format == CUDNN_TENSOR_NCHW && *std::min_element(sizes.begin(), sizes.end()) > 0,
          "a tensor's layout");
  *tensor = {type, sizes};
}

}  // namespace

void provide_dnn() {
  PROVIDE(cudnnGetErrorString) = [](cudnnStatus_t) { return "a failure"; };
  PROVIDE(cudnnCreate) = [](auto* handle) { *handle = new cudnnContext; };
  PROVIDE(cudnnSetStream) = [](auto handle, CUstream stream) { handle->stream = stream; };
  PROVIDE(cudnnCreateTensorDescriptor) = [](auto* handle) { *handle = new cudnnTensorStruct; };
  PROVIDE(cudnnCreateFilterDescriptor) = [](auto* handle) { *handle = new cudnnFilterStruct; };
  PROVIDE(cudnnCreateConvolutionDescriptor) = [](auto* handle) {
    *handle = new cudnnConvolutionStruct;
  };
  PROVIDE(cudnnDestroyTensorDescriptor) = [](auto handle) { delete handle; };
  PROVIDE(cudnnDestroyFilterDescriptor) = [](auto handle) { delete handle; };
  PROVIDE(cudnnDestroyConvolutionDescriptor) = [](auto handle) { delete handle; };
  PROVIDE(cudnnSetTensor4dDescriptor) = [](auto tensor, auto format, auto type, auto... sizes) {
    describe(tensor, format, type, {sizes...});
  };
  PROVIDE(cudnnSetFilter4dDescriptor) = [](auto filter, auto type, auto format, auto... sizes) {
    describe(filter, format, type, {sizes...});
  };
  PROVIDE(cudnnSetConvolution2dDescriptor) = [](auto how, int pad_h, int pad_w, int u, int v,
                                                int dilation_h, int dilation_w, auto mode,
                                                auto type) {
    require(mode == CUDNN_CROSS_CORRELATION &&
                std::min({pad_h + 1, pad_w + 1, u, v, dilation_h, dilation_w}) > 0,
            "the convolution's settings");
    *how = {{pad_h, pad_w}, {u, v}, {dilation_h, dilation_w}, type};
  };
  PROVIDE(cudnnSetConvolutionGroupCount) = [](auto how, int groups) { how->groups = groups; };
  PROVIDE(cudnnSetConvolutionMathType) = [](auto how, auto math) { how->math = math; };
  PROVIDE(cudnnGetConvolutionForwardWorkspaceSize) = [](auto, auto x, auto w, auto how, auto y,
                                                        auto algorithm, size_t* bytes) {
    return size_workspace({{*x, *w, *y}, *how},
                          algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, bytes);
  };
  PROVIDE(cudnnGetConvolutionBackwardDataWorkspaceSize) = [](auto, auto w, auto y, auto how, auto x,
                                                             auto, size_t* bytes) {
    return size_workspace({{*x, *w, *y}, *how}, false, bytes);
  };
  PROVIDE(cudnnGetConvolutionBackwardFilterWorkspaceSize) = [](auto, auto x, auto y, auto how,
                                                               auto w, auto, size_t* bytes) {
    return size_workspace({{*x, *w, *y}, *how}, false, bytes);
  };
  PROVIDE(cudnnConvolutionForward) = [](auto handle, auto alpha, auto xs, auto x, auto ws, auto w,
                                        auto how, auto, auto workspace, auto bytes, auto beta,
                                        auto ys, auto y) {
    convolve(handle, {{*xs, *ws, *ys}, *how}, {x, w, y}, 2, alpha, beta, workspace, bytes);
  };
  PROVIDE(cudnnConvolutionBackwardData) = [](auto handle, auto alpha, auto ws, auto w, auto ys,
                                             auto y, auto how, auto, auto workspace, auto bytes,
                                             auto beta, auto xs, auto x) {
    convolve(handle, {{*xs, *ws, *ys}, *how}, {x, w, y}, 0, alpha, beta, workspace, bytes);
  };
  PROVIDE(cudnnConvolutionBackwardFilter) = [](auto handle, auto alpha, auto xs, auto x, auto ys,
                                               auto y, auto how, auto, auto workspace, auto bytes,
                                               auto beta, auto ws, auto w) {
    convolve(handle, {{*xs, *ws, *ys}, *how}, {x, w, y}, 1, alpha, beta, workspace, bytes);
  };
}

}  // namespace lamina::stand_in
