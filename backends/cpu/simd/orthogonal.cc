// The inner loops of QR, eigenvalues and singular values: see OrthogonalLoops.
#include <algorithm>
#include <cmath>
#include <utility>

#include "lamina/backends/cpu/loops/factor_loops.h"
#include "lamina/backends/cpu/simd/packet.h"
#include "lamina/backends/cpu/simd/tables.h"
#include "lamina/backends/cpu/simd/tiny_orthogonal.h"
#include "lamina/backends/cpu/threads/scratch.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {
namespace {

using Reals = Packet<double>;
constexpr int64_t kStep = kLanes<Reals>;

Reals at(const double* x) { return load<Reals>(x); }
Reals each(double x) { return splat<Reals>(x); }
Reals positions(int64_t first) { return eigen::plset<Reals>(static_cast<double>(first)); }
int64_t vector_of(int64_t row) { return row / kStep * kStep; }
int64_t vectors_end(int64_t rows) { return vector_of(rows + kStep - 1); }

// The elements of `x` from row `i`, with zeros before row `first`.
Reals from_row(const double* x, int64_t i, int64_t first) {
  return positions(i) >= each(static_cast<double>(first)) ? at(x + i) : Reals();
}

// Calls `body(integral_constant<size>, first)` on groups of the columns [begin, end), whose sums
// then overlap. No group crosses a multiple of four.
template <class Body>
void for_groups(int64_t begin, int64_t end, Body body) {
  for (int64_t c = begin; c < end;) {
    const bool whole = c % 4 == 0 && c + 4 <= end;
    whole ? body(std::integral_constant<int, 4>(), c) : body(std::integral_constant<int, 1>(), c);
    c += whole ? 4 : 1;
  }
}

// Sets reflection `k` to the one that clears `x` below its first row, and returns what is left
// there. The signs are LAPACK's.
double make_reflection(const double* x, const Reflections& out, int64_t k) {
  const int64_t top = k + out.shift;
  const int64_t end = vectors_end(out.vectors.rows);
  Reals squares = {};
  for (int64_t i = vector_of(top); i < end; i += kStep) {
    const Reals below = from_row(x, i, top + 1);
    squares = eigen::pmadd(below, below, squares);
  }
  const double tail = eigen::predux(squares);
  // A smaller sum would lack the digits to make the reflection orthogonal.
  const bool is_clear = tail < 1e-280;
  const double length = -std::copysign(std::sqrt(x[top] * x[top] + tail), x[top] + 0.0);
  out.tau[k] = is_clear ? 0 : (length - x[top]) / length;
  const Reals scale = each(is_clear ? 0 : 1 / (x[top] - length));
  for (int64_t i = 0; i < end; i += kStep) {
    store(out.vectors.column(k) + i, positions(i) == each(static_cast<double>(top))
                                         ? each(1)
                                         : from_row(x, i, top + 1) * scale);
  }
  return is_clear ? x[top] : length;
}

template <int kCount>
void reflect_group(const Reflections& by, int64_t k, const Columns a, int64_t first) {
  const double* const v = by.vectors.column(k);
  double* const x = a.column(first);
  const int64_t begin = vector_of(k + by.shift);
  const int64_t end = vectors_end(a.rows);
  Reals dots[kCount] = {};
  for (int64_t i = begin; i < end; i += kStep) {
    for (int c = 0; c < kCount; ++c)
      dots[c] = eigen::pmadd(at(v + i), at(x + c * a.stride + i), dots[c]);
  }
  for (Reals& dot : dots) dot = each(-by.tau[k] * eigen::predux(dot));
  for (int64_t i = begin; i < end; i += kStep) {
    const Reals part = at(v + i);
    for (int c = 0; c < kCount; ++c)
      store(x + c * a.stride + i, eigen::pmadd(part, dots[c], at(x + c * a.stride + i)));
  }
}

void triangularise(const Columns& a, int64_t first, int64_t last, const Reflections& out) {
  for (int64_t k = first; k < last; ++k) {
    a(k, k) = make_reflection(a.column(k), out, k);
    if (out.tau[k] == 0) continue;
    for_groups(k + 1, last, [&](auto size, int64_t c) { reflect_group<size>(out, k, a, c); });
  }
}

void reflect(const Reflections& by, int64_t first, int64_t last, bool forms_q, const Columns& a,
             int64_t begin, int64_t end) {
  for (int64_t step = first; step < last; ++step) {
    const int64_t k = forms_q ? first + last - 1 - step : step;
    if (by.tau[k] == 0) continue;
    for_groups(forms_q ? std::max(begin, k + by.shift) : begin, end,
               [&](auto size, int64_t c) { reflect_group<size>(by, k, a, c); });
  }
}

// Zeroed vectors of one length.
class Work {
 public:
  Work(int64_t count, int64_t length) : length_(padded(length)), memory_(count * length_) {
    for (int64_t i = 0; i < count * length_; i += kStep) store(memory_.data() + i, Reals());
  }
  double* operator[](int64_t i) const { return memory_.data() + i * length_; }

 private:
  int64_t length_;
  Scratch<double> memory_;
};

// One pass over some columns of a symmetric matrix, from their square of kPadding on the diagonal
// down. It adds v wᵀ + w vᵀ, and multiplies the result by `next`: the columns' part of the product
// goes to `dots`, and that of their mirror image is added to `sums`.
struct SymmetricPass {
  Columns a;
  const double *v, *w, *next;
  double *dots, *sums;

  template <int kCount>
  friend void run(const SymmetricPass p, std::integral_constant<int, kCount> /*size*/, int64_t j) {
    Reals dots[kCount] = {};
    Reals v[kCount];
    Reals w[kCount];
    Reals next[kCount];
    for (int c = 0; c < kCount; ++c) {
      v[c] = each(p.v[j + c]);
      w[c] = each(p.w[j + c]);
      next[c] = each(p.next[j + c]);
    }
    const int64_t square = j / kPadding * kPadding;
    for (int64_t i = square; i < vectors_end(p.a.rows); i += kStep) {
      const Reals v_part = at(p.v + i);
      const Reals w_part = at(p.w + i);
      const Reals next_part = at(p.next + i);
      Reals sum = at(p.sums + i);
      for (int c = 0; c < kCount; ++c) {
        double* const x = p.a.column(j + c) + i;
        const Reals y = eigen::pmadd(v_part, w[c], eigen::pmadd(w_part, v[c], at(x)));
        store(x, y);
        dots[c] = eigen::pmadd(y, next_part, dots[c]);
        sum = eigen::pmadd(y, next[c], sum);
      }
      if (i >= square + kPadding) store(p.sums + i, sum);
    }
    for (int c = 0; c < kCount; ++c) p.dots[j + c] = eigen::predux(dots[c]);
  }
};

// Each step's update waits for the next step's pass, so the matrix is read once for each column.
void tridiagonalise(const Columns& a, const Reflections& out, double* diagonal, double* beside) {
  const int64_t n = a.rows;
  const int64_t end = vectors_end(n);
  const Work work(4, n);
  double* const w = work[0];
  SymmetricPass pass = {a, work[1], w, nullptr, work[2], work[3]};
  for (int64_t k = 0; k < n; ++k) {
    double* const x = a.column(k);
    for (int64_t i = vector_of(k); i < end; i += kStep)
      store(x + i, at(x + i) + at(pass.v + i) * w[k] + at(w + i) * pass.v[k]);
    diagonal[k] = x[k];
    if (k + 1 == n) break;
    beside[k] = make_reflection(x, out, k);
    pass.next = out.vectors.column(k);
    for_groups(k + 1, n, [&](auto size, int64_t j) { run(pass, size, j); });
    pass.v = pass.next;
    Reals overlap = {};
    for (int64_t i = 0; i < end; i += kStep) {
      const Reals product = (from_row(pass.dots, i, k + 1) + at(pass.sums + i)) * -out.tau[k];
      store(w + i, product);
      store(pass.sums + i, Reals());
      overlap = eigen::pmadd(product, at(pass.v + i), overlap);
    }
    const double share = -0.5 * out.tau[k] * eigen::predux(overlap);
    for (int64_t i = vector_of(k); i < end; i += kStep)
      store(w + i, at(w + i) + at(pass.v + i) * share);
  }
}

// One pass over some columns in step `k` of a bidiagonalisation. It adds x vᵀ, which finishes the
// last reflection from the right, and reflects by `u` from the left. That leaves the columns' part
// of row k in `row`. The next reflection is made from that row, so `sums` gathers a times `row`.
struct BidiagonalPass {
  Columns a;
  int64_t k;
  const double *x, *v, *u;
  double tau;
  double *row, *sums;

  template <int kCount>
  friend void run(const BidiagonalPass p, std::integral_constant<int, kCount> /*size*/, int64_t j) {
    const int64_t end = vectors_end(p.a.rows);
    Reals dots[kCount] = {};
    Reals factors[kCount];
    for (int c = 0; c < kCount; ++c) factors[c] = each(p.v[j + c]);
    for (int64_t i = vector_of(p.k); i < end; i += kStep) {
      const Reals x = at(p.x + i);
      const Reals u = at(p.u + i);
      for (int c = 0; c < kCount; ++c) {
        const Reals y = eigen::pmadd(x, factors[c], at(p.a.column(j + c) + i));
        store(p.a.column(j + c) + i, y);
        dots[c] = eigen::pmadd(y, u, dots[c]);
      }
    }
    for (int c = 0; c < kCount; ++c) {
      const double shift = -p.tau * eigen::predux(dots[c]);
      dots[c] = each(shift);
      factors[c] = each(p.row[j + c] = p.a(p.k, j + c) + shift);
    }
    for (int64_t i = vector_of(p.k); i < end; i += kStep) {
      const Reals u = at(p.u + i);
      Reals sum = at(p.sums + i);
      for (int c = 0; c < kCount; ++c) {
        const Reals y = eigen::pmadd(u, dots[c], at(p.a.column(j + c) + i));
        store(p.a.column(j + c) + i, y);
        sum = eigen::pmadd(y, factors[c], sum);
      }
      store(p.sums + i, sum);
    }
  }
};

void bidiagonalise(const Columns& a, const Reflections& left, const Reflections& right,
                   double* diagonal, double* beside) {
  const int64_t end = vectors_end(a.rows);
  const Work work(4, a.rows);
  double* const x = work[0];
  BidiagonalPass pass = {a, 0, x, work[1], nullptr, 0, work[2], work[3]};
  for (int64_t k = 0; k < a.count; ++k) {
    double* const column = a.column(k);
    for (int64_t i = vector_of(k); i < end; i += kStep)
      store(column + i, at(column + i) + at(x + i) * pass.v[k]);
    diagonal[k] = make_reflection(column, left, k);
    if (k + 1 == a.count) break;
    pass.k = k;
    pass.u = left.vectors.column(k);
    pass.tau = left.tau[k];
    for_groups(k + 1, a.count, [&](auto size, int64_t j) { run(pass, size, j); });
    beside[k] = make_reflection(pass.row, right, k);
    pass.v = right.vectors.column(k);
    // v = (row - beside e) / (row[k + 1] - beside), and tau is that divisor over -beside.
    const double scale = right.tau[k] == 0 ? 0 : 1 / beside[k];
    for (int64_t i = vector_of(k); i < end; i += kStep) {
      store(x + i, (at(pass.sums + i) - at(a.column(k + 1) + i) * beside[k]) * scale);
      store(pass.sums + i, Reals());
    }
  }
}

// Applies part of a sweep to some rows. Each rotation hands one column to the next in registers.
template <int kVectors>
void rotate_part(const double* turn, int64_t count, double* x, int64_t stride) {
  Reals carried[kVectors];
  for (int v = 0; v < kVectors; ++v) carried[v] = at(x + v * kStep);
  for (; count > 0; --count, turn += 2, x += stride) {
    const Reals c = each(turn[0]);
    const Reals s = each(turn[1]);
    for (int v = 0; v < kVectors; ++v) {
      const Reals y = at(x + stride + v * kStep);
      store(x + v * kStep, eigen::pmadd(c, carried[v], s * y));
      carried[v] = eigen::pmadd(-s, carried[v], c * y);
    }
  }
  for (int v = 0; v < kVectors; ++v) store(x + v * kStep, carried[v]);
}

// Each sweep runs one column behind the one before, so that all pass a window of columns while it
// is in the first-level cache.
template <int kVectors>
void rotate_rows(const Sweep* sweeps, int64_t count, const Columns& a, int64_t row) {
  constexpr int64_t kWindow = 64;
  for (int64_t window = 0; window < a.count + count; window += kWindow) {
    for (int64_t s = 0; s < count; ++s) {
      const int64_t first = std::max(sweeps[s].first, window - s);
      const int64_t last = std::min(sweeps[s].last, window + kWindow - s);
      if (first >= last) continue;
      rotate_part<kVectors>(sweeps[s].turns + 2 * (first - sweeps[s].first), last - first,
                            a.column(first) + row, a.stride);
    }
  }
}

void rotate(const Sweep* sweeps, int64_t count, const Columns& a, int64_t begin, int64_t end) {
  end = std::min(end, vectors_end(a.rows));
  for (; begin + 4 * kStep <= end; begin += 4 * kStep) rotate_rows<4>(sweeps, count, a, begin);
  for (; begin < end; begin += kStep) rotate_rows<1>(sweeps, count, a, begin);
}

}  // namespace

constinit const OrthogonalLoops kOrthogonalLoops = {
    triangularise, reflect, tridiagonalise, bidiagonalise, rotate, tiny_eigh, tiny_qr, tiny_svd};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
