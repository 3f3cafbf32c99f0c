// Reductions and scans. No `dims` means all of them; `keepdim` leaves them with size 1. Sums and
// products of bool and integers are int64. A `dtype` converts `x` first.
#pragma once

#include <optional>
#include <tuple>

#include "lamina/core/tensor.h"

namespace lamina {

// The sum, the mean and the product of the elements.
Tensor sum(const Tensor& x);
Tensor sum(const Tensor& x, const Dims& dims, bool keepdim = false,
           std::optional<DType> dtype = {});
Tensor mean(const Tensor& x);
Tensor mean(const Tensor& x, const Dims& dims, bool keepdim = false,
            std::optional<DType> dtype = {});
Tensor prod(const Tensor& x);
Tensor prod(const Tensor& x, const Dims& dims, bool keepdim = false,
            std::optional<DType> dtype = {});

// The extremes. NaN wins, ties share the derivative evenly, and an empty dim is an error.
Tensor amax(const Tensor& x);
Tensor amax(const Tensor& x, const Dims& dims, bool keepdim = false);
Tensor amin(const Tensor& x);
Tensor amin(const Tensor& x, const Dims& dims, bool keepdim = false);
Tensor max(const Tensor& x);
Tensor min(const Tensor& x);

// The position of the first extreme: along `dim`, or in the flattened tensor.
Tensor argmax(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false);
Tensor argmin(const Tensor& x, std::optional<int64_t> dim = {}, bool keepdim = false);

// Whether every element, or some element, is other than 0.
Tensor all(const Tensor& x, const Dims& dims = {}, bool keepdim = false);
Tensor any(const Tensor& x, const Dims& dims = {}, bool keepdim = false);

// The sum of squared deviations over max(0, n - correction), and its root. `std` names a namespace
// in C++, so PyTorch's `std` is `stddev`.
Tensor var(const Tensor& x, const Dims& dims = {}, double correction = 1, bool keepdim = false);
Tensor stddev(const Tensor& x, const Dims& dims = {}, double correction = 1, bool keepdim = false);

// log(sum(exp(x))), without overflow.
Tensor logsumexp(const Tensor& x);
Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim = false);
// exp(x), scaled to sum to 1 along `dim`, and the logarithm of that. Neither overflows.
Tensor softmax(const Tensor& x, int64_t dim, std::optional<DType> dtype = {});
Tensor log_softmax(const Tensor& x, int64_t dim, std::optional<DType> dtype = {});

// Running sums and products along `dim`, each of which includes its own entry.
Tensor cumsum(const Tensor& x, int64_t dim, std::optional<DType> dtype = {});
Tensor cumprod(const Tensor& x, int64_t dim, std::optional<DType> dtype = {});

// {values, positions} of the running extremes. NaN wins, and of equal elements the last.
std::tuple<Tensor, Tensor> cummax(const Tensor& x, int64_t dim);
std::tuple<Tensor, Tensor> cummin(const Tensor& x, int64_t dim);
// log(cumsum(exp(x), dim)), without overflow.
Tensor logcumsumexp(const Tensor& x, int64_t dim);

// The differences of neighbours along `dim`, taken `n` times. `prepend` and `append` are first
// joined to `x`, unless `n` is 0.
Tensor diff(const Tensor& x, int64_t n = 1, int64_t dim = -1, const Tensor& prepend = {},
            const Tensor& append = {});

// The integral along `dim` by the trapezoidal rule, for points that are `dx` apart or that lie at
// `x`. That is a vector, or broadcasts with `y`.
Tensor trapezoid(const Tensor& y, double dx = 1, int64_t dim = -1);
Tensor trapezoid(const Tensor& y, const Tensor& x, int64_t dim = -1);

// The sum of a matrix's diagonal.
Tensor trace(const Tensor& x);

// These two read their answer on the host.
bool equal(const Tensor& a, const Tensor& b);
bool allclose(const Tensor& a, const Tensor& b, double rtol = 1e-5, double atol = 1e-8,
              bool equal_nan = false);

}  // namespace lamina
