// Each function factorises its operand as a constant, and adds the first two terms of its Taylor
// series in a perturbation, which is zero and carries the operand's derivative. No vector is
// differentiated.
#include "lamina/ops/linalg/spectral.h"

#include <limits>

#include "lamina/core/dense.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/linalg/decompositions.h"
#include "lamina/ops/linalg/matrices.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/range.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {
namespace internal {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
// Below this relative gap between two values, a series is more accurate than a difference quotient.
constexpr double kClose = 1e-5;

bool may_be_differentiated(const Tensor& a) { return !can_look_at(a) || as_plain(a) == nullptr; }

void refuse_complex(const char* op, const Tensor& a) {
  if (a.is_complex()) fail(op, ": needs a real matrix, and got ", a.type());
}

// A vector shaped to vary along the rows, and along the columns, of a matrix.
Tensor by_row(const Tensor& x) { return unsqueeze(x, -1); }
Tensor by_column(const Tensor& x) { return unsqueeze(x, -2); }

// Zeros, whose first two derivatives are zero and whose third is not finite.
Tensor beyond_second_order(const Tensor& change) {
  const SymInt count = change.size(-2) * change.size(-1);
  // Irregular weights, so that no typical direction is orthogonal to them.
  const Tensor weights = reshape(sqrt(arange(count, change.options()) + 2),
                                 subshape(change.shape(), -2, change.dim()));
  const Tensor mixed = sum(scale(change, weights), {-2, -1}, /*keepdim=*/true);
  return scale(scale(scale(mixed, mixed), mixed), std::numeric_limits<double>::infinity());
}

// The divided differences of a function at pairs of eigenvalues a, by row, and b, by column. Each
// is a series where that agrees with the plain quotient to within the quotient's rounding error.
struct DividedDifferences {
  DividedDifferences(const Tensor& values, const ScalarSeries& f)
      : gap(by_row(values) - by_column(values)) {
    const auto sum_of_sizes = [](const Tensor& x) {
      return by_row(abs(detach(x))) + by_column(abs(detach(x)));
    };
    const Tensor reach = sum_of_sizes(values);
    const Tensor slopes = sum_of_sizes(f.slope);
    const Tensor curvatures = sum_of_sizes(f.curvature);
    const Tensor divisor = where(gap == 0, 1, gap);
    const auto agree = [&](const Tensor& a, const Tensor& b, const Tensor& noise) {
      return (gap == 0) | (abs((a - b) * gap) < noise * (8 * kEpsilon));
    };

    const Tensor correction = scale(gap, by_row(f.curvature) - by_column(f.curvature)) / 12;
    const Tensor series = (by_row(f.slope) + by_column(f.slope)) / 2 - correction;
    const Tensor quotient = (by_row(f.value) - by_column(f.value)) / divisor;
    // A function such as exp(x) - 1 has the rounding errors of numbers near 1. Allowing for those
    // is safe where the series has converged.
    const Tensor converged =
        abs(correction) <= (slopes + abs(gap) * curvatures) * (kClose * kClose);
    const Tensor span = where(converged, reach + 1, reach);
    first =
        where(agree(series, quotient, sum_of_sizes(f.value) + (slopes + curvatures * span) * span) &
                  (isfinite(series) | (gap == 0)),
              series, quotient);

    const Tensor next_series = by_row(f.curvature) / 3 + by_column(f.curvature) / 6;
    const Tensor next_quotient = (by_row(f.slope) - first) / divisor;
    const Tensor smooth = agree(next_series, next_quotient, slopes + curvatures * span);
    second = where(smooth, next_series, next_quotient);

    const Tensor radius = by_row(amax(abs(values), -1, /*keepdim=*/true));
    close = (abs(gap) <= reach * kClose) | (smooth & (abs(gap) <= radius * kClose)) |
            all(smooth, {-2, -1}, /*keepdim=*/true);
  }

  // a - b
  Tensor gap;
  // f[a, b] and f[a, a, b].
  Tensor first;
  Tensor second;
  // Whether f[a, c, b] is the mean of f[a, c, a] and f[b, c, b], for every eigenvalue c.
  Tensor close;
};

// The first two terms of f(diag(values) + change), by the formula of Daleckii and Krein. The sum
// over the middle eigenvalue in the second is a matrix product on either side of `close`.
Tensor taylor_terms(const DividedDifferences& f, const Tensor& change) {
  const Tensor first = scale(change, f.first);
  const Tensor far = scale_matmul(first, change);
  const Tensor near = scale_matmul(scale(change, f.second), change);
  const Tensor second = where(f.close, scale(near + near.mT(), 0.5),
                              unscale(far - far.mT(), where(f.close, 1, f.gap)));
  return first + second + beyond_second_order(change);
}

// Rounding can make a zero eigenvalue slightly negative.
Tensor without_rounded_negatives(const Tensor& values, DType dtype) {
  const Tensor noise =
      amax(abs(values), -1, /*keepdim=*/true) * (4 * epsilon(dtype)) * values.size(-1);
  return where((values <= 0) & (values >= -noise), 0, values);
}

// In the bases of the singular vectors, a = S + E and the factor is exp(W) for a skew W. That
// exp(-W) (S + E) is symmetric fixes W, order by order.
Tensor square_polar_factor(const Tensor& a) {
  const auto [u, s, vh] = svd(detach(a));
  Tensor factor = matmul(u, vh);
  if (!may_be_differentiated(a)) return factor;
  const Tensor change = scale_matmul(u.mT(), scale_matmul(perturbation(a), vh.mT()));
  const Tensor sums = by_row(s) + by_column(s);
  const Tensor diagonal = eye(s.size(-1), {DType::kBool, s.device()});
  const auto turn_for = [&](const Tensor& x) {
    return unscale(x - x.mT(), where(diagonal, 1, sums));
  };
  const Tensor first = turn_for(change);
  const Tensor half_square = scale(scale_matmul(first, first), 0.5);
  const Tensor second = turn_for(scale(half_square, by_column(s)) - scale_matmul(first, change));
  const Tensor terms = first + second + half_square + beyond_second_order(change);
  return factor + scale_matmul(u, scale_matmul(terms, vh));
}

}  // namespace

Tensor function_of_symmetric(const char* op, const Tensor& a,
                             absl::FunctionRef<ScalarSeries(const Tensor&, bool)> f) {
  check_square(op, a);
  refuse_complex(op, a);
  if (a.numel() == 0) return clone(a);
  const Tensor wide = a.to(DType::kFloat64);
  const Tensor symmetric = wide * 0.5 + wide.mT() * 0.5;
  const auto [values, vectors] = eigh(detach(symmetric));
  const bool derivatives = may_be_differentiated(a);
  const ScalarSeries series = f(values, derivatives);
  if (series.value.type() != values.type()) {
    fail(op, ": the function must act on each element, and gave ", series.value.type(), " for ",
         values.type());
  }
  Tensor result = matmul(vectors * by_column(series.value), vectors.mT());
  if (derivatives) {
    const Tensor change =
        scale_matmul(vectors.mT(), scale_matmul(perturbation(symmetric), vectors));
    const Tensor terms = taylor_terms(DividedDifferences(values, series), change);
    result = result + scale_matmul(vectors, scale_matmul(terms, vectors.mT()));
  }
  return (result * 0.5 + result.mT() * 0.5).to(a.dtype());
}

}  // namespace internal

using namespace internal;

Tensor matrix_sqrt(const Tensor& a) {
  return function_of_symmetric("matrix_sqrt", a,
                               [&](const Tensor& values, bool derivatives) -> ScalarSeries {
                                 const Tensor x = without_rounded_negatives(values, a.dtype());
                                 const Tensor root = sqrt(x);
                                 if (!derivatives) return {root};
                                 return {root, 0.5 / root, -0.25 / root / x};
                               });
}

Tensor matrix_log(const Tensor& a) {
  return function_of_symmetric("matrix_log", a,
                               [](const Tensor& x, bool derivatives) -> ScalarSeries {
                                 if (!derivatives) return {log(x)};
                                 return {log(x), 1 / x, -1 / x / x};
                               });
}

Tensor polar_factor(const Tensor& a) {
  check_matrices("polar_factor", a);
  refuse_complex("polar_factor", a);
  if (a.numel() == 0) return clone(a);
  if (a.size(-2) < a.size(-1)) return clone(polar_factor(a.mT()).mT());
  const Tensor wide = a.to(DType::kFloat64);
  if (a.size(-2) == a.size(-1)) return square_polar_factor(wide).to(a.dtype());
  const auto [q, r] = qr(wide);
  return matmul(q, square_polar_factor(r)).to(a.dtype());
}

}  // namespace lamina
