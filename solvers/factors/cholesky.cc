#include "lamina/solvers/factors/cholesky.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <Eigen/OrderingMethods>

#include "lamina/backends/cpu/loops/gemm.h"

namespace lamina::internal::solvers {
namespace {

constexpr int64_t kWidest = 96;
// Within a supernode, so many columns at a time are left to plain loops.
constexpr int64_t kBlock = 6;

}  // namespace

Cholesky::Cholesky(const Matrix& a) : owners_(a.cols()) {
  Eigen::AMDOrdering<int>()(a.selfadjointView<Eigen::Lower>(), order_);
  order_ = order_.inverse().eval();
  Matrix lower(a.rows(), a.cols());
  lower.selfadjointView<Eigen::Lower>() = a.selfadjointView<Eigen::Lower>().twistedBy(order_);
  find_supernodes(lower);

  int64_t size = 0;
  for (Supernode& node : nodes_) {
    std::ranges::sort(node.rows);
    node.start = std::exchange(size, size + node.height() * node.width);
    targets_.resize(std::max(targets_.size(), node.rows.size()));
  }
  factor_.resize(size);
  update_.resize(targets_.size() * kWidest);
  for (int j = 0; j < a.cols(); ++j) {
    for (Matrix::InnerIterator entry(a, j); entry; ++entry) {
      const auto [column, row] = std::minmax(order_.indices()[j], order_.indices()[entry.row()]);
      const Supernode& node = nodes_[owners_[column]];
      const int64_t top = node.start + (column - node.rows[0]) * node.height();
      places_.push_back(entry.row() < j
                            ? -1
                            : top + (std::ranges::lower_bound(node.rows, row) - node.rows.begin()));
    }
  }
}

// A column of L has the rows of that column of A, and those of its children: the supernodes whose
// first row below their own columns it is.
void Cholesky::find_supernodes(const Matrix& lower) {
  std::vector<std::vector<int>> children(lower.cols());
  // The latest supernode that has each row.
  std::vector<int> holders(lower.cols(), -1);
  std::vector<int> rows;
  int64_t zeros = 0;
  for (int j = 0; j < lower.cols(); ++j) {
    rows = {j};
    for (Matrix::InnerIterator entry(lower, j); entry; ++entry) rows.push_back(entry.index());
    for (const int child : children[j])
      rows.insert(rows.end(), nodes_[child].rows.begin() + nodes_[child].width,
                  nodes_[child].rows.end());

    // The open supernode takes the column if it is a child, and few zeros must be stored for that.
    const int open = static_cast<int>(nodes_.size()) - 1;
    const bool is_child = open >= 0 && holders[j] == open;
    if (is_child) std::erase_if(rows, [&](int row) { return holders[row] == open; });
    std::ranges::sort(rows);
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    if (is_child) zeros += std::ssize(rows) * nodes_.back().width;
    if (!is_child || nodes_.back().width == kWidest ||
        zeros > 16 + nodes_.back().height() * nodes_.back().width / 8) {
      if (open >= 0) {
        Supernode& last = nodes_.back();
        std::ranges::sort(last.rows);
        if (is_child) {
          rows.insert(rows.end(), last.rows.begin() + last.width, last.rows.end());
        } else if (last.height() > last.width) {
          children[last.rows[last.width]].push_back(open);
        }
      }
      nodes_.emplace_back();
      zeros = 0;
    }
    owners_[j] = static_cast<int>(nodes_.size()) - 1;
    for (const int row : rows) holders[row] = owners_[j];
    nodes_.back().rows.insert(nodes_.back().rows.end(), rows.begin(), rows.end());
    ++nodes_.back().width;
  }
}

bool Cholesky::factorise(const Matrix& a) {
  std::ranges::fill(factor_, 0);
  for (size_t k = 0; k < places_.size(); ++k) {
    if (places_[k] >= 0) factor_[places_[k]] = a.valuePtr()[k];
  }
  return std::ranges::all_of(nodes_, [&](const Supernode& node) {
    if (!factorise_panel(node)) return false;
    update_later_panels(node);
    return true;
  });
}

bool Cholesky::factorise_panel(const Supernode& node) {
  const int64_t height = node.height();
  Eigen::Map<Eigen::MatrixXd> panel(&factor_[node.start], height, node.width);
  for (int64_t first = 0; first < node.width; first += kBlock) {
    const int64_t count = std::min(kBlock, node.width - first);
    if (const int64_t left = height - first; first > 0) {
      cpu::gemm(count, left, first, {&panel(first, 0), 1, height}, {&panel(first, 0), height, 1},
                update_.data(), left);
      panel.block(first, first, left, count) -=
          Eigen::Map<Eigen::MatrixXd>(update_.data(), left, count);
    }
    for (int64_t j = first; j < first + count; ++j) {
      auto column = panel.col(j).tail(height - j);
      for (int64_t k = first; k < j; ++k) column -= panel(j, k) * panel.col(k).tail(height - j);
      if (!(column[0] > 0)) return false;
      column *= 1 / std::sqrt(column[0]);
    }
  }
  return true;
}

void Cholesky::update_later_panels(const Supernode& node) {
  const int64_t height = node.height();
  for (int64_t first = node.width, count = 0; first < height; first += count) {
    const int* rows = &node.rows[first];
    const int64_t left = height - first;
    const Supernode& later = nodes_[owners_[rows[0]]];
    count = std::lower_bound(rows, rows + left, later.rows[0] + later.width) - rows;
    for (int i = 0, place = rows[0] - later.rows[0]; i < left; ++i) {
      while (later.rows[place] != rows[i]) ++place;
      targets_[i] = place;
    }
    const double* part = &factor_[node.start + first];
    cpu::gemm(count, left, node.width, {part, 1, height}, {part, height, 1}, update_.data(), left);
    for (int64_t j = 0; j < count; ++j) {
      double* column = &factor_[later.start + targets_[j] * later.height()];
      for (int64_t i = j; i < left; ++i) column[targets_[i]] -= update_[j * left + i];
    }
  }
}

void Cholesky::solve(const double* b, double* x) const {
  using Vector = Eigen::VectorXd;
  Vector y = order_ * Eigen::Map<const Vector>(b, order_.size());
  Vector own(targets_.size());
  // Calls `visit` with a supernode's part of L, while `own` holds its rows of `y`.
  const auto with_rows = [&](const Supernode& node, auto visit) {
    for (int64_t i = 0; i < node.height(); ++i) own[i] = y[node.rows[i]];
    visit(Eigen::Map<const Eigen::MatrixXd>(&factor_[node.start], node.height(), node.width));
    for (int64_t i = 0; i < node.height(); ++i) y[node.rows[i]] = own[i];
  };
  for (const Supernode& node : nodes_) {
    with_rows(node, [&](const auto& l) {
      for (int64_t j = 0, below = l.rows() - 1; j < l.cols(); ++j, --below) {
        own[j] /= l(j, j);
        own.segment(j + 1, below) -= own[j] * l.col(j).tail(below);
      }
    });
  }
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    with_rows(*node, [&](const auto& l) {
      for (int64_t j = l.cols() - 1, below = l.rows() - l.cols(); j >= 0; --j, ++below)
        own[j] = (own[j] - l.col(j).tail(below).dot(own.segment(j + 1, below))) / l(j, j);
    });
  }
  Eigen::Map<Vector>(x, order_.size()) = order_.inverse() * y;
}

}  // namespace lamina::internal::solvers
