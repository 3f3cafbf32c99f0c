// The kernels that rest on Gaussian elimination: Cholesky, linear systems and determinants.
#include <cmath>
#include <numeric>
#include <vector>

#include <Eigen/Cholesky>
#include <Eigen/LU>

#include "lamina/backends/cpu/linalg/batch.h"
#include "lamina/backends/portable/wide_product.h"

namespace lamina::internal::cpu {
namespace {

template <class T>
using List = std::vector<T, PoolAllocator<T>>;

// Eigen does not say at which column it stopped.
void factor_until_failure(Matrix& a) {
  for (int64_t j = 0; j < a.cols(); ++j) {
    for (int64_t k = 0; k < j; ++k) a.col(j) -= a.col(k) * a(j, k);
    const double root = a(j, j) > 0 ? std::sqrt(a(j, j)) : std::numeric_limits<double>::quiet_NaN();
    a.col(j) /= root;
    a(j, j) = root;
    a.col(j).head(j).setZero();
  }
}

void cholesky_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  Matrix a;
  Eigen::LLT<Matrix> llt;
  for (int64_t i = 0; i < batch.size(); ++i) {
    batch.load(i, 0, a);
    if (llt.compute(a).info() == Eigen::Success && !llt.matrixLLT().diagonal().hasNaN()) {
      a = llt.matrixL();
    } else if (&call.primitive() == &kCholesky) {
      fail("cholesky: ", batch.name(i), " is not positive definite");
    } else {
      factor_until_failure(a);
    }
    batch.store(i, 0, a);
  }
}

// ---- Linear systems.

// Replaces `b` with T⁻¹ b, where T is the triangle of `a` that `kMode` names.
template <int kMode>
void substitute(const Matrix& a, Matrix& b) {
  const int64_t n = a.rows();
  // Eigen's blocked solver takes longer to set up than a small system takes to solve.
  if (n > 12) return a.triangularView<kMode>().solveInPlace(b);
  constexpr bool kLower = (kMode & Eigen::Lower) != 0;
  for (int64_t column = 0; column < b.cols(); ++column) {
    double* x = &b(0, column);
    for (int64_t step = 0; step < n; ++step) {
      const int64_t i = kLower ? step : n - 1 - step;
      if ((kMode & Eigen::UnitDiag) == 0) x[i] /= a(i, i);
      for (int64_t r = kLower ? i + 1 : 0; r < (kLower ? n : i); ++r) x[r] -= a(r, i) * x[i];
    }
  }
}

void solve_kernel(const KernelCall& call) {
  const auto& how = call.get<SolveAttributes>();
  const MatrixBatch batch(call);
  Matrix a;
  Matrix b;
  Matrix x;
  Eigen::PartialPivLU<Matrix> lu;
  for (int64_t i = 0; i < batch.size(); ++i) {
    const bool is_new = !batch.repeats(i);
    if (is_new) batch.load(i, 0, a);
    if (how.part != SolveAttributes::kWhole) {
      batch.load(i, 1, x);
      how.part == SolveAttributes::kLower ? substitute<Eigen::Lower>(a, x)
                                          : substitute<Eigen::Upper>(a, x);
    } else {
      if (is_new) {
        const bool singular = (lu.compute(a).matrixLU().diagonal().array() == 0).any();
        if (singular && how.checked_by != nullptr && a.allFinite()) {
          fail(how.checked_by, ": ", batch.name(i),
               " is singular. lstsq() and pinv() accept that.");
        }
      }
      batch.load(i, 1, b);
      x.noalias() = lu.permutationP() * b;
      substitute<Eigen::UnitLower>(lu.matrixLU(), x);
      substitute<Eigen::Upper>(lu.matrixLU(), x);
    }
    batch.store(i, 0, x);
  }
}

// Applies the elimination of columns [first, middle) to the columns from there to `last`.
void eliminate(Matrix& a, int64_t first, int64_t middle, int64_t last) {
  const int64_t width = middle - first;
  Matrix top = a.block(first, middle, width, last - middle);
  substitute<Eigen::UnitLower>(a.block(first, first, width, width), top);
  a.block(first, middle, width, last - middle) = top;
  const Matrix below = a.block(middle, first, a.rows() - middle, width);
  Matrix change;
  change.noalias() = below * top;
  a.block(middle, middle, change.rows(), change.cols()) -= change;
}

// LU of columns [first, last), by halves. Eigen's own is for square matrices only.
void factor_columns(Matrix& a, int64_t first, int64_t last, int32_t* pivots) {
  if (last - first > 16) {
    const int64_t middle = (first + last) / 2;
    factor_columns(a, first, middle, pivots);
    eliminate(a, first, middle, last);
    return factor_columns(a, middle, last, pivots);
  }
  for (int64_t k = first; k < last; ++k) {
    int64_t best = k;
    for (int64_t r = k + 1; r < a.rows(); ++r)
      best = std::abs(a(r, k)) > std::abs(a(best, k)) ? r : best;
    pivots[k] = static_cast<int32_t>(best + 1);
    if (best != k) a.row(k).swap(a.row(best));
    const int64_t below = a.rows() - k - 1;
    if (a(k, k) != 0) a.col(k).tail(below) /= a(k, k);
    for (int64_t c = k + 1; c < last; ++c) a.col(c).tail(below) -= a.col(k).tail(below) * a(k, c);
  }
}

void lu_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  Matrix a;
  for (int64_t i = 0; i < batch.size(); ++i) {
    batch.load(i, 0, a);
    const int64_t steps = std::min(a.rows(), a.cols());
    factor_columns(a, 0, steps, call.output(1).data<int32_t>() + i * steps);
    if (steps < a.cols()) eliminate(a, 0, steps, a.cols());
    batch.store(i, 0, a);
  }
}

void permutation_kernel(const KernelCall& call) {
  const Tensor copy = Dense::allocate(call.input().type);
  const Dense& pivots = *as_dense(copy);
  if (pivots.numel > 0) find_store_kernel(Device::cpu())(pivots, call.input());
  const Dense& out = call.output();
  const int64_t rows = out.size(out.dim() - 1);
  const int64_t* pivot = pivots.data<int64_t>();
  for (int64_t* order = out.data<int64_t>(); order < out.data<int64_t>() + out.numel;
       order += rows) {
    std::iota(order, order + rows, 0);
    for (int64_t k = 0; k < pivots.size(out.dim() - 1); ++k, ++pivot) {
      if (*pivot >= 0 && *pivot < rows) std::swap(order[k], order[*pivot]);
    }
  }
}

// ---- Determinants.

using portable::WideProduct;

void determinant_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  Matrix a;
  Eigen::PartialPivLU<Matrix> lu;
  for (int64_t i = 0; i < batch.size(); ++i) {
    batch.load(i, 0, a);
    WideProduct det;
    if (a.hasNaN()) {
      det *= std::numeric_limits<double>::quiet_NaN();
    } else if (a.size() > 0) {
      det *= static_cast<double>(lu.compute(a).permutationP().determinant());
      for (const double pivot : lu.matrixLU().diagonal()) det *= pivot;
    }
    if (&call.primitive() == &kDet) {
      batch.fill(i, 0, det.value() + 0.0);  // The sign of a zero would only tell of the pivoting.
    } else {
      batch.fill(i, 0, det.sign());
      batch.fill(i, 1, det.log_magnitude());
    }
  }
}

// A derivative of the adjugate at a diagonal matrix. It never divides, so zeros are ordinary.
//
// By Leibniz's formula, the derivative of det along e0, ..., ek has a term for each set of k + 1
// positions on the diagonal: the product of the other entries, times the mixed determinant of the
// directions' rows and columns in that set. The result is the coefficient of e0, transposed.
class DiagonalAdjugate {
 public:
  DiagonalAdjugate(const Vector& diagonal, const List<Matrix>& directions)
      : diagonal_(diagonal),
        directions_(directions),
        result_(Matrix::Zero(diagonal.size(), diagonal.size())),
        tails_(diagonal.size() + 1),
        set_(directions.size() + 1) {
    if (static_cast<int64_t>(set_.size()) > diagonal.size()) return;
    for (int64_t i = diagonal.size(); i-- > 0;)
      tails_[i] = tails_[i + 1] * WideProduct(diagonal[i]);
    List<int> order(set_.size());
    std::iota(order.begin(), order.end(), 0);
    do {
      double sign = 1;
      for (size_t i = 0; i < order.size(); ++i) {
        for (size_t j = 0; j < i; ++j) sign *= order[j] > order[i] ? -1 : 1;
      }
      orders_.emplace_back(order, sign);
    } while (std::next_permutation(order.begin(), order.end()));
    extend_set(0, 0, WideProduct());
  }

  const Matrix& result() const { return result_; }

 private:
  // `skipped` is the product of the entries before `from` that are not among the `count` chosen.
  void extend_set(size_t count, int64_t from, WideProduct skipped) {
    if (count == set_.size()) return add_terms((skipped * tails_[from]).value());
    for (int64_t i = from; i < diagonal_.size(); ++i) {
      set_[count] = i;
      extend_set(count + 1, i + 1, skipped);
      skipped *= diagonal_[i];
    }
  }

  void add_terms(double weight) {
    for (const auto& [rows, row_sign] : orders_) {
      for (const auto& [columns, column_sign] : orders_) {
        double term = weight * row_sign * column_sign;
        for (size_t k = 1; k < set_.size(); ++k) {
          term *= directions_[k - 1](set_[rows[k]], set_[columns[k]]);
        }
        result_(set_[columns[0]], set_[rows[0]]) += term;
      }
    }
  }

  const Vector& diagonal_;
  const List<Matrix>& directions_;
  Matrix result_;
  List<WideProduct> tails_;  // The products of the diagonal from each position on.
  List<int64_t> set_;
  List<std::pair<List<int>, double>> orders_;  // The permutations, and their signs.
};

// Complete pivoting gives left a right = diag(pivots), where `left` and `right` are permuted unit
// triangles that stay well conditioned however singular `a` is.
struct Diagonalisation {
  void compute(const Matrix& a) {
    Matrix factors = lu.compute(a).matrixLU();
    pivots = factors.diagonal();
    for (int64_t i = 0; i < a.rows(); ++i) {
      if (pivots[i] != 0) factors.row(i).tail(a.rows() - 1 - i) /= pivots[i];
    }
    left = lu.permutationP();
    substitute<Eigen::UnitLower>(factors, left);
    factors.transposeInPlace();
    right = lu.permutationQ();
    right.transposeInPlace();
    substitute<Eigen::UnitLower>(factors, right);
    right.transposeInPlace();
    sign = static_cast<double>(lu.permutationP().determinant() * lu.permutationQ().determinant());
  }

  Eigen::FullPivLU<Matrix> lu;
  Matrix left;
  Vector pivots;
  Matrix right;
  double sign = 1;  // det(left) det(right)
};

// adj(a) = sign right adj(left a right) left, for every matrix, so for its derivatives too.
void adjugate_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  Matrix a;
  Matrix half;
  Matrix result;
  Diagonalisation form;
  List<Matrix> directions(call.input_count() - 1);
  for (int64_t i = 0; i < batch.size(); ++i) {
    if (!batch.repeats(i)) {
      batch.load(i, 0, a);
      form.compute(a);
    }
    if (!a.allFinite()) {
      batch.fill_with_nan(i);
      continue;
    }
    for (size_t k = 0; k < directions.size(); ++k) {
      batch.load(i, k + 1, directions[k]);
      half.noalias() = form.left * directions[k];
      directions[k].noalias() = half * form.right;
    }
    half.noalias() = form.right * DiagonalAdjugate(form.pivots, directions).result();
    result.noalias() = half * form.left;
    batch.store(i, 0, result *= form.sign);
  }
}

LAMINA_REGISTERS_KERNELS void register_elimination_kernels() {
  register_kernel(DeviceType::kCpu, kCholesky, cholesky_kernel);
  register_kernel(DeviceType::kCpu, kCholeskyEx, cholesky_kernel);
  register_kernel(DeviceType::kCpu, kLu, lu_kernel);
  register_kernel(DeviceType::kCpu, kPermutation, permutation_kernel);
  register_kernel(DeviceType::kCpu, kSolve, solve_kernel);
  register_kernel(DeviceType::kCpu, kDet, determinant_kernel);
  register_kernel(DeviceType::kCpu, kSlogdet, determinant_kernel);
  register_kernel(DeviceType::kCpu, kAdjugate, adjugate_kernel);
}

}  // namespace
}  // namespace lamina::internal::cpu
