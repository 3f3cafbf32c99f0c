// The kernels that rest on reflections and rotations: eigenvalues, QR and singular values.
#include <cmath>

#include <Eigen/Eigenvalues>
#include <Eigen/QR>

#include "lamina/backends/cpu/linalg/batch.h"

namespace lamina::internal::cpu {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

// A power of two near `largest`. Dividing by it is exact, and keeps sums of squares in range.
double unit_for(double largest) {
  return largest == 0 ? 1 : std::ldexp(1.0, std::max(std::ilogb(largest), -1000));
}

// The sign of a column's largest component. Rounding does not decide between equal ones.
double leading_sign(const Matrix& vectors, int64_t column) {
  double leader = 0;
  for (const double x : vectors.col(column)) {
    if (std::abs(x) > std::abs(leader) * (1 + 1e-9)) leader = x;
  }
  return leader < 0 ? -1 : 1;
}

// The first `columns` of the product of the Householder reflections that are stored below the
// diagonal of `vectors`, or with a `shift`, that many rows lower.
Matrix reflections(const Matrix& vectors, const Vector& coefficients, int64_t columns,
                   int64_t shift = 0) {
  Matrix q = Matrix::Identity(vectors.rows(), columns);
  const int64_t count = coefficients.size() - shift;
  if (count > 0) {
    Eigen::householderSequence(vectors, coefficients)
        .setLength(count)
        .setShift(shift)
        .applyThisOnTheLeft(q);
  }
  return q;
}

void eigh_kernel(const KernelCall& call) {
  const bool with_vectors = call.get<FactorAttributes>().factors != Factors::kNone;
  const MatrixBatch batch(call);
  Matrix a;
  Eigen::SelfAdjointEigenSolver<Matrix> solver;
  for (int64_t i = 0; i < batch.size(); ++i) {
    batch.load(i, 0, a);
    a.triangularView<Eigen::StrictlyUpper>().setZero();
    if (!a.allFinite()) {
      batch.fill_with_nan(i, 2);
      continue;
    }
    solver.compute(a, with_vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
    if (solver.info() != Eigen::Success) fail("eigh: no convergence for ", batch.name(i));
    batch.store(i, 0, solver.eigenvalues());
    if (!with_vectors) continue;
    a = solver.eigenvectors();
    for (int64_t c = 0; c < a.cols(); ++c) a.col(c) *= leading_sign(a, c);
    batch.store(i, 1, a);
  }
}

void qr_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  const int64_t inner = call.output().size(call.output().dim() - 1);
  Matrix a;
  Matrix r;
  Vector units;
  Eigen::HouseholderQR<Matrix> qr;
  for (int64_t i = 0; i < batch.size(); ++i) {
    batch.load(i, 0, a);
    if (!a.allFinite()) {
      batch.fill_with_nan(i, 2);
      continue;
    }
    units.resize(a.cols());
    for (int64_t c = 0; c < a.cols(); ++c) {
      units[c] = unit_for(a.col(c).cwiseAbs().maxCoeff());
      a.col(c) /= units[c];
    }
    qr.compute(a);
    r = qr.matrixQR().topRows(inner);
    r.triangularView<Eigen::StrictlyLower>().setZero();
    for (int64_t c = 0; c < r.cols(); ++c) r.col(c) *= units[c];
    batch.store(i, 0, reflections(qr.matrixQR(), qr.hCoeffs(), inner));
    batch.store(i, 1, r);
  }
}

// ---- Singular values.

// The plane rotation that takes (x, y) to (length, 0).
struct Rotation {
  Rotation(double x, double y) : length(std::hypot(x, y)) {
    if (length == 0) return;
    c = x / length;
    s = y / length;
  }

  void apply(double& x, double& y) const {
    const double turned = c * x + s * y;
    y = c * y - s * x;
    x = turned;
  }
  void apply_to_columns(Matrix& m, int64_t i, int64_t j) const {
    if (m.size() > 0) m.applyOnTheRight(i, j, Eigen::JacobiRotation<double>(c, -s));
  }

  double length;
  double c = 1;
  double s = 0;
};

// a = u diag(s) vᵀ for a finite `a`, by Golub and Kahan's method. Of Eigen's own two, JacobiSVD is
// far slower on large matrices, and BDCSVD takes longer to compile than all these kernels together.
class Svd {
 public:
  Svd(Matrix a, Factors factors) {
    const bool wide = a.rows() < a.cols();
    if (wide) a.transposeInPlace();
    const double unit = a.size() == 0 ? 1 : unit_for(a.cwiseAbs().maxCoeff());
    bidiagonalise(a /= unit, factors);
    diagonalise();
    sort();
    s *= unit;
    if (wide) u.swap(v);
    for (int64_t c = 0; c < v.cols(); ++c) {
      const double sign = leading_sign(v, c);
      v.col(c) *= sign;
      if (c < s.size()) u.col(c) *= sign;
    }
    for (int64_t c = s.size(); c < u.cols(); ++c) u.col(c) *= leading_sign(u, c);
  }

  Matrix u;
  Vector s;
  Matrix v;

 private:
  // Leaves the diagonal in `s`, and the one above it in `above_`.
  void bidiagonalise(Matrix& a, Factors factors) {
    const int64_t m = a.rows();
    const int64_t n = a.cols();
    s.resize(n);
    above_.setZero(n);
    Matrix right(n, n);
    Vector left_coefficients(n);
    Vector right_coefficients(n);
    Vector scratch(m);
    for (int64_t k = 0; k < n; ++k) {
      const int64_t rest = n - k - 1;
      a.col(k).tail(m - k).makeHouseholderInPlace(left_coefficients[k], s[k]);
      if (rest == 0) break;
      a.bottomRightCorner(m - k, rest)
          .applyHouseholderOnTheLeft(a.col(k).tail(m - k - 1), left_coefficients[k],
                                     scratch.data());
      right.col(k).tail(rest) = a.row(k).tail(rest);
      right.col(k).tail(rest).makeHouseholderInPlace(right_coefficients[k], above_[k]);
      a.bottomRightCorner(m - k - 1, rest)
          .applyHouseholderOnTheRight(right.col(k).tail(rest - 1), right_coefficients[k],
                                      scratch.data());
    }
    if (factors == Factors::kNone) return;
    u = reflections(a, left_coefficients, factors == Factors::kComplete ? m : n);
    v = reflections(right, right_coefficients, n, /*shift=*/1);
  }

  static bool negligible(double x, double neighbour, double other) {
    return std::abs(x) <= 1e-290 + kEpsilon * (std::abs(neighbour) + std::abs(other));
  }

  void diagonalise() {
    int64_t steps_left = 100 * s.size();
    for (int64_t last = s.size() - 1; last > 0;) {
      // The block from `first` to `last` does not split.
      int64_t first = last;
      while (first > 0 && !negligible(above_[first - 1], s[first - 1], s[first])) --first;
      if (first > 0) above_[first - 1] = 0;
      if (first == last) {
        --last;
        continue;
      }
      if (--steps_left < 0) fail("svd: no convergence");
      int64_t k = last;
      while (k >= first && !negligible(s[k], above_[k], k > first ? above_[k - 1] : 0)) --k;
      k >= first ? split_at_zero(k, first, last) : shifted_qr_step(first, last);
    }
  }

  // Rotates away the entry beside a zero on the diagonal: along its row, or up the last column.
  void split_at_zero(int64_t k, int64_t first, int64_t last) {
    s[k] = 0;
    const bool upwards = k == last;
    double stray = std::exchange(above_[upwards ? k - 1 : k], 0);
    const int64_t step = upwards ? -1 : 1;
    for (int64_t j = k + step; j >= first && j <= last; j += step) {
      const Rotation turn(s[j], stray);
      s[j] = turn.length;
      turn.apply_to_columns(upwards ? v : u, j, k);
      stray = 0;
      if (!upwards || j > first) turn.apply(above_[upwards ? j - 1 : j], stray);
    }
  }

  // One implicit QR step on BᵀB, with Wilkinson's shift: a bulge is chased down the diagonal.
  void shifted_qr_step(int64_t first, int64_t last) {
    const double unit = std::max({std::abs(s[last]), std::abs(s[last - 1]), std::abs(s[first]),
                                  std::abs(above_[last - 1]), std::abs(above_[first])});
    const double end = s[last] / unit;
    const double before = s[last - 1] / unit;
    const double link = above_[last - 1] / unit;
    const double top = s[first] / unit;
    const double half_gap = ((before + end) * (before - end) + link * link) / 2;
    const double coupling = end * link;
    const double root = half_gap + std::copysign(std::hypot(half_gap, coupling), half_gap);
    double x = (top + end) * (top - end) + (root == 0 ? 0 : coupling * coupling / root);
    double bulge = top * (above_[first] / unit);
    for (int64_t j = first; j < last; ++j) {
      const Rotation columns(x, bulge);
      if (j > first) above_[j - 1] = columns.length;
      bulge = 0;
      columns.apply(s[j], above_[j]);
      columns.apply(bulge, s[j + 1]);
      columns.apply_to_columns(v, j, j + 1);

      const Rotation rows(s[j], bulge);
      s[j] = rows.length;
      bulge = 0;
      rows.apply(above_[j], s[j + 1]);
      rows.apply(bulge, above_[j + 1]);
      rows.apply_to_columns(u, j, j + 1);
      x = above_[j];
    }
  }

  // Makes the values positive and descending.
  void sort() {
    const bool with_vectors = v.size() > 0;
    for (int64_t i = 0; i < s.size(); ++i) {
      int64_t largest = i;
      for (int64_t j = i + 1; j < s.size(); ++j) {
        if (std::abs(s[j]) > std::abs(s[largest])) largest = j;
      }
      std::swap(s[i], s[largest]);
      if (with_vectors) {
        u.col(i).swap(u.col(largest));
        v.col(i).swap(v.col(largest));
        if (s[i] < 0) v.col(i) *= -1;
      }
      s[i] = std::abs(s[i]);
    }
  }

  Vector above_;
};

void svd_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  Matrix a;
  for (int64_t i = 0; i < batch.size(); ++i) {
    batch.load(i, 0, a);
    if (!a.allFinite()) {
      batch.fill_with_nan(i, 3);
      continue;
    }
    const Svd svd(a, call.get<FactorAttributes>().factors);
    batch.store(i, 0, svd.s);
    batch.store(i, 1, svd.u);
    batch.store(i, 2, svd.v);
  }
}

void pinv_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  Matrix a;
  Matrix atol;
  Matrix rtol;
  Matrix inverse;
  for (int64_t i = 0; i < batch.size(); ++i) {
    int64_t& kept = call.output(1).data<int64_t>()[i] = 0;
    batch.load(i, 0, a);
    if (a.size() == 0 || !a.allFinite()) {
      batch.fill_with_nan(i);
      continue;
    }
    batch.load(i, 1, atol);
    batch.load(i, 2, rtol);
    Svd svd(a, Factors::kReduced);
    const double cutoff = std::max({0.0, atol(0, 0), rtol(0, 0) * svd.s[0]});
    for (; kept < svd.s.size() && svd.s[kept] > cutoff; ++kept) svd.v.col(kept) /= svd.s[kept];
    svd.v.rightCols(svd.s.size() - kept).setZero();
    inverse.noalias() = svd.v * svd.u.transpose();
    batch.store(i, 0, inverse);
  }
}

LAMINA_REGISTERS_KERNELS void register_orthogonal_kernels() {
  register_kernel(DeviceType::kCpu, kEigh, eigh_kernel);
  register_kernel(DeviceType::kCpu, kQr, qr_kernel);
  register_kernel(DeviceType::kCpu, kSvd, svd_kernel);
  register_kernel(DeviceType::kCpu, kPinv, pinv_kernel);
}

}  // namespace
}  // namespace lamina::internal::cpu
