// particle and saddle: gradient descent on functions that take derivatives themselves. A function's
// name gives the mode of the outer derivative and then of the inner, as f or r.
#include <cmath>

#include "bench/gradbench/task.h"

namespace gradbench {
namespace {

using namespace lamina;  // NOLINT(google-build-using-namespace)
using Function = std::function<Tensor(const Tensor&)>;

constexpr double kTolerance = 1e-5;
// A loop that has not converged by then gives NaN.
constexpr int64_t kMostSteps = 1000;

Function gradient_of(char mode, const Function& f) {
  if (mode == 'r') return grad(f);
  return jacfwd(f);
}

Tensor length(const Tensor& x) { return sqrt(sum(square(x))); }

struct Descent {
  Tensor x, value, slope, rate, streak;
};
LAMINA_TREE(Descent, x, value, slope, rate, streak);

// The rate doubles after ten good steps in a row, and halves after a bad one.
Tensor minimise(char mode, const Function& f, const Tensor& start) {
  const Function gradient = gradient_of(mode, f);
  const auto goes_on = [](const Descent& d) {
    return logical_and(length(d.slope) > kTolerance, length(d.rate * d.slope) > kTolerance);
  };
  const auto step = [&](const Descent& d) {
    const Tensor x = d.x - d.rate * d.slope;
    const Tensor value = f(x);
    const Tensor tenth = d.streak == 9;
    return cond(
        value < d.value,
        [&] {
          return Descent{x, value, gradient(x), where(tenth, d.rate * 2, d.rate),
                         where(tenth, 0, d.streak + 1)};
        },
        [&] {
          return Descent{d.x, d.value, d.slope, d.rate / 2, zeros_like(d.streak)};
        });
  };
  const Descent first = {start, f(start), gradient(start), full({}, 1e-5, start.options()),
                         tensor(0)};
  const Descent last = while_loop(goes_on, step, first, {.max_steps = kMostSteps});
  return where(goes_on(last), NAN, last.x);
}

// The square of where a charged particle crosses the x axis, when one of two fixed charges is moved
// down by w. Its path is found by Euler's method.
Tensor miss(char mode, const Tensor& w) {
  constexpr double kInterval = 0.1;
  const auto vector = [&](double x, double y) { return tensor({x, y}, w.options()); };
  const Function force = gradient_of(mode, [&](const Tensor& x) {
    return -1 / length(x - (vector(10, 10) - w * vector(0, 1))) - 1 / length(x - vector(10, 0));
  });
  const auto stays_above = [](const Tensor& x, const Tensor& v) {
    return x[1] + kInterval * v[1] > 0;
  };
  const auto step = [&](const Tensor& x, const Tensor& v) {
    return std::tuple(x + kInterval * v, v + kInterval * force(x));
  };
  const auto [x, v] = while_loop(stays_above, step, std::tuple(vector(0, 8), vector(0.75, 0)),
                                 {.max_steps = kMostSteps});
  return where(stays_above(x, v), NAN, square(x[0] - x[1] / v[1] * v[0]));
}

Tensor saddle_point(char outer, char inner, const Tensor& start) {
  const auto height = [](const Tensor& x, const Tensor& y) {
    return sum(square(x)) - sum(square(y));
  };
  const auto best_reply = [&](char mode, const Tensor& x) {
    return minimise(
        mode, [&](const Tensor& y) { return -height(x, y); }, start);
  };
  const Tensor x = minimise(
      outer, [&](const Tensor& p) { return height(p, best_reply(inner, p)); }, start);
  return cat({x, best_reply(outer, x)});
}

}  // namespace

Task particle(const std::string& function, const Input& input) {
  return {{input.numbers("/w", {})}, [function](const Tensors& a) {
            return Tensors{minimise(
                function[0], [&](const Tensor& w) { return miss(function[1], w); }, a[0])};
          }};
}

Task saddle(const std::string& function, const Input& input) {
  return {{input.numbers("/start", {2})}, [function](const Tensors& a) {
            return Tensors{saddle_point(function[0], function[1], a[0])};
          }};
}

}  // namespace gradbench
