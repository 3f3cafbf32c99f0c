// Two problems of the Test Set for IVP Solvers.
#include "bench/field/rosenbrock.h"

using namespace lamina;

Tensor rober(const Tensor& y, const Tensor& k) {
  return stack({-k[0] * y[0] + k[2] * y[1] * y[2],
                k[0] * y[0] - k[1] * y[1] * y[1] - k[2] * y[1] * y[2], k[1] * y[1] * y[1]});
}

Tensor hires(const Tensor& y, const Tensor& k) {
  return stack({-k[0] * y[0] + k[1] * y[1] + k[5] * y[2] + k[9], k[0] * y[0] - (k[1] + k[2]) * y[1],
                -(k[5] + k[0]) * y[2] + k[1] * y[3] + k[4] * y[4],
                k[2] * y[1] + k[0] * y[2] - (k[3] + k[1]) * y[3],
                -(k[4] + k[0]) * y[4] + k[1] * (y[5] + y[6]),
                -k[6] * y[5] * y[7] + k[7] * y[3] + k[0] * y[4] - k[1] * y[5] + k[7] * y[6],
                k[6] * y[5] * y[7] - (k[1] + k[7] + k[8]) * y[6],
                -k[6] * y[5] * y[7] + (k[1] + k[7] + k[8]) * y[6]});
}

int main(int argc, char** argv) {
  start(argc, argv);
  bench_problem({"rober", rober, 100000000000.0, {1.0, 0.0, 0.0}, {0.04, 30000000.0, 10000.0}});
  bench_problem({"hires",
                 hires,
                 321.8122,
                 {1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0057},
                 {1.71, 0.43, 8.32, 0.69, 0.035, 8.32, 280.0, 0.69, 0.69, 0.0007}});
}
