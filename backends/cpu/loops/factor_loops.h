// The inner loops of the factorisations, which simd/ builds once per instruction set. They work in
// float64 on one thread, and linalg/ joins them with matrix products and threads.
#pragma once

#include <cstdint>

namespace lamina::internal::cpu {

// The doubles in the widest vector of any instruction set.
inline constexpr int64_t kPadding = 8;

constexpr int64_t padded(int64_t count) { return (count + kPadding - 1) / kPadding * kPadding; }

// A column-major matrix. Each column is followed by zeros up to padded(rows), so that the loops
// need no masks.
struct Columns {
  double* data;
  int64_t rows, count, stride;

  double* column(int64_t c) const { return data + c * stride; }
  double& operator()(int64_t r, int64_t c) const { return data[c * stride + r]; }
};

// Matrices whose elements alternate, so that a vector holds one element of several. Element (r, c)
// of matrix i is data[(r * columns + c) * count + i]. `count` is 1 or a multiple of kPadding.
struct Interleaved {
  double* data;
  int64_t rows, columns, count;
};

enum class Triangle : uint8_t { kLower, kUnitLower, kUpper };

struct EliminationLoops {
  // These three use no multiply-adds, so that an exactly singular matrix gets a pivot of zero as
  // it does on paper, and a matrix's bits do not depend on its batch.

  // Replaces the lower triangle with its factor, which is NaN from the first column that fails,
  // and the rest with zeros.
  void (*cholesky)(const Interleaved& a);
  // Replaces `a` with L and U, and exchanges the rows of `b` as it does those of `a`. Step k of
  // matrix i takes its pivot from row pivots[k * count + i].
  void (*lu)(const Interleaved& a, const Interleaved& b, double* pivots);
  // Replaces `b` with the solution of a triangular system.
  void (*substitute)(const Interleaved& a, Triangle part, const Interleaved& b);

  // The same for one row-major a [n, n] and a contiguous b [n, width]. `width` is padded.
  void (*substitute_strip)(const double* a, int64_t a_stride, int64_t n, Triangle part, double* b,
                           int64_t width);
  // LU of a matrix with no more columns than rows.
  void (*lu_panel)(const Columns& a, int32_t* pivots);
};

// The reflections I - tau[k] v vᵀ, where v is column k of `vectors`. Its first nonzero is a 1 in
// row k + shift.
struct Reflections {
  Columns vectors;
  double* tau;
  int64_t shift;
};

// Plane rotations of the columns (j, j + 1), for j from `first` up to `last`. `turns` holds the
// cosine and the sine of each.
struct Sweep {
  int64_t first, last;
  const double* turns;
};

struct OrthogonalLoops {
  // The first five take finite matrices, scaled so that the largest element is near 1.

  // Makes the columns [first, last) of `a` upper triangular. What is left below the diagonal is
  // meaningless.
  void (*triangularise)(const Columns& a, int64_t first, int64_t last, const Reflections& out);
  // Applies the reflections [first, last) to the columns [begin, end) of `a`. With `forms_q`, the
  // last goes first, and `a` must have begun as the identity.
  void (*reflect)(const Reflections& by, int64_t first, int64_t last, bool forms_q,
                  const Columns& a, int64_t begin, int64_t end);
  // Each destroys `a`, and gives the diagonal and the one beside it. The first takes a symmetric
  // matrix, and the second one with no more columns than rows.
  void (*tridiagonalise)(const Columns& a, const Reflections& out, double* diagonal,
                         double* beside);
  void (*bidiagonalise)(const Columns& a, const Reflections& left, const Reflections& right,
                        double* diagonal, double* beside);
  // Applies the sweeps in turn to the rows [begin, end) of `a`. Both bounds are padded.
  void (*rotate)(const Sweep* sweeps, int64_t count, const Columns& a, int64_t begin, int64_t end);

  // The whole of kEigh, kQr and kSvd, for any matrices with sides from 1 to kTinySide. A vector
  // among the outputs is one row. A matrix's bits do not depend on its batch.
  using Tiny = void (*)(const Interleaved& a, const Interleaved* outputs);
  Tiny tiny_eigh, tiny_qr, tiny_svd;
};

inline constexpr int64_t kTinySide = 8;

}  // namespace lamina::internal::cpu
