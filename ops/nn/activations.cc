#include "lamina/ops/nn/activations.h"

#include <numbers>

#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/nn/support.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

namespace {

template <class Formula>
Tensor activate(const char* op, const Tensor& x, bool inplace, Formula formula) {
  check_floating(op, x);
  Tensor result = formula(widened(x)).to(x.dtype());
  if (!inplace) return result;
  write(op, x, result);
  return x;
}

// gate * value, where a gate of zero gives zero even for an infinite value.
Tensor gated(const Tensor& value, const Tensor& gate) { return scale(gate, value); }

}  // namespace

Tensor silu(const Tensor& x) { return silu(x, false); }
Tensor gelu(const Tensor& x) { return gelu(x, "none"); }
Tensor elu(const Tensor& x) { return elu(x, 1); }
Tensor leaky_relu(const Tensor& x) { return leaky_relu(x, 0.01); }
Tensor softplus(const Tensor& x) { return softplus(x, 1); }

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

}  // namespace lamina
