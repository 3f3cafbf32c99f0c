// Quantized tensors, whose value is (element - zero point) * scale.
#include "lamina/io/onnx/ops/shared.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/matmul.h"

namespace lamina::internal::onnx {
namespace {

using C = const Call&;
using X = const Tensor&;

// A scale or a zero point, for all of `x` or for each entry along `dim`.
Tensor spread(X parameter, X x, int64_t dim) {
  if (parameter.numel() == 1) return parameter.reshape({});
  return parameter.dim() == 1 ? along_dim(parameter, dim, x.dim()) : parameter;
}

// The same for input `i`, which may also have an entry for each block along the node's axis.
Tensor spread_input(C c, size_t i, X x) {
  const int64_t block = c.integer("block_size", 0);
  if (block == 0) return spread(c[i], x, c.integer("axis", 1));
  const int64_t axis = c.axis(x, 1);
  return repeat_interleave(c[i], block, axis).narrow(axis, 0, x.size(axis));
}

// `steps` are in units of the scale.
Tensor quantized(X steps, X zero, DType to, bool saturate = true) {
  const auto shifted = [&](X x) { return zero.defined() ? x + zero.to(x.dtype()) : x; };
  if (is_floating_point(to)) return converted(shifted(wide(steps)), to, saturate);
  const auto [least, greatest] = extremes_of(to);
  return clamp(shifted(round(wide(steps))), least, greatest).to(to);
}

Tensor quantize(C c) {
  const Tensor x = c[0];
  const DType precision =
      c.dtype("precision", c[1].is_floating_point() ? c[1].dtype() : DType::kFloat32);
  const Tensor zero = c.has(2) ? spread_input(c, 2, x) : Tensor();
  return quantized(x.to(precision) / spread_input(c, 1, x).to(precision), zero,
                   c.has(2) ? zero.dtype() : c.dtype("output_dtype", DType::kUInt8),
                   c.flag("saturate", true));
}

Tensor dequantize(C c) {
  const Tensor scale = wide(spread_input(c, 1, c[0]));
  const Tensor x = c[0].to(scale.dtype());
  const Tensor steps = c.has(2) ? x - spread_input(c, 2, x).to(scale.dtype()) : x;
  return (steps * scale).to(c.dtype("output_dtype", c[1].dtype()));
}

Values quantize_dynamically(C c) {
  const Tensor x = c[0];
  const Tensor least = minimum(x.min(), 0);
  const Tensor range = maximum(x.max(), 0) - least;
  const Tensor scale = where(range == 0, 1, range / 255);
  const Tensor zero = quantized(-least / scale, {}, DType::kUInt8);
  return {quantized(x / scale, zero, DType::kUInt8), scale, zero};
}

// Input `i` less the zero point in input `zero`, as int32, or for 8-bit floats, as float32.
Tensor centred(C c, size_t i, size_t zero, int64_t dim) {
  const Tensor x = c[i].is_floating_point() ? wide(c[i]) : c[i].to(DType::kInt32);
  return c.has(zero) ? x - spread(c[zero], x, dim).to(x.dtype()) : x;
}

// The last inputs of a QLinear op, 6 and 7, are the scale and the zero point of its result.
Tensor requantized(C c, X sums, X left_scale, X right_scale) {
  const Tensor scale = left_scale * right_scale / c[6].reshape({});
  return quantized(sums.to(DType::kFloat64) * scale.to(DType::kFloat64), c[7].reshape({}),
                   c[7].dtype());
}

Tensor quantized_matmul(C c) {
  const Tensor sums = matmul(centred(c, 0, 2, -2), centred(c, 3, 5, -1));
  return requantized(c, sums, spread(c[1], sums, -2), spread(c[4], sums, -1));
}

Tensor quantized_conv(C c) {
  const Tensor sums = convolved(c, centred(c, 0, 2, 1), centred(c, 3, 5, 0), c.optional(8));
  return requantized(c, sums, c[1].reshape({}), spread(c[4], sums, 1));
}

}  // namespace

std::vector<Op> quantization_ops() {
  return {
      Op("QuantizeLinear", 10, quantize).with_settings(1, 2),
      Op("DequantizeLinear", 10, dequantize).with_settings(0, 2),
      {"DynamicQuantizeLinear", 11, quantize_dynamically},
      {"MatMulInteger", 10, [](C c) { return matmul(centred(c, 0, 2, -2), centred(c, 1, 3, -1)); }},
      {"ConvInteger", 10,
       [](C c) { return convolved(c, centred(c, 0, 2, 1), centred(c, 1, 3, 0), {}); }},
      Op("QLinearMatMul", 10, quantized_matmul).with_settings(0, 7),
      Op("QLinearConv", 10, quantized_conv).with_settings(0, 8),
  };
}

}  // namespace lamina::internal::onnx
