// Statistics of a tensor's elements. No `dims` means all of them, and `keepdim` leaves them with
// size 1.
#pragma once

#include <optional>
#include <string_view>
#include <tuple>

#include "lamina/core/tensor.h"

namespace lamina {

// The int64 number of elements that are not zero.
Tensor count_nonzero(const Tensor& x, const Dims& dims = {});

// The sum and the mean of the elements that are not NaN. A `dtype` converts `x` first.
Tensor nansum(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
              std::optional<DType> dtype = {});
Tensor nanmean(const Tensor& x, const Dims& dims = {}, bool keepdim = false,
               std::optional<DType> dtype = {});

// The middle element, or the lower of the middle two. NaN wins. With a `dim`, the result is
// {values, positions}.
Tensor median(const Tensor& x);
std::tuple<Tensor, Tensor> median(const Tensor& x, int64_t dim, bool keepdim = false);

// The quantiles `q`, in [0, 1], along `dim` or of all elements. A vector `q` gives the result a
// first dim. NaN wins. `interpolation` says what lies between two elements: "linear", "lower",
// "higher", "midpoint" or "nearest".
Tensor quantile(const Tensor& x, const Operand& q, std::optional<int64_t> dim = {},
                bool keepdim = false, std::string_view interpolation = "linear");

// The options of `cov`.
struct CovOptions {
  // It is subtracted from the number of observations.
  double correction = 1;
  // For each observation, an integer count, and a floating-point weight. Neither may be negative.
  Tensor fweights;
  Tensor aweights;
};

// The covariance matrix of variables that are the rows of `x`. One variable gives a 0-dim tensor.
Tensor cov(const Tensor& x, const CovOptions& options = {});

// How often each of 0, 1, 2, ... occurs in a vector of integers, or the sum of its `weights`. The
// result has at least `minlength` entries. Like `nonzero`, this reads its size on the host.
Tensor bincount(const Tensor& x, const Tensor& weights = {}, SymInt minlength = 0);

// The counts in `bins` equal bins from `min` to `max`, which leave out NaN and all other elements.
// If the two bounds are equal, the extremes of `x` take their place.
Tensor histc(const Tensor& x, SymInt bins = 100, double min = 0, double max = 0);

// What `unique` returns.
struct UniqueResult {
  // The distinct elements, ascending. Each NaN counts as distinct.
  Tensor values;
  // In the shape of the input: where each element is in `values`.
  Tensor inverse;
  // How often each of `values` occurs.
  Tensor counts;
};

// Like `nonzero`, this reads its size on the host.
UniqueResult unique(const Tensor& x);

}  // namespace lamina
