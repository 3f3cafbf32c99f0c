// The algorithms of matrices.h, on an `Algebra` that either unrolls their loops or writes them as
// IR:
//
//   using Position = ...;  // an integer, known now or only to the code
//   using Matrix = ...;    // a handle
//   Matrix operand(size_t k);                       a copy that may be changed
//   Matrix matrix(Position rows, Position columns);
//   Position rows(Matrix), columns(Matrix), position(int64_t), least(Position, Position);
//   Ref get(Matrix, Position, Position);   void set(Matrix, Position, Position, Ref);
//   Ref number(Position);   Ref constant(double);
//   void repeat(Position first, Position last, body);
//   void when(Ref condition, body);                 it may skip a body that changes nothing
//   otherwise Ref quotient(Ref, Ref);                         to within rounding void fail_if(Ref
//   condition);
#pragma once

#include <cmath>
#include <numbers>

#include "lamina/compiler/fusion/flow.h"
#include "lamina/compiler/ir/builder.h"
#include "lamina/ops/linalg/primitives.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {

template <class Algebra>
class Elimination {
 public:
  using Matrix = typename Algebra::Matrix;
  using Position = typename Algebra::Position;
  using Ref = ir::Ref;

  // With `tangent`, the known zeros of a right-hand side are dropped.
  Elimination(Algebra& algebra, const Term& term, bool tangent)
      : m_(algebra), term_(term), tangent_(tangent) {}

  // One matrix for each output of the primitive.
  std::vector<Matrix> run() {
    const Matrix a = m_.operand(0);
    if (term_.is(kCholesky) || term_.is(kCholeskyEx)) return {cholesky(a)};
    if (term_.is(kSolve)) return {solve(a, m_.operand(1))};
    if (term_.is(kPermutation)) return {permutation(a)};
    const Matrix pivots = factor(a, /*exchanges_l=*/term_.is(kLu));
    if (!term_.is(kLu)) return determinant(a, pivots);
    m_.repeat(zero_, m_.rows(pivots),
              [&](Position k) { m_.set(pivots, k, zero_, m_.get(pivots, k, zero_) + 1); });
    return {a, pivots};
  }

 private:
  // The number that `scaled` multiplies or divides by, and the range that it leaves a value in.
  static constexpr double kUnit = 0x1p600;
  static constexpr double kLargest = 0x1p500;

  Matrix cell(Ref value) {
    const Matrix made = m_.matrix(zero_ + 1, zero_ + 1);
    put(made, value);
    return made;
  }
  Ref value(Matrix cell) { return m_.get(cell, zero_, zero_); }
  void put(Matrix cell, Ref value) { m_.set(cell, zero_, zero_, value); }

  Matrix cholesky(Matrix a) {
    const Position n = m_.rows(a);
    m_.repeat(zero_, n, [&](Position j) {
      Ref square = m_.get(a, j, j);
      if (term_.is(kCholesky)) {
        m_.fail_if(!(square > 0));
      } else {
        square = select(square > 0, square, square.like(NAN));
      }
      const Ref root = ir::apply(ir::Op::kSqrt, square);
      m_.set(a, j, j, root);
      m_.repeat(j + 1, n, [&](Position r) {
        m_.set(a, r, j, m_.get(a, r, j) / root);
        m_.set(a, j, r, m_.constant(0));
      });
      m_.repeat(j + 1, n, [&](Position c) {
        const Ref factor = -m_.get(a, c, j);
        m_.repeat(c, n, [&](Position r) {
          m_.set(a, r, c, fma(m_.get(a, r, j), factor, m_.get(a, r, c)));
        });
      });
    });
    return a;
  }

  // Exchanges row `k` with row `pivot`, which is among those from `first_row` on, in some columns.
  void exchange(Matrix a, Position k, Ref pivot, Position first_row, Position first,
                Position last) {
    m_.repeat(first_row, m_.rows(a), [&](Position r) {
      const Ref hit = equal(pivot, m_.number(r));
      m_.when(hit, [&] {
        m_.repeat(first, last, [&](Position c) {
          const Ref upper = m_.get(a, k, c);
          const Ref lower = m_.get(a, r, c);
          m_.set(a, k, c, select(hit, lower, upper));
          m_.set(a, r, c, select(hit, upper, lower));
        });
      });
    });
  }

  // LU by partial pivoting. It rounds as the prebuilt kernel does, so that the two find the same
  // matrices singular. Returns the pivots, counted from 0.
  Matrix factor(Matrix a, bool exchanges_l) {
    const Position rows = m_.rows(a);
    const Position columns = m_.columns(a);
    const Matrix pivots = m_.matrix(m_.least(rows, columns), zero_ + 1);
    const Matrix largest = cell(m_.constant(0));
    m_.repeat(zero_, m_.rows(pivots), [&](Position k) {
      put(largest, abs(m_.get(a, k, k)));
      m_.set(pivots, k, zero_, m_.number(k));
      m_.repeat(k + 1, rows, [&](Position r) {
        const Ref size = abs(m_.get(a, r, k));
        const Ref wins = size > value(largest);
        put(largest, select(wins, size, value(largest)));
        m_.set(pivots, k, zero_, select(wins, m_.number(r), m_.get(pivots, k, zero_)));
      });
      exchange(a, k, m_.get(pivots, k, zero_), k + 1, exchanges_l ? zero_ : k, columns);
      Ref divisor = m_.get(a, k, k);
      if (term_.is(kSolve) && term_.attributes.as<SolveAttributes>().checked_by != nullptr) {
        m_.fail_if(is_zero(divisor));
      } else {
        divisor = select(is_zero(divisor), divisor.like(1), divisor);
      }
      m_.repeat(k + 1, rows, [&](Position r) { m_.set(a, r, k, m_.get(a, r, k) / divisor); });
      m_.repeat(k + 1, columns, [&](Position c) {
        const Ref top = m_.get(a, k, c);
        m_.repeat(k + 1, rows,
                  [&](Position r) { m_.set(a, r, c, m_.get(a, r, c) - m_.get(a, r, k) * top); });
      });
    });
    return pivots;
  }

  // Finds entry `k` of a column of `b`, and takes its share out of the entries in [first, last).
  void substitute(Matrix a, Matrix b, Position k, Position column, Position first, Position last,
                  bool divides) {
    Ref x = m_.get(b, k, column);
    if (tangent_ && x.number() == 0) return;
    if (divides) m_.set(b, k, column, x = m_.quotient(x, m_.get(a, k, k)));
    m_.repeat(first, last, [&](Position r) {
      m_.set(b, r, column, fma(m_.get(a, r, k), -x, m_.get(b, r, column)));
    });
  }

  Matrix solve(Matrix a, Matrix b) {
    const SolveAttributes::Part part = term_.attributes.as<SolveAttributes>().part;
    const bool whole = part == SolveAttributes::kWhole;
    const Position n = m_.rows(a);
    const Matrix pivots = whole ? factor(a, /*exchanges_l=*/false) : a;
    if (part != SolveAttributes::kUpper) {
      m_.repeat(zero_, n, [&](Position k) {
        if (whole) exchange(b, k, m_.get(pivots, k, zero_), k + 1, zero_, m_.columns(b));
        m_.repeat(zero_, m_.columns(b),
                  [&](Position c) { substitute(a, b, k, c, k + 1, n, !whole); });
      });
    }
    if (part != SolveAttributes::kLower) {
      m_.repeat(zero_, n, [&](Position step) {
        const Position k = n - 1 - step;
        m_.repeat(zero_, m_.columns(b),
                  [&](Position c) { substitute(a, b, k, c, zero_, k, true); });
      });
    }
    return b;
  }

  Matrix permutation(Matrix pivots) {
    const Matrix order =
        m_.matrix(m_.position(term_.attributes.as<ShapeAttributes>().shape[0]), zero_ + 1);
    m_.repeat(zero_, m_.rows(order), [&](Position r) { m_.set(order, r, zero_, m_.number(r)); });
    m_.repeat(zero_, m_.rows(pivots), [&](Position k) {
      exchange(order, k, m_.get(pivots, k, zero_), zero_, zero_, zero_ + 1);
    });
    return order;
  }

  // `x` over the power of kUnit that keeps a product of two such in range. The power is added to
  // `units`.
  Ref scaled(Ref x, Matrix units) {
    const Ref large = abs(x) > kLargest;
    const Ref small = abs(x) < 1 / kLargest;
    put(units, value(units) + select(large, x.like(1), select(small, x.like(-1), x.like(0))));
    return x * select(large, x.like(1 / kUnit), select(small, x.like(kUnit), x.like(1)));
  }

  std::vector<Matrix> determinant(Matrix lu, Matrix pivots) {
    const Matrix product = cell(m_.constant(1));
    const Matrix units = cell(m_.constant(0));
    m_.repeat(zero_, m_.rows(lu), [&](Position k) {
      const Ref pivot = m_.get(lu, k, k);
      const Ref factor =
          scaled(select(equal(m_.get(pivots, k, zero_), m_.number(k)), pivot, -pivot), units);
      put(product, scaled(value(product) * factor, units));
    });
    Ref x = value(product);
    const Ref count = value(units);
    if (term_.is(kSlogdet)) {
      const Ref log = x.builder->add(ir::Op::kElementary, x.type(), abs(x), {}, {},
                                     static_cast<int64_t>(ir::Library::kLog));
      return {cell(select(x > 0, x.like(1), select(x < 0, x.like(-1), x + 0.0))),
              cell(log + count * (600 * std::numbers::ln2))};
    }
    for (const double least : {1, 2, 3})
      x = x * select(count >= least, x.like(kUnit),
                     select(count <= -least, x.like(1 / kUnit), x.like(1)));
    // The sign of a zero would only tell of the pivoting.
    return {cell(x + 0.0)};
  }

  Algebra& m_;
  const Term& term_;
  const bool tangent_;
  const Position zero_ = m_.position(0);
};

}  // namespace lamina::internal::fusion
