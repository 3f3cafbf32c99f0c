// A Riccati pass and an extended Kalman filter, beside the same in fixed-size Eigen.
#include <Eigen/Dense>
#include <unsupported/Eigen/AutoDiff>

#include "bench/field/harness.h"

using namespace lamina;

// The feedback gains of a time-varying LQR problem with unit weights.
Tensor riccati(const Tensor& dynamics, const Tensor& controls) {
  const Tensor Q = eye(dynamics.size(1), f64), R = eye(controls.size(2), f64);
  const auto back = [&](const Tensor& value, const std::tuple<Tensor, Tensor>& in) {
    const auto& [A, B] = in;
    const Tensor VA = mm(value, A), Qux = mm(B.t(), VA), Quu = R + mm(B.t(), mm(value, B));
    const Tensor K = -cholesky_solve(Qux, cholesky(Quu)), next = Q + mm(A.t(), VA) + mm(Qux.t(), K);
    return std::tuple(0.5 * (next + next.t()), K);
  };
  return std::get<1>(scan(back, Q, std::tuple(dynamics, controls), {.reverse = true}));
}

template <int N, int M>
void bench_riccati() {
  using namespace Eigen;
  constexpr int kSteps = 100;
  const Tensor dynamics = eye(N, f64) + 0.05 * noise({kSteps, N, N}, 1, f64),
               controls = 0.1 * noise({kSteps, N, M}, 2, f64);
  const std::string name = "riccati_" + std::to_string(N);
  bench_compiled(name, riccati, dynamics, controls);

  std::vector<Matrix<double, N, N>> A;
  std::vector<Matrix<double, N, M>> B;
  for (int t = 0; t < kSteps; ++t) {
    A.emplace_back(dynamics[t].t().contiguous().data_ptr<const double>());
    B.emplace_back(controls[t].t().contiguous().data_ptr<const double>());
  }
  bench(name + ".hand", [&] {
    Matrix<double, N, N> V = Matrix<double, N, N>::Identity();
    double total = 0;
    for (int t = kSteps - 1; t >= 0; --t) {
      const Matrix<double, N, N> VA = V * A[t];
      const Matrix<double, M, N> Qux = B[t].transpose() * VA;
      Matrix<double, M, M> Quu = B[t].transpose() * (V * B[t]);
      Quu.diagonal().array() += 1;
      const Matrix<double, M, N> K = -Quu.llt().solve(Qux);
      Matrix<double, N, N> next = A[t].transpose() * VA + Qux.transpose() * K;
      next.diagonal().array() += 1;
      V = 0.5 * (next + next.transpose());
      total += K.cwiseAbs().sum();
    }
    return total;
  });
}

// A unicycle with five states, which measures its range to three beacons.
constexpr int T = 10000;
constexpr double h = 0.01, kBeacons[3][2] = {{10, 0}, {-10, 5}, {0, -10}};

Tensor motion(const Tensor& x) {
  return x + h * stack({x[3] * cos(x[2]), x[3] * sin(x[2]), x[4], 0 * x[3], 0 * x[4]});
}
Tensor ranges(const Tensor& x) {
  return sqrt(
      sum(square(tensor({{10.0, 0.0}, {-10.0, 5.0}, {0.0, -10.0}}, f64) - x.slice(0, 0, 2)), 1));
}
Tensor first_state() { return tensor({0.0, 0.0, 0.0, 1.0, 0.3}, f64); }

Tensor log_likelihood(const Tensor& log_noise, const Tensor& zs) {
  const Tensor Q = diag(exp(log_noise.slice(0, 0, 5))), R = diag(exp(log_noise.slice(0, 5)));
  const auto update = [&](const std::tuple<Tensor, Tensor>& belief, const Tensor& z) {
    const auto& [mean, covariance] = belief;
    const Tensor F = jacfwd(motion)(mean), x = motion(mean), P = mm(mm(F, covariance), F.t()) + Q;
    const Tensor H = jacfwd(ranges)(x), y = z - ranges(x), HP = mm(H, P),
                 L = cholesky(mm(HP, H.t()) + R);
    const Tensor solved = cholesky_solve(cat({y.unsqueeze(1), HP}, 1), L),
                 next = P - mm(HP.t(), solved.slice(1, 1));
    return std::tuple(std::tuple(x + mv(HP.t(), solved.select(1, 0)), 0.5 * (next + next.t())),
                      -0.5 * dot(y, solved.select(1, 0)) - sum(log(diagonal(L))));
  };
  return sum(std::get<1>(scan(update, std::tuple(first_state(), eye(5, f64)), zs)));
}

template <class S>
S eigen_log_likelihood(const Eigen::Vector<S, 8>& log_noise, const double* zs) {
  using namespace Eigen;
  using std::cos, std::sin, std::sqrt, std::log, std::exp;
  Vector<S, 8> noise;
  for (int i = 0; i < 8; ++i) noise[i] = exp(log_noise[i]);
  Vector<S, 5> x = Vector<double, 5>(0, 0, 0, 1, 0.3).cast<S>();
  Matrix<S, 5, 5> P = Matrix<S, 5, 5>::Identity();
  S total(0);
  for (int t = 0; t < T; ++t) {
    const S c = cos(x[2]), s = sin(x[2]);
    Matrix<S, 5, 5> F = Matrix<S, 5, 5>::Identity();
    F(0, 2) = -h * x[3] * s;
    F(1, 2) = h * x[3] * c;
    F(0, 3) = h * c;
    F(1, 3) = h * s;
    F(2, 4) = h;
    x[0] += h * x[3] * c;
    x[1] += h * x[3] * s;
    x[2] += h * x[4];
    P = F * P * F.transpose();
    P.diagonal() += noise.template head<5>();
    Matrix<S, 3, 5> H = Matrix<S, 3, 5>::Zero();
    Vector<S, 3> y;
    for (int i = 0; i < 3; ++i) {
      const S a = x[0] - kBeacons[i][0], b = x[1] - kBeacons[i][1], r = sqrt(a * a + b * b);
      H(i, 0) = a / r;
      H(i, 1) = b / r;
      y[i] = zs[3 * t + i] - r;
    }
    const Matrix<S, 3, 5> HP = H * P;
    Matrix<S, 3, 3> C = HP * H.transpose();
    C.diagonal() += noise.template tail<3>();
    const Matrix<S, 3, 3> W = C.inverse();
    const Vector<S, 3> Wy = W * y;
    total -= 0.5 * (y.dot(Wy) + log(C.determinant()));
    x += HP.transpose() * Wy;
    const Matrix<S, 5, 5> next = P - HP.transpose() * (W * HP);
    P = (next + next.transpose()) * S(0.5);
  }
  return total;
}

void bench_filter() {
  const auto move = [](const Tensor& x, None) { return std::tuple(motion(x), ranges(motion(x))); };
  const Tensor zs = std::get<1>(scan(move, first_state(), None(), {.length = T})) +
                    0.1 * noise({T, 3}, 3, f64),
               levels = full({8}, -5.0, f64);
  bench_compiled("ekf", log_likelihood, levels, zs);
  bench_compiled("ekf_grad", grad(log_likelihood), levels, zs);

  using Dual = Eigen::AutoDiffScalar<Eigen::Vector<double, 8>>;
  Eigen::Vector<Dual, 8> duals;
  for (int i = 0; i < 8; ++i) duals[i] = Dual(-5, 8, i);
  const double* measured = zs.data_ptr<const double>();
  bench("ekf.hand", [&] {
    return eigen_log_likelihood<double>(Eigen::Vector<double, 8>::Constant(-5), measured);
  });
  bench("ekf_grad.hand", [&]() -> double {
    return eigen_log_likelihood(duals, measured).derivatives().cwiseAbs().sum();
  });
}

int main(int argc, char** argv) {
  start(argc, argv);
  bench_riccati<4, 1>();
  bench_riccati<12, 4>();
  bench_filter();
}
