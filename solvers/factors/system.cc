#include "lamina/solvers/factors/system.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include <Eigen/SparseLU>

#include "lamina/core/base/error.h"
#include "lamina/solvers/factors/cholesky.h"

namespace lamina::internal::solvers {
namespace {

using Matrix = Eigen::SparseMatrix<double>;
using Vector = Eigen::VectorXd;

// A matrix in compressed columns, and the slot of each given entry in it.
class Assembly {
 public:
  Assembly(int64_t height, int64_t width, System::Indices rows, System::Indices columns)
      : matrix(height, width) {
    if (std::max({height, width, std::ssize(rows)}) > INT32_MAX)
      fail("a sparse solve takes fewer than 2^31 entries");
    std::vector<Eigen::Triplet<double>> entries;
    entries.reserve(rows.size());
    for (size_t k = 0; k < rows.size(); ++k) entries.emplace_back(rows[k], columns[k], 0);
    matrix.setFromTriplets(entries.begin(), entries.end());
    slots_.reserve(rows.size());
    for (const auto& entry : entries)
      slots_.push_back(
          static_cast<int>(&matrix.coeffRef(entry.row(), entry.col()) - matrix.valuePtr()));
  }

  void fill(System::Numbers values) {
    matrix.coeffs().setZero();
    for (size_t k = 0; k < values.size(); ++k) matrix.valuePtr()[slots_[k]] += values[k];
  }

  Matrix matrix;

 private:
  std::vector<int> slots_;
};

// It tries Cholesky's factorisation, which is several times faster, on a symmetric matrix.
class Square final : public System {
 public:
  Square(int64_t n, Indices rows, Indices columns) : assembly_(n, n, rows, columns) {}

  bool factorise(Numbers values, Numbers /*diagonal*/) override {
    assembly_.fill(values);
    Matrix& a = assembly_.matrix;
    if (!a.coeffs().allFinite()) return false;
    sign_ = a.coeff(0, 0) < 0 ? -1 : 1;
    a *= sign_;
    is_definite_ = is_symmetric() && (cholesky_ ? *cholesky_ : cholesky_.emplace(a)).factorise(a);
    if (is_definite_ || !has_no_empty_column()) return is_definite_;
    if (!lu_) lu_.emplace().analyzePattern(a);
    lu_->factorize(a);
    return lu_->info() == Eigen::Success;
  }

  void solve(Numbers b, double* x) const override {
    Eigen::Map<Vector> answer(x, std::ssize(b));
    if (is_definite_) {
      cholesky_.value().solve(b.data(), x);
    } else {
      answer = lu_.value().solve(Eigen::Map<const Vector>(b.data(), std::ssize(b)));
    }
    answer *= sign_;
  }

 private:
  // To within the rounding of a Hessian's two triangles.
  bool is_symmetric() const {
    const Matrix& a = assembly_.matrix;
    const Vector roots = a.diagonal().cwiseSqrt();
    const Matrix skew = a - Matrix(a.transpose());
    for (int j = 0; j < skew.cols(); ++j) {
      for (Matrix::InnerIterator entry(skew, j); entry; ++entry) {
        if (!(std::abs(entry.value()) <= 1e-14 * roots[entry.row()] * roots[j])) return false;
      }
    }
    return true;
  }

  // Eigen's LU does not end on a matrix with very few entries.
  bool has_no_empty_column() const {
    const int* starts = assembly_.matrix.outerIndexPtr();
    const int* end = starts + assembly_.matrix.cols() + 1;
    return std::adjacent_find(starts, end) == end;
  }

  Assembly assembly_;
  double sign_ = 1;
  bool is_definite_ = false;
  std::optional<Cholesky> cholesky_;
  std::optional<Eigen::SparseLU<Matrix>> lu_;
};

class Normal final : public System {
 public:
  Normal(int64_t n, Indices rows, Indices columns)
      : transposed_(n, rows.empty() ? 0 : *std::ranges::max_element(rows) + 1, columns, rows) {
    const Matrix& by_rows = transposed_.matrix;
    Matrix slots = by_rows;
    std::iota(slots.valuePtr(), slots.valuePtr() + slots.nonZeros(), 0.0);
    by_columns_ = slots.transpose().cast<int>();
    Matrix identity(n, n);
    identity.setIdentity();
    product_ = Matrix(by_rows * by_rows.transpose() + identity).triangularView<Eigen::Lower>();
    cholesky_.emplace(product_);
  }

  bool factorise(Numbers values, Numbers diagonal) override {
    transposed_.fill(values);
    const Matrix& by_rows = transposed_.matrix;
    Vector column = Vector::Zero(product_.rows());
    for (int j = 0; j < product_.cols(); ++j) {
      column[j] = diagonal[j];
      // From its entry in column j on, a row of A adds to the lower triangle.
      for (Eigen::SparseMatrix<int>::InnerIterator entry(by_columns_, j); entry; ++entry) {
        const double factor = by_rows.valuePtr()[entry.value()];
        for (int k = entry.value(); k < by_rows.outerIndexPtr()[entry.row() + 1]; ++k)
          column[by_rows.innerIndexPtr()[k]] += factor * by_rows.valuePtr()[k];
      }
      for (Matrix::InnerIterator entry(product_, j); entry; ++entry)
        entry.valueRef() = std::exchange(column[entry.row()], 0);
    }
    return cholesky_.value().factorise(product_);
  }

  void solve(Numbers b, double* x) const override { cholesky_.value().solve(b.data(), x); }

 private:
  Assembly transposed_;
  // A, with the slot of each entry in `transposed_` as its value.
  Eigen::SparseMatrix<int> by_columns_;
  Matrix product_;
  std::optional<Cholesky> cholesky_;
};

}  // namespace

std::unique_ptr<System> System::square(int64_t unknowns, Indices rows, Indices columns) {
  return std::make_unique<Square>(unknowns, rows, columns);
}

std::unique_ptr<System> System::normal(int64_t unknowns, Indices rows, Indices columns) {
  return std::make_unique<Normal>(unknowns, rows, columns);
}

}  // namespace lamina::internal::solvers
