// The special functions that are short formulas of elementary ones.
#include <numbers>

#include "lamina/ops/special.h"
#include "lamina/ops/special/support.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

Tensor sinc(const Tensor& x) {
  return special::in_float64(x, [](const Tensor& v) {
    using std::numbers::pi;
    // The quotient's derivatives cancel near zero.
    const Tensor near = special::power_series(
        v * v, 1, 14, [](double k) { return -pi * pi / (2 * k * (2 * k + 1)); });
    const Tensor whole = round(v);
    const Tensor sign = 1 - 2 * (whole - 2 * floor(whole * 0.5));
    return where(abs(v) < 0.5, near, sign * sin((v - whole) * pi) / v * std::numbers::inv_pi);
  });
}

Tensor logit(const Tensor& x) { return logit(x, std::nullopt); }

Tensor logit(const Tensor& x, std::optional<double> eps) {
  const DType dtype = floating_dtype(x.dtype());
  Tensor p = x.to(compute_dtype(dtype));
  if (eps) p = where(p < *eps, *eps, where(p > 1 - *eps, 1 - *eps, p));
  return where(abs(p - 0.5) < 0.25, 2 * atanh(2 * p - 1), log(p) - log1p(-p)).to(dtype);
}

Tensor xlog1py(const Operand& x, const Operand& y) {
  const DType dtype = floating_dtype(result_type(x, y));
  const Promoted pair("xlog1py", x, y, compute_dtype(dtype));
  const Tensor inner = as_tensor(pair.b, pair.dtype, device_of({x, y}));
  return product_with_logarithm(pair.a, log1p(inner), inner).to(dtype);
}

}  // namespace lamina
