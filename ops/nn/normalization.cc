#include "lamina/ops/nn/normalization.h"

#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/nn/support.h"
#include "lamina/ops/reduce/moments.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

// A weight, bias or statistic of the given `shape`, widened like `x`. An absent one stays so.
Tensor parameter(const char* op, const char* name, const Tensor& given, const Tensor& x,
                 const Shape& shape) {
  if (!given.defined()) return {};
  const DType wide = compute_dtype(x.dtype());
  if (given.dtype() != wide) check_same_dtype(op, x, given);
  check_same_device(op, x, given);
  if (given.shape() != shape) {
    fail(op, ": for the input ", x.type(), ", ", name, " must have the shape ", shape, ", and is ",
         given.type());
  }
  return given.to(wide);
}

// A parameter with one entry per channel, shaped to broadcast against `x`.
Tensor channel_parameter(const char* op, const char* name, const Tensor& given, const Tensor& x) {
  const Tensor values = parameter(op, name, given, x, {x.size(1)});
  return values.defined() ? per_channel(values, x.dim()) : values;
}

Tensor affine(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor scaled = weight.defined() ? x * weight : x;
  return bias.defined() ? scaled + bias : scaled;
}

Tensor normalised(const Tensor& x, const Dims& dims, Moments::Kind kind, double eps) {
  const Moments moments(x, dims, kind, eps);
  return moments.values * moments.inverse_root();
}

Dims trailing_dims(const char* op, const Tensor& x, const Shape& shape) {
  check_floating(op, x);
  const int64_t first = x.dim() - rank(shape);
  if (shape.empty() || first < 0 || subshape(x.shape(), first, x.dim()) != shape) {
    fail(op, ": normalized_shape must be one or more last sizes of ", x.type(), ", and is ", shape);
  }
  return dims_between(first, x.dim());
}

void check_channels(const char* op, const Tensor& x) {
  check_floating(op, x);
  if (x.dim() < 2) fail(op, ": needs an input [N, C, ...], and got ", x.type());
}

// Both writes are checked before either statistic changes.
void update_running(const char* op, const Tensor& running_mean, const Tensor& running_var,
                    const Moments& batch, SymInt count, double momentum) {
  const auto moved = [&](const Tensor& running, const Tensor& target) {
    const Tensor pooled = identical(target.size(0), 1) ? detach(target) : mean(detach(target), 0);
    const Tensor step = reshaped(pooled, running.shape()) * momentum;
    Tensor value = (widened(running) * (1 - momentum) + step).to(running.dtype());
    check_write(op, running, value);
    return value;
  };
  const Tensor centre = moved(running_mean, batch.mean);
  const Tensor biased =
      batch.unit.defined() ? batch.mean_square * batch.unit * batch.unit : batch.mean_square;
  const Tensor variance = moved(running_var, biased + biased / (count - 1));
  write(op, running_mean, centre);
  write(op, running_var, variance);
}

// With `per_example`, the statistics do not run over the batch.
Tensor normalised_channels(const char* op, bool per_example, const Tensor& x,
                           const Tensor& running_mean, const Tensor& running_var,
                           const Tensor& weight, const Tensor& bias,
                           const BatchNormOptions& options) {
  check_channels(op, x);
  if (running_mean.defined() != running_var.defined()) {
    fail(op, ": pass both running_mean and running_var, or neither");
  }
  const Tensor old_mean = channel_parameter(op, "running_mean", running_mean, x);
  const Tensor old_variance = channel_parameter(op, "running_var", running_var, x);
  const Tensor gain = channel_parameter(op, "weight", weight, x);
  const Tensor shift = channel_parameter(op, "bias", bias, x);
  const auto finish = [&](const Tensor& centred, const Tensor& inverse_root) {
    return affine(centred, affine(inverse_root, gain, {}), shift).to(x.dtype());
  };
  if (!options.training) {
    if (!running_mean.defined()) fail(op, ": needs running_mean and running_var unless training");
    return finish(widened(x) - old_mean, rsqrt(old_variance + options.eps));
  }

  Dims dims = per_example ? Dims() : Dims{0};
  for (int64_t d = 2; d < x.dim(); ++d) dims.push_back(d);
  const SymInt count = reduced_count(x, dims);
  if (count == 1) fail(op, ": training needs more than one value per channel, and got ", x.type());
  const Moments moments(widened(x), dims, Moments::kCentred, options.eps);
  Tensor result = finish(moments.values, moments.inverse_root());
  if (running_mean.defined() && count * x.size(0) != 0) {
    update_running(op, running_mean, running_var, moments, count, options.momentum);
  }
  return result;
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  const char* op = "layer_norm";
  const Dims dims = trailing_dims(op, x, normalized_shape);
  const Tensor gain = parameter(op, "weight", weight, x, normalized_shape);
  const Tensor shift = parameter(op, "bias", bias, x, normalized_shape);
  return affine(normalised(widened(x), dims, Moments::kCentred, eps), gain, shift).to(x.dtype());
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  const Dims dims = trailing_dims("rms_norm", x, normalized_shape);
  const Tensor gain = parameter("rms_norm", "weight", weight, x, normalized_shape);
  const Tensor wide = widened(x);
  const Tensor result =
      normalised(wide, dims, Moments::kAboutZero, eps.value_or(epsilon(wide.dtype())));
  return affine(result, gain, {}).to(x.dtype());
}

Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  const char* op = "group_norm";
  check_channels(op, x);
  if (num_groups < 1 || x.size(1) % num_groups != 0) {
    fail(op, ": the ", x.size(1), " channels of ", x.type(), " do not form ", num_groups,
         " equal groups");
  }
  const Tensor gain = channel_parameter(op, "weight", weight, x);
  const Tensor shift = channel_parameter(op, "bias", bias, x);
  const SymInt members = product(subshape(x.shape(), 1, x.dim())) / num_groups;
  const Tensor groups = reshaped(widened(x), {x.size(0), num_groups, members});
  return affine(reshaped(normalised(groups, 2, Moments::kCentred, eps), x.shape()), gain, shift)
      .to(x.dtype());
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  return normalised_channels("batch_norm", /*per_example=*/false, x, running_mean, running_var,
                             weight, bias, options);
}

Tensor instance_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                     const Tensor& weight, const Tensor& bias, const InstanceNormOptions& options) {
  return normalised_channels("instance_norm", /*per_example=*/true, x, running_mean, running_var,
                             weight, bias,
                             {options.use_input_stats, options.momentum, options.eps});
}

}  // namespace lamina
