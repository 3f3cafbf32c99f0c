#include "lamina/backends/cpu/linalg/qr_iteration.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/backends/cpu/threads/grain.h"
#include "lamina/backends/cpu/threads/scratch.h"

namespace lamina::internal::cpu {
namespace {

// std::hypot is several times slower, and only needed where the squares underflow.
double length_of(double x, double y) {
  const double squares = x * x + y * y;
  return squares > 1e-280 && squares < 1e280 ? std::sqrt(squares) : std::hypot(x, y);
}

// The plane rotation that takes (x, y) to (length, 0).
struct Rotation {
  Rotation(double x, double y) : length(length_of(x, y)) {
    if (length == 0) return;
    c = x / length;
    s = y / length;
  }

  void apply(double& x, double& y) const {
    const double turned = c * x + s * y;
    y = c * y - s * x;
    x = turned;
  }

  double length;
  double c = 1;
  double s = 0;
};

// Rotations that have yet to be applied to the columns of a matrix.
class PendingRotations {
 public:
  explicit PendingRotations(const Columns& a)
      : a_(a), turns_(2 * kSweeps * a.count), next_(turns_.data()) {}

  void start_sweep(int64_t first, int64_t last) {
    if (count_ == kSweeps) flush();
    if (a_.count > 0) sweeps_[count_++] = {first, last, next_};
  }

  void add(const Rotation& turn) {
    if (a_.count == 0) return;
    *next_++ = turn.c;
    *next_++ = turn.s;
  }

  // Rotates two columns that need not be neighbours.
  void apply(const Rotation& turn, int64_t i, int64_t j) {
    if (a_.count == 0) return;
    flush();
    for (int64_t r = 0; r < a_.rows; ++r) turn.apply(a_(r, i), a_(r, j));
  }

  void flush() {
    if (count_ == 0) return;
    constexpr int64_t kRows = 4 * kPadding;
    const int64_t cost = (next_ - turns_.data()) * kRows / 4 + 1;
    share((a_.rows + kRows - 1) / kRows, cost, [&](int64_t begin, int64_t end) {
      all_loops().orthogonal->rotate(sweeps_, count_, a_, begin * kRows, end * kRows);
    });
    count_ = 0;
    next_ = turns_.data();
  }

 private:
  static constexpr int64_t kSweeps = 32;

  const Columns a_;
  Scratch<double> turns_;
  double* next_;
  Sweep sweeps_[kSweeps];
  int64_t count_ = 0;
};

bool negligible(double x, double neighbour, double other, double floor = 1e-290) {
  constexpr double kEpsilon = std::numeric_limits<double>::epsilon() / 2;
  return std::abs(x) <= floor + kEpsilon * (std::abs(neighbour) + std::abs(other));
}

// Calls `step(first, last)` on the last block that does not split, until none is left.
template <class Step>
bool deflate(int64_t n, const double* diagonal, double* beside, double floor, Step step) {
  int64_t steps_left = 100 * n;
  for (int64_t last = n - 1; last > 0;) {
    int64_t first = last;
    while (first > 0 && !negligible(beside[first - 1], diagonal[first - 1], diagonal[first], floor))
      --first;
    if (first > 0) beside[first - 1] = 0;
    if (first == last) {
      --last;
    } else {
      if (--steps_left < 0) return false;
      step(first, last);
    }
  }
  return true;
}

// What Wilkinson's shift takes from the last element of the diagonal.
double shift_of(double half_gap, double coupling) {
  const double root = half_gap + std::copysign(length_of(half_gap, coupling), half_gap);
  return root == 0 ? 0 : coupling * (coupling / root);
}

class Bidiagonal {
 public:
  Bidiagonal(double* diagonal, double* above, const Columns& u, const Columns& v)
      : s_(diagonal), above_(above), u_(u), v_(v) {}

  bool diagonalise(int64_t n) {
    const bool converged = deflate(n, s_, above_, 1e-290, [&](int64_t first, int64_t last) {
      int64_t k = last;
      while (k >= first && !negligible(s_[k], above_[k], k > first ? above_[k - 1] : 0)) --k;
      k >= first ? split_at_zero(k, first, last) : shifted_step(first, last);
    });
    u_.flush();
    v_.flush();
    return converged;
  }

 private:
  // Rotates away the entry beside a zero on the diagonal: along its row, or up the last column.
  void split_at_zero(int64_t k, int64_t first, int64_t last) {
    s_[k] = 0;
    const bool upwards = k == last;
    double stray = std::exchange(above_[upwards ? k - 1 : k], 0);
    const int64_t step = upwards ? -1 : 1;
    for (int64_t j = k + step; j >= first && j <= last; j += step) {
      const Rotation turn(s_[j], stray);
      s_[j] = turn.length;
      (upwards ? v_ : u_).apply(turn, j, k);
      stray = 0;
      if (!upwards || j > first) turn.apply(above_[upwards ? j - 1 : j], stray);
    }
  }

  // One implicit QR step on BᵀB, with Wilkinson's shift: a bulge is chased down the diagonal.
  void shifted_step(int64_t first, int64_t last) {
    const double unit = std::max({std::abs(s_[last]), std::abs(s_[last - 1]), std::abs(s_[first]),
                                  std::abs(above_[last - 1]), std::abs(above_[first])});
    const double end = s_[last] / unit;
    const double before = s_[last - 1] / unit;
    const double link = above_[last - 1] / unit;
    const double top = s_[first] / unit;
    const double half_gap = ((before + end) * (before - end) + link * link) / 2;
    double x = (top + end) * (top - end) + shift_of(half_gap, end * link);
    double bulge = top * (above_[first] / unit);
    u_.start_sweep(first, last);
    v_.start_sweep(first, last);
    for (int64_t j = first; j < last; ++j) {
      const Rotation columns(x, bulge);
      if (j > first) above_[j - 1] = columns.length;
      columns.apply(s_[j], above_[j]);
      bulge = columns.s * s_[j + 1];
      s_[j + 1] *= columns.c;
      v_.add(columns);

      const Rotation rows(s_[j], bulge);
      s_[j] = rows.length;
      rows.apply(above_[j], s_[j + 1]);
      bulge = rows.s * above_[j + 1];
      above_[j + 1] *= rows.c;
      u_.add(rows);
      x = above_[j];
    }
  }

  double* const s_;
  double* const above_;
  PendingRotations u_;
  PendingRotations v_;
};

}  // namespace

bool diagonalise_symmetric(int64_t n, double* diagonal, double* beside, const Columns& vectors) {
  PendingRotations pending(vectors);
  // A bulge is the product of two elements beside the diagonal, and must not underflow.
  const bool converged = deflate(n, diagonal, beside, 1e-150, [&](int64_t first, int64_t last) {
    const double half_gap = (diagonal[last - 1] - diagonal[last]) / 2;
    const double shift = shift_of(half_gap, beside[last - 1]);
    double x = diagonal[first] - diagonal[last] + shift;
    double bulge = beside[first];
    pending.start_sweep(first, last);
    // For two rows the shift gives the eigenvalues themselves, with less rounding than a sweep.
    if (last == first + 1) {
      pending.add(Rotation(x, std::exchange(beside[first], 0)));
      diagonal[first] += shift;
      diagonal[last] -= shift;
      return;
    }
    for (int64_t j = first; j < last; ++j) {
      const Rotation turn(x, bulge);
      pending.add(turn);
      if (j > first) beside[j - 1] = turn.length;
      const double moved = turn.s * (diagonal[j + 1] - diagonal[j]) + turn.c * (2 * beside[j]);
      diagonal[j] += turn.s * moved;
      diagonal[j + 1] -= turn.s * moved;
      x = beside[j] = turn.c * moved - beside[j];
      if (j + 1 == last) break;
      bulge = turn.s * beside[j + 1];
      beside[j + 1] *= turn.c;
    }
  });
  pending.flush();
  return converged;
}

bool diagonalise_bidiagonal(int64_t n, double* diagonal, double* above, const Columns& u,
                            const Columns& v) {
  return Bidiagonal(diagonal, above, u, v).diagonalise(n);
}

}  // namespace lamina::internal::cpu
