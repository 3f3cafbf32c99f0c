// The evals that are a function of one tensor, and its gradient.
#include "bench/gradbench/task.h"

namespace gradbench {
namespace {

using namespace lamina;  // NOLINT(google-build-using-namespace)
using Function = std::function<Tensor(const Tensor&)>;

Task value_or_gradient(bool value, const Function& f, const Tensor& x) {
  const Function chosen = value ? f : grad(f);
  return {{x}, [chosen](const Tensors& a) { return Tensors{chosen(a[0])}; }};
}

// Half the squared distance between a polynomial and the sign function, at n points of [-1, 1].
Tensor fitting_error(const Tensor& coefficients, int64_t n) {
  const Tensor t = arange(n, coefficients.options()) * 2 / (n - 1) - 1;
  Tensor polynomial = coefficients[-1];
  for (int64_t j = coefficients.size(0) - 2; j >= 0; --j)
    polynomial = polynomial * t + coefficients[j];
  return sum(square(sign(t) - polynomial)) / 2;
}

// Row j lists the columns but for j.
Tensor other_columns(int64_t size) {
  const Tensor k = arange(size - 1);
  return k + (k >= arange(size).unsqueeze(1));
}

// Of each of a stack of matrices, by minors along the first row. No minor is shared, so this takes
// the same factorial number of products as the recursion on scalars.
Tensor expansion(const Tensor& a) {
  // All the minors of a larger matrix at once would not fit the cache.
  constexpr int64_t kLargestAtOnce = 8;
  const int64_t size = a.size(-1);
  if (size == 1) return a.flatten();
  const Tensor factors = a.select(1, 0) * (1 - 2 * remainder(arange(size), 2));
  const Tensor below = a.slice(1, 1);
  if (size > kLargestAtOnce) {
    const auto add_term = [&](const Tensor& total, const std::tuple<Tensor, Tensor>& term) {
      const auto& [factor, columns] = term;
      return std::tuple(total + factor * expansion(index_select(below, 2, columns)), std::tuple());
    };
    return std::get<0>(scan(add_term, zeros({a.size(0)}, a.options()),
                            std::tuple(factors.t(), other_columns(size))));
  }
  const Tensor minors =
      index_select(below, 2, other_columns(size).flatten()).unflatten(2, {size, size - 1});
  return sum(factors * expansion(minors.transpose(1, 2).flatten(0, 1)).view({-1, size}), 1);
}

// y(2), where y(0) = 0, y[0]' = x[0] and y[i]' = x[i] y[i - 1], by the classical Runge-Kutta
// method.
Tensor integrate(const Tensor& x, int64_t steps) {
  const double h = 2.0 / static_cast<double>(steps);
  const auto slope = [&](const Tensor& y) {
    return x * cat({ones({1}, y.options()), y.slice(0, 0, -1)});
  };
  const auto step = [&](const Tensor& y, std::tuple<>) {
    const Tensor k1 = slope(y);
    const Tensor k2 = slope(y + h / 2 * k1);
    const Tensor k3 = slope(y + h / 2 * k2);
    const Tensor k4 = slope(y + h * k3);
    return std::tuple(y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), std::tuple());
  };
  return std::get<0>(scan(step, zeros_like(x), std::tuple(), {.length = steps}));
}

}  // namespace

Task hello(const std::string& function, const Input& input) {
  return value_or_gradient(
      function == "square", [](const Tensor& x) { return x * x; }, input.numbers("", {}));
}

Task llsq(const std::string& function, const Input& input) {
  const int64_t n = input.count("/n", 2);
  return value_or_gradient(
      function == "primal", [n](const Tensor& x) { return fitting_error(x, n); },
      input.numbers("/x", {-1}));
}

Task lse(const std::string& function, const Input& input) {
  return value_or_gradient(
      function == "primal", [](const Tensor& x) { return logsumexp(x); },
      input.numbers("/x", {-1}));
}

Task det(const std::string& function, const Input& input) {
  const SymInt size = input.count("/ell");
  return value_or_gradient(
      function == "primal",
      [size](const Tensor& a) {
        return expansion(a.view({1, size, size}))[0];
      },
      input.numbers("/A", {size * size}));
}

Task ode(const std::string& function, const Input& input) {
  const int64_t steps = input.count("/s");
  const bool whole = function == "primal";
  return value_or_gradient(
      whole,
      [=](const Tensor& x) -> Tensor {
        const Tensor y = integrate(x, steps);
        return whole ? y : y[-1];
      },
      input.numbers("/x", {-1}));
}

}  // namespace gradbench
