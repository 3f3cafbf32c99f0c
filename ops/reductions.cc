#include "lamina/ops/reductions.h"

#include <algorithm>

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/promotion.h"
#include "lamina/ops/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

// Sorted and explicit. Those of a 0-dim tensor are none.
Dims reduced_dims(const char* op, const Tensor& x, const Dims& dims) {
  Dims result = normalize_dims(op, dims, x);
  if (x.dim() == 0) return {};
  for (int64_t d = 0; dims.empty() && d < x.dim(); ++d) result.push_back(d);
  std::sort(result.begin(), result.end());
  return result;
}

SymInt reduced_count(const Tensor& x, const Dims& dims) {
  SymInt count = 1;
  for (const int64_t dim : dims) count *= x.shape()[dim];
  return count;
}

Tensor reduce(const Primitive& primitive, const Tensor& x, const Dims& dims, bool keepdim) {
  return dispatch(primitive, {x}, ReduceAttributes{dims, keepdim});
}

DType accumulator(const Tensor& x, std::optional<DType> dtype) {
  return dtype.value_or(x.is_floating_point() ? x.dtype() : DType::kInt64);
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

// In the dtype that it was computed in.
Tensor wide_variance(const char* op, const Tensor& x, const Dims& dims, double correction,
                     bool keepdim) {
  check_floating(op, x);
  const Dims named = reduced_dims(op, x, dims);
  const SymInt count = reduced_count(x, named);
  const Tensor wide = x.to(compute_dtype(x.dtype()));
  const Tensor deviations = wide - reduce(kSum, wide, named, true) / count;
  const Tensor total = reduce(kSum, square(deviations), named, keepdim);
  if (!count.is_symbolic()) return total / std::max(0.0, static_cast<double>(count) - correction);
  return total /
         maximum(full({}, count, {DType::kFloat64, x.device()}) - correction, 0).to(total.dtype());
}

// The input of a softmax, widened, less its maximum. The shift cancels, so it has no derivative.
struct Shifted {
  Shifted(const char* op, const Tensor& x, int64_t dim, std::optional<DType> as)
      : dims(reduced_dims(op, x, dim)) {
    const Tensor input = x.to(as.value_or(x.dtype()));
    check_floating(op, input);
    dtype = input.dtype();
    const Tensor wide = input.to(compute_dtype(dtype));
    values = reduced_count(x, dims) == 0
                 ? wide
                 : wide - reduce(kAmax, dispatch(kDetach, {wide}), dims, true);
  }

  Dims dims;
  DType dtype;
  Tensor values;
};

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
  check_floating("mean", input);
  const Tensor total = reduce(kSum, input.to(compute_dtype(input.dtype())), named, keepdim);
  return (total / reduced_count(x, named)).to(input.dtype());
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
  return wide_variance("var", x, dims, correction, keepdim).to(x.dtype());
}

Tensor stddev(const Tensor& x, const Dims& dims, double correction, bool keepdim) {
  return sqrt(wide_variance("stddev", x, dims, correction, keepdim)).to(x.dtype());
}

Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim) {
  const Dims named = reduced_dims("logsumexp", x, dims);
  const DType dtype = floating_dtype(x.dtype());
  const Tensor wide = x.to(compute_dtype(dtype));
  if (reduced_count(x, named) == 0) return log(reduce(kSum, wide, named, keepdim)).to(dtype);
  const Tensor largest = reduce(kAmax, dispatch(kDetach, {wide}), named, true);
  const Tensor shift = where(isinf(largest), 0, largest);
  const Tensor logarithm = log(reduce(kSum, exp(wide - shift), named, keepdim));
  return (logarithm + reshaped(shift, logarithm.shape())).to(dtype);
}

Tensor softmax(const Tensor& x, int64_t dim, std::optional<DType> dtype) {
  const Shifted shifted("softmax", x, dim, dtype);
  const Tensor weights = exp(shifted.values);
  return (weights / reduce(kSum, weights, shifted.dims, true)).to(shifted.dtype);
}

Tensor log_softmax(const Tensor& x, int64_t dim, std::optional<DType> dtype) {
  const Shifted shifted("log_softmax", x, dim, dtype);
  return (shifted.values - log(reduce(kSum, exp(shifted.values), shifted.dims, true)))
      .to(shifted.dtype);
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
