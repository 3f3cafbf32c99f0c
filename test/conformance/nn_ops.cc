#include "lamina/lamina.h"
#include "lamina/test/conformance/op_table.h"

namespace lamina::conformance {
namespace {

using Convolution = Tensor (*)(In, In, In, const ConvOptions&);

// Padding is Dims or Text.
template <Convolution Function, class Padding>
Tensor convolve(In x, In weight, MaybeIn bias, const Dims& stride, const Padding& padding,
                const Dims& dilation, int64_t groups) {
  return Function(x, weight, or_absent(bias),
                  {.stride = stride, .padding = padding, .dilation = dilation, .groups = groups});
}

template <auto Function>
Tensor convolve_transposed(In x, In weight, MaybeIn bias, const Dims& stride, const Dims& padding,
                           const Dims& output_padding, int64_t groups, const Dims& dilation) {
  return Function(x, weight, or_absent(bias), {stride, padding, output_padding, groups, dilation});
}

template <auto Function>
Tensor average_pool(In x, const Dims& kernel_size, const Dims& stride, const Dims& padding,
                    bool ceil_mode, bool count_include_pad, std::optional<int64_t> divisor) {
  return Function(x, kernel_size, {stride, padding, ceil_mode, count_include_pad, divisor});
}

template <auto Function, auto WithIndices>
Values max_pool(In x, const Dims& kernel_size, const Dims& stride, const Dims& padding,
                const Dims& dilation, bool ceil_mode, bool return_indices) {
  const MaxPoolOptions options = {stride, padding, dilation, ceil_mode};
  return return_indices ? as_values(WithIndices(x, kernel_size, options))
                        : as_values(Function(x, kernel_size, options));
}

// In PyTorch, None keeps a dim's size.
using KeptOrNew = std::vector<std::optional<SymInt>>;
Shape output_size(In /*x*/, const Shape& sizes) { return sizes; }
Shape output_size(In x, const KeptOrNew& sizes) {
  Shape shape;
  for (const auto& size : sizes)
    shape.push_back(size.value_or(x.size(std::ssize(shape) - std::ssize(sizes))));
  return shape;
}

template <class Sizes>
Tensor adaptive_average(In x, const Sizes& sizes) {
  return adaptive_avg_pool2d(x, output_size(x, sizes));
}

template <class Sizes>
Values adaptive_maximum(In x, const Sizes& sizes, bool return_indices) {
  return return_indices ? as_values(adaptive_max_pool2d_with_indices(x, output_size(x, sizes)))
                        : as_values(adaptive_max_pool2d(x, output_size(x, sizes)));
}

Tensor resize(In x, const Shape& size, std::optional<double> factor, Text mode,
              std::optional<bool> align_corners, std::optional<bool> recompute, bool antialias) {
  return interpolate(x, {size, factor ? std::vector{*factor} : std::vector<double>(), mode,
                         align_corners, recompute.value_or(false), antialias});
}

Tensor normalise_instances(In x, MaybeIn running_mean, MaybeIn running_var, MaybeIn weight,
                           MaybeIn bias, bool use_input_stats, double momentum, double eps) {
  // It writes to the running statistics, which the examples of a vmap may share.
  const auto own = [](MaybeIn running) { return running ? clone(*running) : Tensor(); };
  return instance_norm(x, own(running_mean), own(running_var), or_absent(weight), or_absent(bias),
                       {use_input_stats, momentum, eps});
}

Tensor look_up(In indices, In weight, std::optional<int64_t> padding_idx,
               std::optional<double> max_norm, double norm_type, bool scale_grad_by_freq,
               bool /*sparse: only the layout of PyTorch's gradient*/) {
  // `max_norm` writes to the weight, which the examples of a vmap may share.
  return embedding(indices, max_norm ? clone(weight) : weight,
                   {padding_idx, max_norm, norm_type, scale_grad_by_freq});
}

Tensor attend(In query, In key, In value, MaybeIn mask, double dropout_p, bool is_causal,
              std::optional<double> scale, bool enable_gqa) {
  return scaled_dot_product_attention(query, key, value,
                                      {or_absent(mask), dropout_p, is_causal, scale, enable_gqa});
}

Tensor normalise_batch(In x, MaybeIn running_mean, MaybeIn running_var, MaybeIn weight,
                       MaybeIn bias, bool training, double momentum, double eps) {
  return batch_norm(x, or_absent(running_mean), or_absent(running_var), or_absent(weight),
                    or_absent(bias), {training, momentum, eps});
}

using MaybeFlag = std::optional<bool>;

// PyTorch's losses still take two older flags, which override `reduction`.
Text reduction_of(MaybeFlag size_average, MaybeFlag reduce, Text reduction) {
  if (!size_average && !reduce) return reduction;
  if (!reduce.value_or(true)) return "none";
  return size_average.value_or(true) ? "mean" : "sum";
}

Tensor class_loss(In logits, In target, MaybeIn weight, MaybeFlag size_average,
                  int64_t ignore_index, MaybeFlag reduce, Text reduction, double label_smoothing) {
  return cross_entropy(logits, target,
                       {or_absent(weight), ignore_index,
                        reduction_of(size_average, reduce, reduction), label_smoothing});
}

Tensor likelihood_loss(In log_probabilities, In target, MaybeIn weight, MaybeFlag size_average,
                       int64_t ignore_index, MaybeFlag reduce, Text reduction) {
  return nll_loss(log_probabilities, target,
                  {or_absent(weight), ignore_index, reduction_of(size_average, reduce, reduction)});
}

Tensor binary_loss(In logits, In target, MaybeIn weight, MaybeFlag size_average, MaybeFlag reduce,
                   Text reduction, MaybeIn pos_weight) {
  return binary_cross_entropy_with_logits(
      logits, target,
      {or_absent(weight), reduction_of(size_average, reduce, reduction), or_absent(pos_weight)});
}

template <Tensor (*Function)(In, In, Text, In)>
Tensor distance_loss(In x, In target, MaybeFlag size_average, MaybeFlag reduce, Text reduction,
                     MaybeIn weight) {
  return Function(x, target, reduction_of(size_average, reduce, reduction), or_absent(weight));
}

}  // namespace

std::vector<Op> nn_ops() {
  const std::string conv = "(input, weight, bias=null, stride=1, padding=0, dilation=1, groups=1)";
  const std::string transposed =
      "(input, weight, bias=null, stride=1, padding=0, output_padding=0, groups=1, dilation=1)";
  const std::string average =
      "(input, kernel_size, stride=null, padding=0, ceil_mode=false, "
      "count_include_pad=true, divisor_override=null)";
  const std::string maximum =
      "(input, kernel_size, stride=null, padding=0, dilation=1, ceil_mode=false, "
      "return_indices=false)";
  const std::string distance =
      R"((input, target, size_average=null, reduce=null, reduction="mean", weight=null))";
  return {
      op("silu(input)", with<In>(silu)),
      op("silu(input, inplace)", with<In, bool>(silu)),
      op("gelu(input)", with<In>(gelu)),
      op("gelu(input, approximate)", with<In, Text>(gelu)),
      op("elu(input)", with<In>(elu)),
      op("elu(input, alpha=1, inplace=false)", with<In, double, bool>(elu)),
      op("leaky_relu(input)", with<In>(leaky_relu)),
      op("leaky_relu(input, negative_slope=0.01, inplace=false)",
         with<In, double, bool>(leaky_relu)),
      op("softplus(input)", with<In>(softplus)),
      op("softplus(input, beta=1, threshold=20)", with<In, double, double>(softplus)),
      op("logsigmoid(input)", logsigmoid),
      op("mish(input, inplace=false)", with<In, bool>(mish)),
      op("hardtanh(input, min_val=-1, max_val=1, inplace=false)",
         with<In, double, double, bool>(hardtanh)),
      op("hardsigmoid(input, inplace=false)", with<In, bool>(hardsigmoid)),
      op("hardswish(input, inplace=false)", with<In, bool>(hardswish)),
      op("prelu(input, weight)", prelu),
      op("glu(input, dim=-1)", glu),

      op("conv1d" + conv, convolve<conv1d, Dims>),
      op("conv1d" + conv, convolve<conv1d, Text>),
      op("conv2d" + conv, convolve<conv2d, Dims>),
      op("conv2d" + conv, convolve<conv2d, Text>),
      op("conv3d" + conv, convolve<conv3d, Dims>),
      op("conv3d" + conv, convolve<conv3d, Text>),
      op("conv_transpose1d" + transposed, convolve_transposed<conv_transpose1d>),
      op("conv_transpose2d" + transposed, convolve_transposed<conv_transpose2d>),
      op("conv_transpose3d" + transposed, convolve_transposed<conv_transpose3d>),
      op("avg_pool1d" + average, average_pool<avg_pool1d>),
      op("avg_pool2d" + average, average_pool<avg_pool2d>),
      op("avg_pool3d" + average, average_pool<avg_pool3d>),
      op("max_pool1d" + maximum, max_pool<max_pool1d, max_pool1d_with_indices>),
      op("max_pool2d" + maximum, max_pool<max_pool2d, max_pool2d_with_indices>),
      op("max_pool3d" + maximum, max_pool<max_pool3d, max_pool3d_with_indices>),
      op("adaptive_avg_pool2d(input, output_size)", adaptive_average<Shape>),
      op("adaptive_avg_pool2d(input, output_size)", adaptive_average<KeptOrNew>),
      op("adaptive_max_pool2d(input, output_size, return_indices=false)", adaptive_maximum<Shape>),
      op("adaptive_max_pool2d(input, output_size, return_indices=false)",
         adaptive_maximum<KeptOrNew>),
      op(R"(interpolate(input, size=null, scale_factor=null, mode="nearest", align_corners=null, )"
         "recompute_scale_factor=null, antialias=false)",
         resize),
      op(R"(grid_sample(input, grid, mode="bilinear", padding_mode="zeros", align_corners=false))",
         +[](In x, In grid, Text mode, Text padding, bool aligns) {
           return grid_sample(x, grid, {mode, padding, aligns});
         }),
      op("pixel_shuffle(input, upscale_factor)", pixel_shuffle),
      op("pixel_unshuffle(input, downscale_factor)", pixel_unshuffle),

      op(
          "linear(input, weight, bias=null)",
          +[](In x, In weight, MaybeIn bias) { return linear(x, weight, or_absent(bias)); }),
      op("embedding(input, weight, padding_idx=null, max_norm=null, norm_type=2, "
         "scale_grad_by_freq=false, sparse=false)",
         look_up),
      op("scaled_dot_product_attention(query, key, value, attn_mask=null, dropout_p=0, "
         "is_causal=false, *, scale=null, enable_gqa=false)",
         attend),

      op(
          "layer_norm(input, normalized_shape, weight=null, bias=null, eps=1e-5)",
          +[](In x, const Shape& shape, MaybeIn weight, MaybeIn bias, double eps) {
            return layer_norm(x, shape, or_absent(weight), or_absent(bias), eps);
          }),
      op(
          "rms_norm(input, normalized_shape, weight=null, eps=null)",
          +[](In x, const Shape& shape, MaybeIn weight, std::optional<double> eps) {
            return rms_norm(x, shape, or_absent(weight), eps);
          }),
      op(
          "group_norm(input, num_groups, weight=null, bias=null, eps=1e-5)",
          +[](In x, int64_t groups, MaybeIn weight, MaybeIn bias, double eps) {
            return group_norm(x, groups, or_absent(weight), or_absent(bias), eps);
          }),
      op("batch_norm(input, running_mean, running_var, weight=null, bias=null, training=false, "
         "momentum=0.1, eps=1e-5)",
         normalise_batch),
      op("instance_norm(input, running_mean=null, running_var=null, weight=null, bias=null, "
         "use_input_stats=true, momentum=0.1, eps=1e-5)",
         normalise_instances),

      op("nll_loss(input, target, weight=null, size_average=null, ignore_index=-100, "
         R"(reduce=null, reduction="mean"))",
         likelihood_loss),
      op("cross_entropy(input, target, weight=null, size_average=null, ignore_index=-100, "
         R"(reduce=null, reduction="mean", label_smoothing=0))",
         class_loss),
      op("binary_cross_entropy_with_logits(input, target, weight=null, size_average=null, "
         R"(reduce=null, reduction="mean", pos_weight=null))",
         binary_loss),
      op(R"(kl_div(input, target, *, reduction="mean", log_target=false))", kl_div),
      op("mse_loss" + distance, distance_loss<mse_loss>),
      op("l1_loss" + distance, distance_loss<l1_loss>),
      op(R"(huber_loss(input, target, reduction="mean", delta=1, weight=null))",
         +[](In x, In target, Text reduction, double delta, MaybeIn weight) {
           return huber_loss(x, target, reduction, delta, or_absent(weight));
         }),
  };
}

}  // namespace lamina::conformance
