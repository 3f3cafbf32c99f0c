// Log densities and their gradients.
#include "bench/field/harness.h"

using namespace lamina;

// GARCH(1, 1), by unconstrained parameters.
Tensor garch(const Tensor& theta, const Tensor& y) {
  const Tensor mu = theta[0], a0 = exp(theta[1]), a1 = sigmoid(theta[2]),
               b1 = (1 - a1) * sigmoid(theta[3]);
  const auto step = [&](const Tensor& v, const Tensor& x) {
    return std::tuple(a0 + a1 * square(x - mu) + b1 * v, v);
  };
  const Tensor v = std::get<1>(scan(step, ones({}, f64), y));
  return -0.5 * sum(log(v) + square(y - mu) / v) - 0.5 * sum(square(theta));
}
// The forward algorithm. `theta` is [K, K + 1]: transition logits, then means.
Tensor hmm(const Tensor& theta, const Tensor& y) {
  const Tensor log_a = log_softmax(theta[{Slice(), Slice({}, -1)}], 1), mu = theta[{Slice(), -1}];
  const auto step = [&](const Tensor& alpha, const Tensor& x) {
    return std::tuple(logsumexp(alpha.unsqueeze(1) + log_a, 0) - 0.5 * square(x - mu),
                      std::tuple());
  };
  return logsumexp(std::get<0>(scan(step, zeros_like(mu), y)));
}

int main(int argc, char** argv) {
  start(argc, argv);
  const Tensor y = 2 * noise({1000}, 1, f64), theta = 0.1 * noise({4}, 2, f64);
  bench_compiled("garch_grad", value_and_grad(garch), theta, y);
  for (int k : {4, 16, 32})
    bench_compiled("hmm_grad_" + std::to_string(k), value_and_grad(hmm), noise({k, k + 1}, 3, f64),
                   y);
}
