#include "lamina/ops/statistics.h"

#include <cmath>

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/reduce/moments.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/sorting.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
using namespace internal;

namespace {

Tensor without_nans(const Tensor& x) {
  return has_derivative(x.dtype()) ? where(isnan(x), 0, x) : x;
}

// The sums of `weights`, or the int64 counts, at checked positions.
Tensor tally(const Tensor& positions, const Tensor& weights, SymInt size) {
  const Tensor updates =
      weights.defined() ? weights : expanded(ones({}, positions.options()), positions.shape());
  return Scatter{kScatterAdd, 0, positions, updates}.into(zeros({size}, updates.options()));
}

// `q` as a float64 vector.
Tensor checked_quantiles(const Tensor& x, const Operand& q) {
  if (q.is_tensor()) {
    check_same_dtype("quantile", x, q.tensor());
    check_same_device("quantile", x, q.tensor());
    if (q.tensor().dim() > 1) fail("quantile: q must be a vector, and is ", q.tensor().type());
  } else {
    require_share("quantile", "q", q.number().to<double>());
  }
  const Tensor shares = at_least_1d(as_tensor(q, DType::kFloat64, x.device()));
  if (!q.is_tensor()) return Tensor(shares);
  return shares + require("quantile: q lies outside [0, 1]", (shares >= 0) & (shares <= 1));
}

// The weight of each observation, as a row. It is undefined if all are 1.
Tensor observation_weights(const Tensor& x, const CovOptions& options) {
  Tensor weights;
  for (const bool counts : {true, false}) {
    const Tensor& given = counts ? options.fweights : options.aweights;
    if (!given.defined()) continue;
    check_same_device("cov", x, given);
    if (given.dim() > 1 || given.numel() != x.size(1) ||
        !(counts ? is_integral(given.dtype()) : given.is_floating_point())) {
      fail("cov: ", counts ? "fweights must be integers" : "aweights must be floating point",
           ", one for each of ", x.size(1), " observations, and is ", given.type());
    }
    const Tensor row =
        along(given.to(x.dtype()), 1, 2) + require("cov: a weight is negative", given >= 0);
    weights = weights.defined() ? weights * row : row;
  }
  if (!weights.defined() || x.size(1) == 0) return weights;
  return weights + require("cov: the weights add up to zero", sum(weights) != 0);
}

}  // namespace

Tensor count_nonzero(const Tensor& x, const Dims& dims) {
  return sum(x != 0, reduced_dims("count_nonzero", x, dims));
}

Tensor nansum(const Tensor& x, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  return sum(without_nans(x), reduced_dims("nansum", x, dims), keepdim, dtype);
}

Tensor nanmean(const Tensor& x, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
  const Dims named = reduced_dims("nanmean", x, dims);
  const Tensor input = x.to(dtype.value_or(x.dtype()));
  check_floating("nanmean", input);
  const Tensor total = sum(without_nans(widened(input)), named, keepdim);
  return (total / sum(~isnan(input), named, keepdim)).to(input.dtype());
}

Tensor median(const Tensor& x) {
  if (x.numel() == 0 && x.is_floating_point()) return mean(x);
  return std::get<0>(median(along(x, 0, 1), 0));
}

std::tuple<Tensor, Tensor> median(const Tensor& x, int64_t dim, bool keepdim) {
  dim = normalize_dim("median", dim, x);
  const Tensor source = at_least_1d(x);
  const SymInt count = source.size(dim);
  if (count == 0) fail("median: dim ", dim, " of ", x.type(), " is empty");
  Tensor positions = sliced(argsort(source, dim), dim, floordiv(count - 1, 2), 1);
  if (x.is_floating_point()) {
    const Tensor is_nan = isnan(source);
    positions = where(any(is_nan, dim, true), argmax(is_nan, dim, true), positions);
  }
  const Shape shape =
      keepdim && x.dim() != 0 ? positions.shape() : without_dim(source.shape(), dim);
  return {shaped(gather_along(source, dim, positions), shape), clone(shaped(positions, shape))};
}

Tensor quantile(const Tensor& x, const Operand& q, std::optional<int64_t> dim, bool keepdim,
                std::string_view interpolation) {
  const char* op = "quantile";
  check_floating(op, x);
  const bool blends = interpolation == "linear" || interpolation == "midpoint";
  if (!blends && interpolation != "lower" && interpolation != "higher" &&
      interpolation != "nearest") {
    fail(op, R"(: the interpolation must be "linear", "lower", "higher", "midpoint" or "nearest",)",
         " and is \"", interpolation, "\"");
  }
  const Dims named = reduced_dims(op, x, dim ? Dims(*dim) : Dims());
  const Shape shape = reduced_shape(x.shape(), named, keepdim);
  const SymInt count = reduced_count(x, named);
  if (count == 0) fail(op, ": there are no elements to reduce in ", x.type());
  const Tensor shares = checked_quantiles(x, q);

  const Tensor lines = named.size() == 1 ? movedim(x, named, 0) : x;
  const Tensor ordered = std::get<0>(sort(reshape(widened(lines), {count, product(shape)}), 0));
  // NaN is sorted last.
  const Tensor rank =
      where(isnan(sliced(ordered, 0, count - 1, 1)), count - 1, along(shares, 0, 2) * (count - 1));
  const auto at = [&](const Tensor& whole) {
    return gather_along(ordered, 0, whole.to(DType::kInt64));
  };
  Tensor result = at(interpolation == "higher"    ? ceil(rank)
                     : interpolation == "nearest" ? round(rank)
                                                  : floor(rank));
  if (blends) {
    const Tensor above = at(ceil(rank));
    const Tensor share = (rank - floor(rank)).to(ordered.dtype());
    const Tensor blend =
        interpolation == "linear" ? lerp(result, above, share) : lerp(result, above, 0.5);
    result = where(isinf(result) & (result == above), result, blend);
  }
  const bool has_many = q.is_tensor() && q.tensor().dim() == 1;
  return reshape(result.to(x.dtype()), has_many ? with_dim(shape, 0, shares.numel()) : shape);
}

Tensor cov(const Tensor& x, const CovOptions& options) {
  if (x.dim() > 2 || x.dtype() == DType::kBool)
    fail("cov: needs a vector or a matrix of numbers, and got ", x.type());
  const DType dtype = floating_dtype(x.dtype());
  const Tensor rows = (x.dim() == 2 ? x : along(x, 1, 2)).to(compute_dtype(dtype));
  const Tensor weights = observation_weights(rows, options);
  Tensor centred = deviations(rows, {1});
  Tensor freedom = full({}, rows.size(1), rows.options()) - options.correction;
  if (weights.defined()) {
    const Tensor total = sum(weights);
    centred = centred - sum(centred * weights, 1, /*keepdim=*/true) / total;
    freedom =
        options.aweights.defined()
            ? total - options.correction * sum(weights * options.aweights.to(rows.dtype())) / total
            : total - options.correction;
  }
  const Tensor products = matmul(centred, (weights.defined() ? centred * weights : centred).mT());
  return squeeze((products / clamp_min(freedom, 0)).to(dtype));
}

Tensor bincount(const Tensor& x, const Tensor& weights, SymInt minlength) {
  const char* op = "bincount";
  if (x.dim() != 1 || !is_integral(x.dtype()))
    fail(op, ": needs a vector of integers, and got ", x.type());
  if (minlength < 0) fail(op, ": minlength is negative: ", minlength);
  if (weights.defined()) {
    check_same_device(op, x, weights);
    if (weights.shape() != x.shape())
      fail(op, ": the weights ", weights.type(), " must have the shape of ", x.type());
  }
  const Tensor positions =
      x.to(DType::kInt64) + require("bincount: an element is negative", x >= 0);
  const Tensor largest = amax(cat({positions, full({1}, minlength - 1, positions.options())}));
  const SymInt last = read_integer(
      op, largest, "The result's shape depends on data. Use index_add() on zeros of a known size.",
      -1, INT64_MAX - 1);
  return tally(positions,
               !weights.defined() || weights.dtype() == DType::kFloat32
                   ? weights
                   : weights.to(DType::kFloat64),
               last + 1);
}

Tensor histc(const Tensor& x, SymInt bins, double min, double max) {
  check_floating("histc", x);
  if (bins < 1) fail("histc: bins must be positive, and is ", bins);
  if (!(min <= max) || !std::isfinite(max - min))
    fail("histc: [", min, ", ", max, "] is not a finite range");
  const Tensor values = along(detach(x), 0, 1).to(DType::kFloat64);
  Tensor low = full({}, min, values.options());
  Tensor high = full({}, max, values.options());
  if (min == max && x.numel() > 0) {
    const Tensor zero =
        require("histc: an element is not finite, so pass min and max", isfinite(values));
    const Tensor margin = (amin(values) == amax(values)) + zero;
    low = amin(values) - margin;
    high = amax(values) + margin;
  }
  const Tensor positions = minimum(floor((values - low) * bins / (high - low)), bins - 1);
  // One more bin takes what is left out.
  const Tensor all_bins = tally(
      where((values >= low) & (values <= high), maximum(positions.to(DType::kInt64), 0), bins), {},
      bins + 1);
  return sliced(all_bins, 0, 0, bins).to(x.dtype());
}

UniqueResult unique(const Tensor& x) {
  const auto [ordered, order] = sort(along(x, 0, 1));
  const Tensor is_new = (ordered != roll(ordered, 1, 0)) | (arange(x.numel(), x.device()) == 0);
  const Tensor starts =
      coordinates("unique", is_new, "The result's shape depends on data. Use sort().")[0];
  const Tensor groups = cumsum(is_new, 0) - 1;
  return {gather_along(ordered, 0, starts),
          shaped(Scatter{kScatter, 0, order, groups}.into(zeros_like(order)), x.shape()),
          tally(groups, {}, starts.numel())};
}

}  // namespace lamina
