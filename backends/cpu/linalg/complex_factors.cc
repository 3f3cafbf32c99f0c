// LU, QR, Hermitian eigenproblems and singular values of complex matrices. Reflections reduce the
// last two to real problems, which the real kernels solve.
#include "lamina/backends/cpu/linalg/complex_matrices.h"
#include "lamina/ops/linalg/complex_primitives.h"

// After the pool's specialisations.
#include <Eigen/Householder>

namespace lamina::internal::cpu {
namespace {

using RealMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// The unitary H with H x = (image, 0, 0, ...), where the image is real.
class Reflection {
 public:
  explicit Reflection(const Eigen::VectorXcd& x) : tail_(x.size() - 1) {
    ComplexMatrix scaled = x;
    const double unit = normalise(scaled);
    scaled.col(0).makeHouseholder(tail_, weight_, image);
    image *= unit;
  }

  // a = H a or Hᴴ a, on the last rows of `a`, from column `first` on.
  void on_rows(ComplexMatrix& a, int64_t first, bool adjoint = false) const {
    Eigen::VectorXcd work(a.cols());
    a.bottomRightCorner(tail_.size() + 1, a.cols() - first)
        .applyHouseholderOnTheLeft(tail_, adjoint ? std::conj(weight_) : weight_, work.data());
  }
  // a = a Hᴴ, on the last columns of `a`, from row `first` on.
  void on_columns(ComplexMatrix& a, int64_t first) const {
    Eigen::VectorXcd work(a.rows());
    a.bottomRightCorner(a.rows() - first, tail_.size() + 1)
        .applyHouseholderOnTheRight(tail_, std::conj(weight_), work.data());
  }

  double image = 0;

 private:
  Eigen::VectorXcd tail_;
  Complex weight_;
};

// The identity of this size with `corner` at its top left, with the reflections undone.
ComplexMatrix undone(const std::vector<Reflection>& reflections, int64_t rows, int64_t columns,
                     const RealMatrix& corner) {
  ComplexMatrix q = ComplexMatrix::Identity(rows, columns);
  q.topLeftCorner(corner.rows(), corner.cols()) = corner.cast<Complex>();
  for (auto h = reflections.rbegin(); h != reflections.rend(); ++h)
    h->on_rows(q, 0, /*adjoint=*/true);
  return q;
}

// The outputs of kEigh or kSvd for a square matrix.
std::vector<RealMatrix> real_factors(const Primitive& primitive, RealMatrix& a, Factors factors) {
  const Tensor operand =
      Dense::borrow({{a.rows(), a.cols()}, DType::kFloat64}, {a.cols(), 1}, a.data());
  const int64_t side = factors == Factors::kNone ? 0 : a.rows();
  TypeList types(primitive.output_count, {{side, side}, DType::kFloat64});
  types[0].shape = {a.rows()};
  std::vector<RealMatrix> results;
  for (const Tensor& x : execute_all({primitive, {operand}, FactorAttributes{factors}}, types)) {
    const Dense& dense = *as_dense(x);
    results.emplace_back(
        Eigen::Map<RealMatrix>(dense.data<double>(), dense.size(0), dense.dim() == 1 ? 1 : side));
  }
  return results;
}

ComplexFactors lu_of(ComplexMatrix& a) {
  ComplexMatrix pivots(std::min(a.rows(), a.cols()), 1);
  for (int64_t k = 0; k < pivots.size(); ++k) {
    const int64_t below = a.rows() - k - 1;
    const int64_t right = a.cols() - k - 1;
    int64_t best = 0;
    const auto column = a.col(k).tail(below + 1);
    (column.real().cwiseAbs() + column.imag().cwiseAbs()).maxCoeff(&best);
    a.row(k).swap(a.row(k + best));
    pivots(k) = static_cast<double>(k + best + 1);
    for (int64_t i = k + 1; i < a.rows() && a(k, k) != 0.0; ++i) a(i, k) /= a(k, k);
    for (int64_t j = k + 1; j <= k + right; ++j)
      a.col(j).tail(below) -= a.col(k).tail(below) * a(k, j);
  }
  return {a, pivots};
}

ComplexFactors qr_of(ComplexMatrix& a, Factors factors) {
  if (!a.allFinite()) return {};
  const int64_t k = std::min(a.rows(), a.cols());
  std::vector<Reflection> reflections;
  for (int64_t j = 0; j < k; ++j) {
    const Reflection& h = reflections.emplace_back(a.col(j).tail(a.rows() - j));
    h.on_rows(a, j + 1);
    a.col(j).tail(a.rows() - j).setZero();
    a(j, j) = h.image;
  }
  const int64_t kept = factors == Factors::kComplete ? a.rows() : k;
  return {undone(reflections, a.rows(), kept, {}), a.topRows(kept)};
}

ComplexFactors eigh_of(const ComplexMatrix& lower, Factors factors) {
  ComplexMatrix a = lower.selfadjointView<Eigen::Lower>();
  a.diagonal().imag().setZero();
  if (!a.allFinite()) return {};
  const double unit = normalise(a);
  const int64_t n = a.rows();
  RealMatrix tridiagonal = RealMatrix::Zero(n, n);
  std::vector<Reflection> reflections;
  for (int64_t j = 0; j + 1 < n; ++j) {
    const Reflection& h = reflections.emplace_back(a.col(j).tail(n - j - 1));
    h.on_rows(a, j + 1);
    h.on_columns(a, j + 1);
    tridiagonal(j + 1, j) = h.image;
  }
  tridiagonal.diagonal() = a.diagonal().real();
  const std::vector<RealMatrix> real = real_factors(kEigh, tridiagonal, factors);
  ComplexFactors out = {(real[0] * unit).cast<Complex>()};
  if (factors == Factors::kNone) return out;
  ComplexMatrix& v = out.emplace_back(undone(reflections, n, n, real[1]));
  for (int64_t j = 0; j < n; ++j) fix_phase(v.col(j));
  return out;
}

// For a matrix that is not wide.
ComplexFactors tall_svd_of(ComplexMatrix& a, Factors factors) {
  const double unit = normalise(a);
  const int64_t m = a.rows();
  const int64_t n = a.cols();
  RealMatrix bidiagonal = RealMatrix::Zero(n, n);
  std::vector<Reflection> left;
  std::vector<Reflection> right;
  for (int64_t j = 0; j < n; ++j) {
    left.emplace_back(a.col(j).tail(m - j)).on_rows(a, j + 1);
    bidiagonal(j, j) = left.back().image;
    if (j + 1 == n) break;
    right.emplace_back(a.row(j).tail(n - j - 1).adjoint()).on_columns(a, j + 1);
    bidiagonal(j, j + 1) = right.back().image;
  }
  const std::vector<RealMatrix> real = real_factors(kSvd, bidiagonal, factors);
  if (factors == Factors::kNone) return {(real[0] * unit).cast<Complex>()};
  return {(real[0] * unit).cast<Complex>(),
          undone(left, m, factors == Factors::kComplete ? m : n, real[1]),
          undone(right, n, n, real[2])};
}

ComplexFactors svd_of(ComplexMatrix& a, Factors factors) {
  if (!a.allFinite()) return {};
  const bool is_wide = a.cols() > a.rows();
  if (is_wide) a.adjointInPlace();
  ComplexFactors out = tall_svd_of(a, factors);
  if (factors == Factors::kNone) return out;
  if (is_wide) out[1].swap(out[2]);
  for (int64_t j = 0; j < a.cols(); ++j) out[1].col(j) *= fix_phase(out[2].col(j));
  return out;
}

template <auto kFactorise>
void kernel(const KernelCall& call) {
  factorise_each(
      call, [&](ComplexMatrix& a) { return kFactorise(a, call.get<FactorAttributes>().factors); });
}

LAMINA_REGISTERS_KERNELS void register_complex_factors() {
  register_kernel(DeviceType::kCpu, kComplexLu,
                  [](const KernelCall& call) { factorise_each(call, lu_of); });
  register_kernel(DeviceType::kCpu, kComplexQr, kernel<qr_of>);
  register_kernel(DeviceType::kCpu, kComplexEigh, kernel<eigh_of>);
  register_kernel(DeviceType::kCpu, kComplexSvd, kernel<svd_of>);
}

}  // namespace
}  // namespace lamina::internal::cpu
