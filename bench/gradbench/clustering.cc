// kmeans and gmm.
#include <cmath>
#include <numbers>

#include "bench/gradbench/task.h"

namespace gradbench {
namespace {

using namespace lamina;  // NOLINT(google-build-using-namespace)

Tensor kmeans_cost(const Tensor& centroids, const Tensor& points) {
  // The squared distances, less what is the same for all centroids, and halved.
  const Tensor distances = sum(square(centroids), 1) / 2 - matmul(points, centroids.t());
  return sum(square(points - centroids[argmin(distances, 1)]));
}

struct Prior {
  double gamma;
  int64_t m;
};

double log_multivariate_gamma(double a, int64_t dims) {
  double total = static_cast<double>(dims * (dims - 1)) / 4 * std::log(std::numbers::pi);
  for (int64_t j = 0; j < dims; ++j) total += std::lgamma(a - static_cast<double>(j) / 2);
  return total;
}

// Lower triangular matrices, from their diagonals and what lies below, column by column.
Tensor triangles(const Tensor& diagonals, const Tensor& below) {
  const int64_t d = diagonals.size(1);
  const Tensor row = arange(d).unsqueeze(1);
  const Tensor column = arange(d);
  const Tensor in_below =
      d + 1 + column * (d - 1) - floor_divide(column * (column + 1), 2) + row - 1;
  const Tensor places = where(row > column, in_below, where(row == column, row + 1, 0));
  const Tensor entries = cat({zeros_like(diagonals.slice(1, 0, 1)), diagonals, below}, 1);
  return index_select(entries, 1, places.flatten()).view({-1, d, d});
}

// The log posterior of a Gaussian mixture, with a Wishart prior on each inverse covariance Q'Q.
Tensor log_posterior(const Tensors& parameters, const Tensor& x, Prior prior) {
  const auto& [alpha, mu, q, l] =
      std::tie(parameters[0], parameters[1], parameters[2], parameters[3]);
  const auto n = static_cast<double>(x.size(0));
  const auto d = static_cast<double>(x.size(1));
  const Tensor factors = triangles(exp(q), l);
  const Tensor whitened = matmul(factors, x.t()) - matmul(factors, mu.unsqueeze(2));
  const Tensor exponents = (alpha + sum(q, 1)).unsqueeze(1) - sum(square(whitened), 1) / 2;
  const Tensor likelihood = sum(logsumexp(exponents, 0)) - n * logsumexp(alpha) -
                            n * d / 2 * std::log(2 * std::numbers::pi);
  const double freedom = d + static_cast<double>(prior.m) + 1;
  const double normaliser = freedom * d * std::log(prior.gamma / std::numbers::sqrt2) -
                            log_multivariate_gamma(freedom / 2, x.size(1));
  return likelihood + prior.m * sum(q) - prior.gamma * prior.gamma / 2 * sum(square(factors)) +
         static_cast<double>(alpha.size(0)) * normaliser;
}

}  // namespace

Task kmeans(const std::string& function, const Input& input) {
  const Tensor points = input.numbers("/points", {-1, -1});
  const Tensors arguments = {input.numbers("/centroids", {-1, points.size(1)}), points};
  if (function == "cost")
    return {arguments, [](const Tensors& a) { return Tensors{kmeans_cost(a[0], a[1])}; }};
  // Newton's direction. The Hessian is diagonal, so its product with ones gives all of it.
  return {arguments, [](const Tensors& a) {
            const auto slope = [&](const Tensor& centroids) {
              return grad(kmeans_cost)(centroids, a[1]);
            };
            const auto [gradient, curvature] = jvp(slope, a[0], ones_like(a[0]));
            return Tensors{gradient / curvature};
          }};
}

Task gmm(const std::string& function, const Input& input) {
  const SymInt d = input.count("/d");
  const SymInt k = input.count("/k");
  const Prior prior = {input.numbers("/gamma", {}).item<double>(), input.count("/m", 0)};
  const Tensors arguments = {input.numbers("/alpha", {k}), input.numbers("/mu", {k, d}),
                             input.numbers("/q", {k, d}), input.numbers("/l", {k, d * (d - 1) / 2}),
                             input.numbers("/x", {input.count("/n"), d})};
  const auto objective = [prior](const Tensors& parameters, const Tensor& x) {
    return log_posterior(parameters, x, prior);
  };
  if (function == "objective")
    return {arguments, [=](const Tensors& a) { return Tensors{objective(a, a[4])}; }};
  return {arguments,
          [=](const Tensors& a) { return grad(objective)(Tensors(a.begin(), a.end() - 1), a[4]); },
          [](const Tensors& y) {
            return Output{{"/alpha", y[0]}, {"/mu", y[1]}, {"/q", y[2]}, {"/l", y[3]}};
          }};
}

}  // namespace gradbench
