// Eigenvalues and eigenvectors of general matrices, by Eigen's Schur decompositions.
#include <numeric>

#include "lamina/backends/cpu/linalg/complex_matrices.h"
#include "lamina/ops/linalg/complex_primitives.h"

// After the pool's specialisations.
#include <Eigen/Eigenvalues>

namespace lamina::internal::cpu {
namespace {

// Replaces `a` by D⁻¹ a D, whose rows and columns are of like sizes, and returns D. Eigen does not
// balance, and without it a companion matrix loses most of its digits.
Eigen::VectorXd balance(ComplexMatrix& a) {
  constexpr int kMostSweeps = 100;
  Eigen::VectorXd scales = Eigen::VectorXd::Ones(a.rows());
  bool changed = true;
  for (int sweep = 0; changed && sweep < kMostSweeps; ++sweep) {
    changed = false;
    for (int64_t i = 0; i < a.rows(); ++i) {
      // Counting the diagonal spares a nearly triangular matrix, whose vectors would suffer.
      const double column = a.col(i).norm();
      const double row = a.row(i).norm();
      if (column == 0 || row == 0) continue;
      const double factor = std::ldexp(1.0, (std::ilogb(row) - std::ilogb(column)) / 2);
      if (column * factor + row / factor >= 0.95 * (column + row)) continue;
      a.col(i) *= factor;
      a.row(i) /= factor;
      scales[i] *= factor;
      changed = true;
    }
  }
  return scales;
}

template <class Solver>
ComplexFactors solved(const Solver& solver, bool vectors) {
  if (solver.info() != Eigen::Success) return {};
  return {solver.eigenvalues(), vectors ? ComplexMatrix(solver.eigenvectors()) : ComplexMatrix()};
}

ComplexFactors eig_of(ComplexMatrix& a, bool vectors) {
  if (!a.allFinite()) return {};
  const int64_t n = a.rows();
  const double unit = normalise(a);
  if (a.isZero(0)) return {ComplexMatrix::Zero(n, 1), ComplexMatrix::Identity(n, n)};
  const Eigen::VectorXd scales = balance(a);
  // A real matrix gets real eigenvalues that are exactly so, and exact conjugate pairs.
  const ComplexFactors found =
      a.imag().isZero(0) ? solved(Eigen::EigenSolver<Eigen::MatrixXd>(a.real(), vectors), vectors)
                         : solved(Eigen::ComplexEigenSolver<ComplexMatrix>(a, vectors), vectors);
  if (found.empty() || !found[0].allFinite()) return {};
  std::vector<int64_t> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, {}, [&](int64_t i) { return std::tuple(found[0](i).real(), found[0](i).imag(), i); });
  ComplexFactors out = {ComplexMatrix(n, 1), ComplexMatrix(n, vectors ? n : 0)};
  for (int64_t j = 0; j < n; ++j) {
    out[0](j) = found[0](order[j]) * unit;
    if (!vectors) continue;
    out[1].col(j) = found[1].col(order[j]).cwiseProduct(scales);
    out[1].col(j).stableNormalize();
    fix_phase(out[1].col(j));
  }
  return out;
}

void eig(const KernelCall& call) {
  const bool vectors = call.get<FactorAttributes>().factors != Factors::kNone;
  factorise_each(call, [&](ComplexMatrix& a) { return eig_of(a, vectors); });
}

LAMINA_REGISTERS_KERNELS void register_eig() { register_kernel(DeviceType::kCpu, kEig, eig); }

}  // namespace
}  // namespace lamina::internal::cpu
