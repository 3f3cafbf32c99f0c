// Each lane of a vector holds one matrix, so no method here may branch on an element. Jacobi's
// rotations therefore take the place of QR iteration: a matrix that has converged is rotated by
// zero, which changes nothing, until the others have too.
#include "lamina/backends/cpu/simd/tiny_orthogonal.h"

#include <algorithm>
#include <limits>

#include "lamina/backends/cpu/simd/lanes.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {
namespace {

// Convergence is quadratic. Only rounding could keep a matrix turning for this long.
constexpr int kMostSweeps = 40;

template <class P>
P sign_of(P x) {
  return x < P() ? splat<P>(-1) : splat<P>(1);
}

template <class P>
P largest_of(const P* x, int64_t count, P largest = P()) {
  for (int64_t i = 0; i < count; ++i)
    largest = eigen::pabs(x[i]) > largest ? eigen::pabs(x[i]) : largest;
  return largest;
}

template <class P>
P dot(const P* x, const P* y, int64_t count) {
  P total = P();
  for (int64_t i = 0; i < count; ++i) total += x[i] * y[i];
  return total;
}

// By columns.
template <class P>
struct Tiny {
  // The first columns of the identity.
  Tiny(int64_t height, int64_t width) : rows(height), count(width) {
    for_each([](P& x, int64_t r, int64_t c) { x = r == c ? splat<P>(1) : P(); });
  }
  explicit Tiny(const Lanes<P>& a, bool transposed = false)
      : rows(transposed ? a.columns : a.rows), count(transposed ? a.rows : a.columns) {
    for_each([&](P& x, int64_t r, int64_t c) { x = transposed ? a(c, r) : a(r, c); });
  }

  template <class F>
  void for_each(F f) {
    for (int64_t c = 0; c < count; ++c) {
      for (int64_t r = 0; r < rows; ++r) f(column[c][r], r, c);
    }
  }

  // NaN for a matrix that is not finite, and otherwise zero. Adding it to a result also clears the
  // sign of a zero, which a rotation by zero may have changed.
  P poison() {
    P total = P();
    for_each([&](P x, int64_t, int64_t) { total += x * P(); });
    return total;
  }

  // Divides the columns [first, last) by a power of two near their largest element, and returns it.
  P normalise(int64_t first, int64_t last) {
    P largest = splat<P>(0x1p-1000);
    for (int64_t c = first; c < last; ++c) largest = largest_of(column[c], rows, largest);
    const P power = eigen::pand(largest, splat<P>(std::numeric_limits<double>::infinity()));
    const P unit = power < splat<P>(0x1p1000) ? power : splat<P>(0x1p1000);
    for (int64_t c = first; c < last; ++c) scale(c, 1 / unit);
    return unit;
  }

  void scale(int64_t c, P factor) {
    for (int64_t r = 0; r < rows; ++r) column[c][r] *= factor;
  }

  // The sign of a column's largest component. Rounding does not decide between equal ones.
  P leading_sign(int64_t c) const {
    P leader = P();
    for (int64_t r = 0; r < rows; ++r)
      leader = eigen::pabs(column[c][r]) > eigen::pabs(leader) * (1 + 1e-9) ? column[c][r] : leader;
    return sign_of(leader);
  }

  void store(const Lanes<P>& out, P poison) const {
    for (int64_t r = 0; r < out.rows; ++r) {
      for (int64_t c = 0; c < out.columns; ++c) out.set(r, c, column[c][r] + poison);
    }
  }

  const int64_t rows;
  const int64_t count;
  P column[kTinySide][kTinySide];
};

// The rotation that diagonalises [[first, coupling], [coupling, second]], or none if the coupling
// is negligible.
template <class P>
struct Rotation {
  Rotation(P first, P second, P coupling) {
    const auto turns = coupling * coupling > eigen::pabs(first * second) * 0x1p-102 + 1e-290;
    is_needed = eigen::predux(turns ? splat<P>(1) : P()) > 0;
    if (!is_needed) return;
    const P half_gap = turns ? (second - first) * 0.5 : splat<P>(1);
    removed = turns ? coupling : P();
    const P root = eigen::psqrt(half_gap * half_gap + removed * removed);
    tangent = removed / (half_gap < P() ? half_gap - root : half_gap + root);
    cosine = 1 / eigen::psqrt(1 + tangent * tangent);
  }

  void apply(Tiny<P>& a, int64_t p, int64_t q) const {
    const P sine = tangent * cosine;
    for (int64_t r = 0; r < a.rows; ++r) {
      const P x = a.column[p][r];
      const P y = a.column[q][r];
      a.column[p][r] = cosine * x - sine * y;
      a.column[q][r] = sine * x + cosine * y;
    }
  }

  // In any lane.
  bool is_needed;
  P removed = P();
  P tangent = P();
  P cosine = P();
};

// Calls `rotate(p, q)` on all pairs of `n` columns, until a whole sweep of calls returns false.
template <class Rotate>
void sweep(int64_t n, Rotate rotate) {
  bool moved = true;
  for (int sweeps = 0; moved && sweeps < kMostSweeps; ++sweeps) {
    moved = false;
    for (int64_t p = 0; p < n; ++p) {
      for (int64_t q = p + 1; q < n; ++q) moved |= rotate(p, q);
    }
  }
}

// Sorts the values, and the columns of the matrices with them. Equal ones keep their order.
template <class P>
void sort_with(P* values, int64_t n, bool descending, std::initializer_list<Tiny<P>*> matrices) {
  for (int64_t end = 1; end < n; ++end) {
    for (int64_t i = end; i > 0; --i) {
      const auto swaps = descending ? values[i - 1] < values[i] : values[i] < values[i - 1];
      const auto exchange = [&](P& x, P& y) {
        const P kept = x;
        x = swaps ? y : x;
        y = swaps ? kept : y;
      };
      exchange(values[i - 1], values[i]);
      for (Tiny<P>* a : matrices) {
        for (int64_t r = 0; r < a->rows; ++r) exchange(a->column[i - 1][r], a->column[i][r]);
      }
    }
  }
}

// Replaces `a` with its R, and `q`, which is the identity, with its Q. The signs are LAPACK's.
template <class P>
void householder(Tiny<P>& a, Tiny<P>& q) {
  const int64_t steps = std::min(a.rows - 1, a.count);
  P tau[kTinySide];
  // The vector of reflection k is a 1 in row k, and then the rest of column k of `a`.
  const auto reflect = [&](int64_t k, P* x) {
    const P* const v = a.column[k];
    const P share = tau[k] * (x[k] + dot(v + k + 1, x + k + 1, a.rows - k - 1));
    x[k] -= share;
    for (int64_t r = k + 1; r < a.rows; ++r) x[r] -= share * v[r];
  };
  for (int64_t k = 0; k < steps; ++k) {
    P* const x = a.column[k];
    const P tail = dot(x + k + 1, x + k + 1, a.rows - k - 1);
    // A smaller sum would lack the digits to make the reflection orthogonal.
    const auto is_clear = tail < 1e-280;
    const P length = -sign_of(x[k]) * eigen::psqrt(x[k] * x[k] + tail);
    tau[k] = is_clear ? P() : (length - x[k]) / length;
    const P scale = is_clear ? P() : 1 / (x[k] - length);
    x[k] = is_clear ? x[k] : length;
    for (int64_t r = k + 1; r < a.rows; ++r) x[r] *= scale;
    for (int64_t c = k + 1; c < a.count; ++c) reflect(k, a.column[c]);
  }
  for (int64_t k = steps - 1; k >= 0; --k) {
    for (int64_t c = k; c < q.count; ++c) reflect(k, q.column[c]);
    for (int64_t r = k + 1; r < a.rows; ++r) a.column[k][r] = P();
  }
}

template <class P>
void eigh(const Lanes<P>& given, const Lanes<P>& values_out, const Lanes<P>& vectors_out) {
  const int64_t n = given.rows;
  Tiny<P> a(given);
  a.for_each([&](P& x, int64_t r, int64_t c) { x = r < c ? a.column[r][c] : x; });
  const P poison = a.poison();
  const P unit = a.normalise(0, n);
  Tiny<P> vectors(vectors_out.rows, n);
  sweep(n, [&](int64_t p, int64_t q) {
    const P first = a.column[p][p];
    const P second = a.column[q][q];
    const P coupling = a.column[p][q];
    const Rotation<P> turn(first, second, coupling);
    if (!turn.is_needed) return false;
    turn.apply(a, p, q);
    turn.apply(vectors, p, q);
    a.column[p][p] = first - turn.tangent * turn.removed;
    a.column[q][q] = second + turn.tangent * turn.removed;
    a.column[p][q] = a.column[q][p] = coupling - turn.removed;
    for (int64_t c = 0; c < n; ++c) {
      a.column[c][p] = a.column[p][c];
      a.column[c][q] = a.column[q][c];
    }
    return true;
  });
  P values[kTinySide];
  for (int64_t c = 0; c < n; ++c) values[c] = a.column[c][c];
  sort_with(values, n, /*descending=*/false, {&vectors});
  for (int64_t c = 0; c < n; ++c) {
    values_out.set(0, c, values[c] * unit + poison);
    vectors.scale(c, vectors.leading_sign(c));
  }
  vectors.store(vectors_out, poison);
}

template <class P>
void qr(const Lanes<P>& given, const Lanes<P>& q_out, const Lanes<P>& r_out) {
  Tiny<P> a(given);
  const P poison = a.poison();
  P units[kTinySide];
  for (int64_t c = 0; c < a.count; ++c) units[c] = a.normalise(c, c + 1);
  Tiny<P> q(a.rows, q_out.columns);
  householder(a, q);
  for (int64_t c = 0; c < a.count; ++c) a.scale(c, units[c]);
  q.store(q_out, poison);
  a.store(r_out, poison);
}

// Rotations make the columns orthogonal, and their lengths are then the singular values. Their
// directions come from a QR factorisation, which also supplies those of the columns that vanish.
template <class P>
void svd(const Lanes<P>& given, const Lanes<P>& values_out, const Lanes<P>& u_out,
         const Lanes<P>& v_out) {
  const bool wide = given.rows < given.columns;
  Tiny<P> a(given, /*transposed=*/wide);
  const int64_t n = a.count;
  const P poison = a.poison();
  const P unit = a.normalise(0, n);
  Tiny<P> short_side((wide ? u_out : v_out).rows, n);
  sweep(n, [&](int64_t p, int64_t q) {
    const P* const x = a.column[p];
    const P* const y = a.column[q];
    const Rotation<P> turn(dot(x, x, a.rows), dot(y, y, a.rows), dot(x, y, a.rows));
    if (!turn.is_needed) return false;
    turn.apply(a, p, q);
    turn.apply(short_side, p, q);
    return true;
  });
  P values[kTinySide];
  for (int64_t c = 0; c < n; ++c) {
    const P size = a.normalise(c, c + 1);
    values[c] = size * eigen::psqrt(dot(a.column[c], a.column[c], a.rows));
  }
  sort_with(values, n, /*descending=*/true, {&a, &short_side});
  for (int64_t c = 0; c < n; ++c) values_out.set(0, c, values[c] * unit + poison);
  if (u_out.rows == 0) return;

  Tiny<P> long_side(a.rows, (wide ? v_out : u_out).columns);
  householder(a, long_side);
  for (int64_t c = 0; c < long_side.count; ++c) {
    const P sign = (wide || c >= n ? long_side : short_side).leading_sign(c);
    const P flip = c < n ? sign_of(a.column[c][c]) : splat<P>(1);
    long_side.scale(c, wide ? sign : sign * flip);
    if (c < n) short_side.scale(c, wide ? sign * flip : sign);
  }
  long_side.store(wide ? v_out : u_out, poison);
  short_side.store(wide ? u_out : v_out, poison);
}

}  // namespace

void tiny_eigh(const Interleaved& a, const Interleaved* outputs) {
  for_lanes(a.count, [&]<class P>(P, int64_t first) {
    eigh<P>({a, first}, {outputs[0], first}, {outputs[1], first});
  });
}

void tiny_qr(const Interleaved& a, const Interleaved* outputs) {
  for_lanes(a.count, [&]<class P>(P, int64_t first) {
    qr<P>({a, first}, {outputs[0], first}, {outputs[1], first});
  });
}

void tiny_svd(const Interleaved& a, const Interleaved* outputs) {
  for_lanes(a.count, [&]<class P>(P, int64_t first) {
    svd<P>({a, first}, {outputs[0], first}, {outputs[1], first}, {outputs[2], first});
  });
}

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
