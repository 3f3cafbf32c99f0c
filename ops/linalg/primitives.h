// The primitives of linear algebra: the contract between ops/linalg/ and the backends.
//
// Operands are float32 or float64 matrices of one dtype and one rank, whose leading dims broadcast.
// Every output starts with those leading dims. No input makes a kernel hang: where a matrix that is
// not finite has no answer, that matrix's outputs are NaN.
#pragma once

#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// ---- Factorisations.

// The lower factor, from the lower triangle. It throws if there is none.
extern const Primitive kCholesky;

// Like kCholesky, but it does not throw. The lower triangle is NaN from the first column that
// fails.
extern const Primitive kCholeskyEx;

// [..., m, n] gives {L and U in one matrix, int32 pivots [..., min(m, n)]}, as LAPACK's getrf does.
extern const Primitive kLu;

// Such pivots, as int64 counted from 0, give the int64 [..., rows] that says which row of the
// matrix each row of L U is. Its ShapeAttributes hold `rows` alone. It skips a pivot that is out of
// range.
extern const Primitive kPermutation;

// How much of its orthogonal factors a factorisation returns. With kNone they are 0 by 0.
enum class Factors : uint8_t { kNone, kReduced, kComplete };
inline constexpr const char* kFactorsNames[] = {"none", "reduced", "complete"};
constexpr auto& names_of(Factors /*value*/) { return kFactorsNames; }

struct FactorAttributes {
  Factors factors;
  static void fields(auto& field, auto&... a) { field("factors", a.factors...); }
};

// {values, vectors}, from the lower triangle. Each vector's largest component is positive.
extern const Primitive kEigh;

// {S, U, V}. The largest component of each of V's columns is positive, and of U's extra ones.
extern const Primitive kSvd;

// {Q, R}, with the signs that LAPACK's Householder reflections give. It does not take kNone.
extern const Primitive kQr;

// ---- Linear systems.

// (a [..., n, n], b [..., n, k]) gives the x with a x = b.
extern const Primitive kSolve;
struct SolveAttributes {
  // The part of `a` that is read.
  enum Part : uint8_t { kWhole, kLower, kUpper } part;
  static constexpr const char* kPartNames[] = {"whole", "lower", "upper"};
  friend constexpr auto& names_of(Part /*value*/) { return kPartNames; }
  // For kWhole, the op to name in the error for a singular `a`. If null, x has infinities or NaN.
  const char* checked_by = nullptr;
  static void fields(auto& field, auto&... a) {
    field(unless_default("part", "triangle"), a.part...);
    field(unless_default("checked_by"), a.checked_by...);
  }
};

// (a [..., m, n], atol [..., 1, 1], rtol [..., 1, 1]) gives {the pseudoinverse, the int64 rank}.
extern const Primitive kPinv;

// ---- Functions of a square matrix.

// kSlogdet gives {sign, log of the magnitude}.
extern const Primitive kDet, kSlogdet;

// (a, e1, ..., ek) gives the k-th derivative of the function at `a`, along those directions. With
// none, that is the function itself.
extern const Primitive kAdjugate, kMatrixExp;

}  // namespace lamina::internal
