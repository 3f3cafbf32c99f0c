// examples/pose_graph beside Ceres, with the same objective and start, on each g2o file that is
// named. See run_solvers.
#if __has_include(<ceres/ceres.h>)
#include <ceres/ceres.h>

#include <cstdio>
#include <filesystem>

#include "bench/rivals/timing.h"
#include "lamina/examples/pose_graph/g2o.h"

namespace {

template <int kSize>
struct Edge {
  template <class T>
  bool operator()(const T* first, const T* second, T* r) const {
    if constexpr (kSize == 3) {
      const T c = cos(first[2]);
      const T s = sin(first[2]);
      const T x = second[0] - first[0];
      const T y = second[1] - first[1];
      r[0] = root_tau * (c * x + s * y - measured[0]);
      r[1] = root_tau * (c * y - s * x - measured[1]);
      r[2] = root_8_kappa * sin((second[2] - first[2] - measured[2]) * 0.5);
    } else {
      using Vector = Eigen::Matrix<T, 3, 1>;
      const Eigen::Quaternion<T> turn(first + 3);
      Eigen::Map<Vector>{r} = root_tau * (turn.conjugate() * (Vector(second) - Vector(first)) -
                                          Eigen::Vector3d(measured).cast<T>());
      Eigen::Map<Vector>{r + 3} = root_8_kappa * (Eigen::Quaternion<T>(second + 3).conjugate() *
                                                  turn * Eigen::Quaterniond(measured + 3).cast<T>())
                                                     .vec();
    }
    return true;
  }

  const double* measured;
  double root_tau;
  double root_8_kappa;
};

template <int kSize>
ceres::Solver::Summary solve(const examples::PoseGraph& graph,
                             ceres::SparseLinearAlgebraLibraryType library) {
  std::vector<double> poses = graph.poses.to_vector<double>();
  const auto* from = graph.from.data_ptr<const int64_t>();
  const auto* to = graph.to.data_ptr<const int64_t>();
  const auto* weights = graph.weights.data_ptr<const double>();
  const auto* measured = graph.measured.data_ptr<const double>();
  ceres::Problem problem;
  for (int64_t k = 0; k < graph.from.size(0); ++k) {
    auto* edge = new Edge<kSize>{measured + k * kSize, std::sqrt(weights[2 * k]),
                                 std::sqrt(8 * weights[2 * k + 1])};
    problem.AddResidualBlock(new ceres::AutoDiffCostFunction < Edge<kSize>, kSize == 3 ? 3 : 6,
                             kSize, kSize > (edge), nullptr, &poses[from[k] * kSize],
                             &poses[to[k] * kSize]);
  }
  if constexpr (kSize == 7) {
    auto* manifold = new ceres::ProductManifold(new ceres::EuclideanManifold<3>(),
                                                new ceres::EigenQuaternionManifold());
    for (size_t i = 0; i < poses.size(); i += kSize) problem.SetManifold(&poses[i], manifold);
  }
  problem.SetParameterBlockConstant(poses.data());
  ceres::Solver::Options options;
  options.linear_solver_type = ceres::SPARSE_NORMAL_CHOLESKY;
  options.sparse_linear_algebra_library_type = library;
  options.max_num_iterations = 500;
  // The inverse of the example's damping.
  options.initial_trust_region_radius = 1e9;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  return summary;
}

}  // namespace

int main(int argc, char** argv) {
  lamina::set_num_threads(1);
  for (int i = 1; i < argc; ++i) {
    const examples::PoseGraph graph = read_g2o(examples::TextFile::open(argv[i])).graph;
    const auto compiled = lamina::compile([](const examples::PoseGraph& g) { return optimise(g); },
                                          {.fullgraph = true});
    lamina::Solution<lamina::Tensor> found;
    ceres::Solver::Summary peers[2];
    const auto own = [&] { found = compiled(graph); };
    const auto peer = graph.dims() == 2 ? solve<3> : solve<7>;
    const double first = least_times(1, {own})[0];
    const auto times = least_times(3, {own, [&] { peers[0] = peer(graph, ceres::SUITE_SPARSE); },
                                       [&] { peers[1] = peer(graph, ceres::EIGEN_SPARSE); }});
    std::printf("%s\n  Lamina         %8.1f ms, %3d steps, objective %.8g; first call %.0f ms\n",
                std::filesystem::path(argv[i]).filename().c_str(), times[0] * 1e3,
                found.steps.item<int>(), found.residual.item<double>(), first * 1e3);
    for (const int k : {0, 1}) {
      std::printf("  Ceres, %-7s %8.1f ms, %3zu steps, objective %.8g; ratio %.2f\n",
                  k == 0 ? "CHOLMOD" : "Eigen", times[k + 1] * 1e3, peers[k].iterations.size(),
                  2 * peers[k].final_cost, times[k + 1] / times[0]);
    }
  }
}
#endif
