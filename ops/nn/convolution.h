// Convolutions (strictly, cross-correlations) of any dtype but bool. `x` is [N, C, ...] or, for
// one example, [C, ...]. An option that is a list has one entry per spatial dim, or one for all.
//
//   Tensor y = conv2d(x, weight, bias, {.stride = 2, .padding = {1, 0}});
//   Tensor z = conv2d(x, weight, {}, {.padding = "same"});
#pragma once

#include <concepts>
#include <initializer_list>
#include <string_view>

#include "lamina/core/tensor.h"

namespace lamina {

// The zeros on each side of the input: amounts, "valid" for none, or "same" for as many as keep its
// size, of which an odd one goes at the end.
class ConvPadding {
 public:
  template <std::integral T>
  ConvPadding(T amount) : amounts_(amount) {}
  ConvPadding(std::initializer_list<int64_t> amounts) : amounts_(amounts) {}
  ConvPadding(const Dims& amounts) : amounts_(amounts) {}
  ConvPadding(std::string_view mode);
  ConvPadding(const char* mode) : ConvPadding(std::string_view(mode)) {}

  // Whether it is "same", and if not, the amounts.
  bool is_same() const { return same_; }
  const Dims& amounts() const { return amounts_; }

 private:
  Dims amounts_ = 0;
  bool same_ = false;
};

// The options of a convolution.
struct ConvOptions {
  // The step between windows, the zeros around the input, and the step within a window.
  Dims stride = 1;
  ConvPadding padding = 0;
  Dims dilation = 1;
  // The channels form this many groups, and each group of outputs sees only its group of inputs.
  int64_t groups = 1;
};

// `weight` is [out channels, C / groups, ...], and `bias` is [out channels] or undefined.
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
// This one copies `x` once for each layer of the kernel's depth.
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

// The options of a transposed convolution: those of the convolution that is transposed.
struct ConvTransposeOptions {
  Dims stride = 1;
  Dims padding = 0;
  // Extra size at the end of each dim, less than its stride or its dilation.
  Dims output_padding = 0;
  // As in ConvOptions.
  int64_t groups = 1;
  Dims dilation = 1;
};

// The transpose of the convolution with the same options. `weight` is [C, out channels / groups,
// ...].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

// Where the windows of `im2col` and `fold` lie, as in ConvOptions.
struct FoldOptions {
  Dims dilation = 1;
  Dims padding = 0;
  Dims stride = 1;
};

// The L windows of the images [N, C, H, W], as the columns of [N, C * kernel area, L]. This is
// PyTorch's `nn.functional.unfold`.
Tensor im2col(const Tensor& x, const Dims& kernel_size, const FoldOptions& options = {});
// The transpose of `im2col`, also known as col2im: it adds each column to its window in images of
// `output_size`.
Tensor fold(const Tensor& x, const Shape& output_size, const Dims& kernel_size,
            const FoldOptions& options = {});

}  // namespace lamina
