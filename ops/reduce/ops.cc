#include <algorithm>
#include <cmath>

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/reduce/moments.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/range.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

DType accumulator(const Tensor& x, std::optional<DType> dtype) {
  return dtype.value_or(has_derivative(x.dtype()) ? x.dtype() : DType::kInt64);
}

Tensor accumulate(const Primitive& primitive, const Tensor& x, const Dims& dims, bool keepdim,
                  DType dtype) {
  const Dims named = reduced_dims(primitive.name, x, dims);
  return x.dtype() == dtype ? reduce(primitive, x, named, keepdim)
                            : reduce(primitive, x.to(dtype), named, keepdim);
}

Tensor extreme(const char* op, const Primitive& primitive, const Tensor& x, const Dims& dims,
               bool keepdim) {
  const Dims named = reduced_dims(op, x, dims);
  if (reduced_count(x, named) == 0) {
    fail<IndexError>(op, ": the dims ", named, " of ", x.type(),
                     " hold no element, so they have no extreme");
  }
  return reduce(primitive, x, named, keepdim);
}

Tensor position(const Primitive& primitive, const Tensor& x, std::optional<int64_t> dim,
                bool keepdim) {
  const int64_t along = dim ? normalize_dim(primitive.name, *dim, x) : 0;
  if (dim && x.dim() > 0) {
    const Tensor found = dispatch(primitive, {x}, DimAttributes{along});
    return keepdim ? reshaped(found, with_size(x.shape(), along, 1)) : found;
  }
  if (x.numel() == 0)
    fail<IndexError>(primitive.name, ": ", x.type(), " is empty, so it has no extreme");
  const Tensor found = dispatch(primitive, {reshaped(x, {x.numel()})}, DimAttributes{0});
  return keepdim ? reshaped(found, Shape(x.shape().size(), 1)) : found;
}

// As in PyTorch, uint8 stays uint8.
Tensor quantify(const char* op, const Primitive& primitive, const Tensor& x, const Dims& dims,
                bool keepdim) {
  const Tensor truth = reduce(primitive, x.to(DType::kBool), reduced_dims(op, x, dims), keepdim);
  return x.dtype() == DType::kUInt8 ? truth.to(DType::kUInt8) : truth;
}

// The degrees of freedom, max(count - correction, 0), for a symbolic count, in float64.
Tensor freedom(SymInt count, double correction, const Tensor& x) {
  return maximum(full({}, count, {DType::kFloat64, x.device()}) - correction, 0);
}

Tensor scan(const Primitive& primitive, const Tensor& x, int64_t dim, std::optional<DType> dtype) {
  dim = normalize_dim(primitive.name, dim, x);
  const Tensor input = x.to(accumulator(x, dtype));
  return x.dim() == 0 ? clone(input) : dispatch(primitive, {input}, ScanAttributes{dim});
}

}  // namespace

Tensor sum(const Tensor& x) { return sum(x, {}); }
Tensor mean(const Tensor& x) { return mean(x, {}); }
Tensor prod(const Tensor& x) { return prod(x, {}); }
Tensor amax(const Tensor& x) { return amax(x, {}); }
Tensor amin(const Tensor& x) { return amin(x, {}); }
Tensor max(const Tensor& x) { return extreme("max", kAmax, x, {}, false); }
Tensor min(const Tensor& x) { return extreme("min", kAmin, x, {}, false); }
Tensor logsumexp(const Tensor& x) { return logsumexp(x, {}); }

Tensor sum(const Tensor& x, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  return accumulate(kSum, x, dims, keepdim, accumulator(x, dtype));
}

Tensor prod(const Tensor& x, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  return accumulate(kProd, x, dims, keepdim, accumulator(x, dtype));
}

Tensor mean(const Tensor& x, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  const Dims named = reduced_dims("mean", x, dims);
  const Tensor input = x.to(dtype.value_or(x.dtype()));
  if (input.is_complex())
    return from_pairs(named.empty() ? clone(as_pairs(input))
                                    : mean(as_pairs(input), named, keepdim));
  check_floating("mean", input);
  const Tensor wide = widened(input);
  const SymInt count = reduced_count(x, named);
  const Tensor plain = reduce(kSum, wide, named, keepdim) / count;
  if (input.dtype() == DType::kFloat16 || is_surely_finite(plain)) return plain.to(input.dtype());
  // The sum may overflow where the mean does not.
  constexpr double kShrink = 0x1p-60;
  const Tensor careful =
      reduce(kSum, dispatch(kDetach, {wide}) * kShrink, named, keepdim) / count * (1 / kShrink);
  const Tensor value = dispatch(kDetach, {plain});
  return (seldom(~isfinite(value), careful, value) + perturbation(plain)).to(input.dtype());
}

Tensor amax(const Tensor& x, const Dims& dims, bool keepdim) {
  return extreme("amax", kAmax, x, dims, keepdim);
}
Tensor amin(const Tensor& x, const Dims& dims, bool keepdim) {
  return extreme("amin", kAmin, x, dims, keepdim);
}

Tensor argmax(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return position(kArgmax, x, dim, keepdim);
}
Tensor argmin(const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
  return position(kArgmin, x, dim, keepdim);
}

Tensor all(const Tensor& x, const Dims& dims, bool keepdim) {
  return quantify("all", kProd, x, dims, keepdim);
}
Tensor any(const Tensor& x, const Dims& dims, bool keepdim) {
  return quantify("any", kSum, x, dims, keepdim);
}

Tensor var(const Tensor& x, const Dims& dims, double correction, bool keepdim) {
  if (x.is_complex())
    return var(x.real(), dims, correction, keepdim) + var(x.imag(), dims, correction, keepdim);
  check_floating("var", x);
  const Dims named = reduced_dims("var", x, dims);
  const Tensor squares = square(deviations(widened(x), named));
  const Tensor average = x.dim() == 0 ? squares : mean(squares, named, keepdim);
  const SymInt count = reduced_count(x, named);
  if (count.is_symbolic())
    return (average * (count / freedom(count, correction, x)).to(average.dtype())).to(x.dtype());
  const auto all = static_cast<double>(count);
  return (average * (all / std::max(0.0, all - correction))).to(x.dtype());
}

Tensor stddev(const Tensor& x, const Dims& dims, double correction, bool keepdim) {
  if (x.is_complex()) {
    return hypot(stddev(x.real(), dims, correction, keepdim),
                 stddev(x.imag(), dims, correction, keepdim));
  }
  check_floating("stddev", x);
  const Dims named = reduced_dims("stddev", x, dims);
  const Tensor wide = widened(x);
  const SymInt count = reduced_count(x, named);
  const auto of = [&](const Tensor& values) {
    const Tensor length = power_norm(deviations(values, named), 2, named, keepdim);
    if (count.is_symbolic()) return length / sqrt(freedom(count, correction, x)).to(wide.dtype());
    return length / std::sqrt(std::max(0.0, static_cast<double>(count) - correction));
  };
  if (can_look_at(wide)) {
    const Tensor plain = of(wide);
    if (is_surely_finite(plain)) return plain.to(x.dtype());
  }
  // Near the largest finite number, a deviation or the norm of the deviations may overflow.
  constexpr double kShrink = 0x1p-32;
  const Tensor is_huge =
      reduce(kAmax, abs(detach(wide)), named, true) > largest_finite(wide.dtype()) * kShrink;
  const Tensor factor = seldom(is_huge, kShrink, ones({}, wide.options()));
  return (of(wide * factor) / reshaped(factor, reduced_shape(x.shape(), named, keepdim)))
      .to(x.dtype());
}

Tensor cumsum(const Tensor& x, int64_t dim, std::optional<DType> dtype) {
  return scan(kCumsum, x, dim, dtype);
}
Tensor cumprod(const Tensor& x, int64_t dim, std::optional<DType> dtype) {
  return scan(kCumprod, x, dim, dtype);
}

Tensor trace(const Tensor& x) {
  check_rank("trace", x, 2);
  return sum(diagonal(x));
}

bool equal(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && all(a == b).item<bool>();
}

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  return all(isclose(a, b, rtol, atol, equal_nan)).item<bool>();
}

}  // namespace lamina
