#include "lamina/compiler/fusion/elimination.h"
#include "lamina/compiler/fusion/matrices.h"

namespace lamina::internal::fusion {
namespace {

using ir::Kind;
using ir::Ref;
using Reader = absl::FunctionRef<Ref(size_t, int64_t, int64_t)>;

// The longest sides, with and without pivoting, and for a matrix whose cofactors are written out.
constexpr int64_t kLongestPivoted = 10;
constexpr int64_t kLongestUnpivoted = 12;
constexpr int64_t kLongestAdjugate = 3;

bool pivots(const Term& term) {
  if (term.is(kSolve)) return term.attributes.as<SolveAttributes>().part == SolveAttributes::kWhole;
  return !term.is(kCholesky) && !term.is(kCholeskyEx);
}

// Every element is a value of the IR, so pivoting is done by selection.
class UnrolledAlgebra {
 public:
  using Position = int64_t;
  using Matrix = size_t;

  UnrolledAlgebra(ir::Builder& builder, const Flow& flow, const Term& term, int64_t columns,
                  Reader read)
      : builder_(builder), flow_(flow), term_(term), columns_(columns), read_(read) {}

  Matrix operand(size_t k) {
    const Shape& shape = flow_.shape_of(term_.inputs[k]);
    const bool is_vector = term_.is(kPermutation);
    const Matrix made =
        matrix(shape[shape.size() - (is_vector ? 1 : 2)],
               is_vector || (term_.is(kSolve) && k == 1) ? columns_ : bits_of(shape.back()));
    for (int64_t r = 0; r < rows(made); ++r) {
      for (int64_t c = 0; c < columns(made); ++c)
        set(made, r, c, convert(read_(k, r, c), Kind::kFloat64));
    }
    return made;
  }
  Matrix matrix(int64_t rows, int64_t columns) {
    matrices_.push_back({columns, std::vector<Ref>(rows * columns)});
    return matrices_.size() - 1;
  }
  RefMatrix take(Matrix a) { return std::move(matrices_[a]); }

  int64_t rows(Matrix a) const { return std::ssize(matrices_[a].elements) / columns(a); }
  int64_t columns(Matrix a) const { return matrices_[a].columns; }
  static int64_t position(SymInt value) { return value; }
  static int64_t least(int64_t a, int64_t b) { return std::min(a, b); }
  Ref get(Matrix a, int64_t row, int64_t column) const { return matrices_[a].at(row, column); }
  void set(Matrix a, int64_t row, int64_t column, Ref value) {
    matrices_[a].elements[row * columns(a) + column] = value;
  }
  Ref number(int64_t position) { return constant(static_cast<double>(position)); }
  Ref constant(double value) { return builder_.constant({Kind::kFloat64}, value); }

  static void repeat(int64_t first, int64_t last, absl::FunctionRef<void(int64_t)> body) {
    for (int64_t i = first; i < last; ++i) body(i);
  }
  static void when(Ref condition, absl::FunctionRef<void()> body) {
    if (condition.bits() != 0) body();
  }
  // All the quotients by one divisor share its reciprocal, unless that is out of range.
  static Ref quotient(Ref a, Ref b) {
    const Ref inverse = 1 / b;
    return ir::rare(!(inverse * b < 2), a / b, a * inverse);
  }
  void fail_if(Ref condition) {
    if (condition.bits() != 0) builder_.add(ir::Op::kCheck, {}, condition);
  }

 private:
  ir::Builder& builder_;
  const Flow& flow_;
  const Term& term_;
  const int64_t columns_;
  const Reader read_;
  std::vector<RefMatrix> matrices_;
};

// A cofactor has degree n - 1, so its derivative along k directions is a sum over the ways to give
// each direction one of its factors.
RefMatrix adjugate(UnrolledAlgebra& m, size_t directions) {
  std::vector<size_t> operands;
  for (size_t k = 0; k <= directions; ++k) operands.push_back(m.operand(k));
  const int64_t n = m.rows(operands[0]);
  // NaN for a matrix that is not finite, and otherwise zero.
  Ref poison = m.constant(0);
  for (int64_t i = 0; i < n * n; ++i)
    poison = fma(m.get(operands[0], i / n, i % n), m.constant(0), poison);
  const auto cofactor = [&](int64_t r, int64_t c) {
    if (std::cmp_greater_equal(directions, n)) return m.constant(0);
    if (n == 1) return m.constant(1);
    const auto at = [&](size_t k, int64_t down, int64_t across) {
      return m.get(operands[k], (r + down) % n, (c + across) % n);
    };
    if (n == 2) return r == c ? at(directions, 1, 1) : -at(directions, 1, 1);
    const auto minor = [&](size_t a, size_t b) {
      return at(a, 1, 1) * at(b, 2, 2) - at(a, 1, 2) * at(b, 2, 1);
    };
    return directions == 0 ? minor(0, 0)
                           : minor(directions - 1, directions) + minor(directions, directions - 1);
  };
  RefMatrix result = {n};
  for (int64_t i = 0; i < n * n; ++i) result.elements.push_back(cofactor(i % n, i / n) + poison);
  return result;
}

}  // namespace

bool is_matrix_routine(const Term& term) {
  return term.is(kCholesky) || term.is(kCholeskyEx) || term.is(kSolve) || term.is(kLu) ||
         term.is(kDet) || term.is(kSlogdet) || term.is(kAdjugate) || term.is(kPermutation);
}

bool can_unroll_matrices(const Flow& flow, const Term& term) {
  if (!is_matrix_routine(term) || fixed_count(flow.shape_of(term.inputs[0])) == 0) return false;
  const Shape& shape = flow.shape_of(term.inputs[0]);
  const SymInt rows = term.is(kPermutation) ? term.attributes.as<ShapeAttributes>().shape[0]
                                            : shape[shape.size() - 2];
  const int64_t longest =
      term.is(kAdjugate) ? kLongestAdjugate : (pivots(term) ? kLongestPivoted : kLongestUnpivoted);
  return at_most({rows}, longest) && at_most({shape.back()}, longest);
}

int64_t unrolled_matrix_cost(const Flow& flow, const Term& term) {
  const int64_t n = flow.shape_of(term.inputs[0]).back();
  if (term.is(kSolve) && !pivots(term)) return n * (n + 2) / 2;
  // The solves that share a matrix share its factors too.
  return term.is(kSolve) ? n * n * (n + 4) / 2 : n * n * (n + 2) / (pivots(term) ? 1 : 4);
}

RefMatrix unrolled_routine(ir::Builder& builder, const Flow& flow, const Term& term,
                           int64_t columns, Reader read) {
  UnrolledAlgebra algebra(builder, flow, term, columns, read);
  if (term.is(kAdjugate)) return adjugate(algebra, term.arity() - 1);
  const bool tangent = term.is(kSolve) && flow.data[term.inputs[1].datum].tangent;
  return algebra.take(Elimination(algebra, term, tangent).run()[std::max(term.part, 0)]);
}

}  // namespace lamina::internal::fusion
