// Cholesky's factorisation of a sparse matrix, by supernodes: runs of columns that share their
// rows.
//
// Eigen orders the columns. Its own factorisation takes one column at a time, and is several times
// slower than dense products of whole supernodes. CHOLMOD's is under the GPL.
#pragma once

#include <vector>

#include <Eigen/SparseCore>

namespace lamina::internal::solvers {

class Cholesky {
 public:
  using Matrix = Eigen::SparseMatrix<double>;

  // Analyses the pattern of the lower triangle.
  explicit Cholesky(const Matrix& a);

  // `a` has that pattern. Returns whether it is positive definite.
  bool factorise(const Matrix& a);
  void solve(const double* b, double* x) const;

 private:
  // Its part of L is dense, column by column. Its rows ascend, and begin with its own columns.
  struct Supernode {
    int64_t height() const { return std::ssize(rows); }

    std::vector<int> rows;
    int64_t width = 0;
    int64_t start = 0;
  };

  void find_supernodes(const Matrix& lower);
  bool factorise_panel(const Supernode& node);
  void update_later_panels(const Supernode& node);

  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int> order_;
  std::vector<Supernode> nodes_;
  // By column.
  std::vector<int> owners_;
  // The place in `factor_` of each entry of the matrix, or -1 above the diagonal.
  std::vector<int64_t> places_;
  std::vector<double> factor_;
  // Room for one update, and the places of its rows.
  std::vector<double> update_;
  std::vector<int> targets_;
};

}  // namespace lamina::internal::solvers
