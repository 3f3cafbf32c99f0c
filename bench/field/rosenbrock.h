// An adaptive Rosenbrock method, as a user would write it.
#pragma once

#include "bench/field/harness.h"

namespace lamina {

constexpr double kRtol = 1e-5, kAtol = 1e-10;

struct Problem {
  std::string name;
  Tensor (*f)(const Tensor&, const Tensor&);
  double t_end;
  std::vector<double> y0, k;
};

// y(t_end), for the logarithms of the rates.
inline Tensor integrate(const Problem& p, const Tensor& log_k, const WhileOptions& options = {}) {
  const double d = 1 / (2 + std::sqrt(2.0)), e32 = 6 + std::sqrt(2.0);
  const Tensor k = exp(log_k), y0 = tensor(p.y0);
  const auto f = [&](const Tensor& y) { return p.f(y, k); };
  const auto [t, h, y, n] = while_loop(
      [&](const Tensor& t, const Tensor&, const Tensor&, const Tensor&) { return t < p.t_end; },
      [&](const Tensor& t, const Tensor& trial, const Tensor& y, const Tensor& n) {
        const Tensor h = minimum(trial, p.t_end - t);
        const Tensor w = eye(y.size(0), f64) - h * d * jacfwd(f)(y);
        const Tensor f0 = f(y), k1 = solve(w, f0);
        const Tensor f1 = f(y + 0.5 * h * k1), k2 = solve(w, f1 - k1) + k1;
        const Tensor next = y + h * k2, k3 = solve(w, f(next) - e32 * (k2 - f1) - 2 * (k1 - f0));
        const Tensor scaled =
            h / 6 * (k1 - 2 * k2 + k3) / (kAtol + kRtol * maximum(abs(y), abs(next)));
        const Tensor error = sqrt(mean(square(scaled))).detach(), ok = error <= 1;
        return std::tuple(where(ok, t + h, t), h * clamp(0.9 * pow(error, -1.0 / 3), 0.2, 5.0),
                          where(ok, next, y), n + 1);
      },
      std::tuple(zeros({}, f64), full({}, 1e-6, f64), y0, tensor(0)), options);
  return y;
}

inline void bench_problem(const Problem& p) {
  const Tensor log_k = log(tensor(p.k)), many = log_k + 0.1 * noise({1024, log_k.size(0)}, 1, f64);
  const auto value = [&](const Tensor& x) { return integrate(p, x); };
  bench_compiled(p.name, value, log_k);
  bench_compiled(p.name + "_jacfwd", jacfwd(value), log_k);
  bench_compiled(p.name + "_grad",
                 grad([&](const Tensor& x) { return integrate(p, x, {.max_steps = 1024})[0]; }),
                 log_k);
  bench_compiled(p.name + "_1024", vmap(value), many);
}

}  // namespace lamina
