#include "lamina/ops/nn/activations.h"

#include <numbers>

#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/nn/support.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

Tensor delivered(const char* op, const Tensor& x, bool inplace, Tensor result) {
  if (!inplace) return result;
  write(op, x, result);
  return x;
}

template <class Formula>
Tensor activate(const char* op, const Tensor& x, bool inplace, Formula formula) {
  check_floating(op, x);
  return delivered(op, x, inplace, formula(widened(x)).to(x.dtype()));
}

// gate * value, where a gate of zero gives zero even for an infinite value.
Tensor gated(const Tensor& value, const Tensor& gate) { return scale(gate, value); }

Tensor limited(const Tensor& x, const Scalar& low, const Scalar& high) {
  return where(x <= low, low, where(x >= high, high, x));
}

Tensor hard_gate(const Tensor& x) { return limited(x + 3, 0, 6) / 6; }

}  // namespace

Tensor silu(const Tensor& x) { return silu(x, false); }
Tensor gelu(const Tensor& x) { return gelu(x, "none"); }
Tensor elu(const Tensor& x) { return elu(x, 1); }
Tensor leaky_relu(const Tensor& x) { return leaky_relu(x, 0.01); }
Tensor softplus(const Tensor& x) { return softplus(x, 1); }
Tensor mish(const Tensor& x) { return mish(x, false); }
Tensor hardtanh(const Tensor& x) { return hardtanh(x, -1); }
Tensor hardsigmoid(const Tensor& x) { return hardsigmoid(x, false); }
Tensor hardswish(const Tensor& x) { return hardswish(x, false); }

Tensor silu(const Tensor& x, bool inplace) {
  return activate("silu", x, inplace, [](const Tensor& v) { return v * sigmoid(v); });
}

Tensor gelu(const Tensor& x, std::string_view approximate) {
  if (approximate != "none" && approximate != "tanh") {
    fail(R"(gelu: approximate must be "none" or "tanh", and is ")", approximate, "\"");
  }
  return activate("gelu", x, false, [&](const Tensor& v) {
    using std::numbers::sqrt2;
    if (approximate == "none") return gated(v * 0.5, erfc(v * (-sqrt2 / 2)));
    // (1 + tanh(u)) / 2 is sigmoid(2u).
    constexpr double kSlope = 2 * sqrt2 * std::numbers::inv_sqrtpi;
    return gated(v, sigmoid(v * (square(v) * (0.044715 * kSlope) + kSlope)));
  });
}

Tensor elu(const Tensor& x, double alpha, bool inplace) {
  return activate("elu", x, inplace, [&](const Tensor& v) {
    return where(v > 0, v, alpha == 1 ? expm1(v) : expm1(v) * alpha);
  });
}

Tensor leaky_relu(const Tensor& x, double negative_slope, bool inplace) {
  return activate("leaky_relu", x, inplace,
                  [&](const Tensor& v) { return where(v > 0, v, v * negative_slope); });
}

Tensor softplus(const Tensor& x, double beta, double threshold) {
  return activate("softplus", x, false, [&](const Tensor& v) {
    const Tensor scaled = beta == 1 ? v : v * beta;
    const Tensor smooth = logaddexp(scaled, 0);
    return where(scaled > threshold, v, beta == 1 ? smooth : smooth / beta);
  });
}

Tensor logsigmoid(const Tensor& x) {
  return activate("logsigmoid", x, false, [](const Tensor& v) { return -logaddexp(-v, 0); });
}

Tensor mish(const Tensor& x, bool inplace) {
  return activate("mish", x, inplace, [](const Tensor& v) { return v * tanh(logaddexp(v, 0)); });
}

Tensor hardtanh(const Tensor& x, double min_val, double max_val, bool inplace) {
  const char* op = "hardtanh";
  if (!(min_val <= max_val)) fail(op, ": [", min_val, ", ", max_val, "] is not a range");
  if (!is_integral(x.dtype()))
    return activate(op, x, inplace, [&](const Tensor& v) { return limited(v, min_val, max_val); });
  const Tensor result = limited(x.to(DType::kInt64), convert_element<int64_t>(min_val),
                                convert_element<int64_t>(max_val));
  return delivered(op, x, inplace, result.to(x.dtype()));
}

Tensor hardsigmoid(const Tensor& x, bool inplace) {
  return activate("hardsigmoid", x, inplace, hard_gate);
}

Tensor hardswish(const Tensor& x, bool inplace) {
  return activate("hardswish", x, inplace, [](const Tensor& v) { return gated(v, hard_gate(v)); });
}

Tensor prelu(const Tensor& x, const Tensor& weight) {
  check_same_dtype("prelu", x, weight);
  check_same_device("prelu", x, weight);
  const bool has_channels = x.dim() > 1 && weight.dim() == 1;
  if (weight.dim() > 1 || !((has_channels && weight.numel() == x.size(1)) || weight.numel() == 1))
    fail("prelu: for ", x.type(),
         ", the weight must be one number or one for each channel, and is ", weight.type());
  return activate("prelu", x, false, [&](const Tensor& v) {
    const Tensor slopes = widened(weight);
    return where(v > 0, v,
                 v * (has_channels ? per_channel(slopes, x.dim()) : reshaped(slopes, {})));
  });
}

Tensor glu(const Tensor& x, int64_t dim) {
  check_rank_at_least("glu", x, 1);
  dim = normalize_dim("glu", dim, x);
  if (x.size(dim) % 2 != 0) fail("glu: dim ", dim, " of ", x.type(), " cannot be halved");
  const SymInt half = x.size(dim) / 2;
  return activate("glu", x, false, [&](const Tensor& v) {
    return sliced(v, dim, 0, half) * sigmoid(sliced(v, dim, half, half));
  });
}

}  // namespace lamina
