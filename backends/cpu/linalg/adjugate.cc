// The adjugate and its derivatives, which are those of a determinant, at singular matrices too.
#include <numeric>

#include <Eigen/LU>

#include "lamina/backends/cpu/linalg/matrix.h"
#include "lamina/backends/cpu/linalg/workspace.h"
#include "lamina/backends/portable/wide_product.h"

namespace lamina::internal::cpu {
namespace {

using portable::WideProduct;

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

void substitute_unit_lower(const Matrix& a, Matrix& b) {
  for (int64_t c = 0; c < b.cols(); ++c) {
    for (int64_t i = 0; i < a.rows(); ++i) {
      const int64_t below = a.rows() - 1 - i;
      b.col(c).tail(below) -= a.col(i).tail(below) * b(i, c);
    }
  }
}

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
    substitute_unit_lower(factors, left);
    factors.transposeInPlace();
    right = lu.permutationQ();
    right.transposeInPlace();
    substitute_unit_lower(factors, right);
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
    if (i % batch.run_length() == 0) {
      load(batch, i, 0, a);
      form.compute(a);
    }
    if (!a.allFinite()) {
      batch.fill_with_nan(i);
      continue;
    }
    for (size_t k = 0; k < directions.size(); ++k) {
      load(batch, i, k + 1, directions[k]);
      multiply_into(half, form.left, directions[k]);
      multiply_into(directions[k], half, form.right);
    }
    multiply_into(half, form.right, DiagonalAdjugate(form.pivots, directions).result());
    multiply_into(result, half, form.left);
    store(batch, i, result *= form.sign);
  }
}

LAMINA_REGISTERS_KERNELS void register_adjugate_kernel() {
  register_kernel(DeviceType::kCpu, kAdjugate, adjugate_kernel);
}

}  // namespace
}  // namespace lamina::internal::cpu
