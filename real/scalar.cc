#include "lamina/real/scalar.h"

#include <algorithm>
#include <ostream>

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"

namespace lamina {
namespace {

// In a symbolic trace the integer is a symbol, and comparing it adds a guard.
bool holds(const Tensor& condition) { return condition.to(DType::kInt64).item<SymInt>() != 0; }

Tensor constant(double number, const TensorOptions& options = DType::kFloat64) {
  return full({}, number, options);
}

Tensor own_copy(const Tensor& x) {
  return x.is_floating_point() ? x.clone() : x.to(DType::kFloat64);
}

}  // namespace

Real::Real(const Tensor& x) {
  if (x.dim() != 0) {
    internal::fail("Real: needs a 0-dim tensor, and got ", x.type(), ".\n",
                   "  Index it, or use real_vector() or real_matrix().");
  }
  value_ = own_copy(x);
}

Real Real::owning(Tensor x) {
  Real real;
  real.value_ = std::move(x);
  return real;
}

Tensor Real::tensor() const { return is_constant() ? constant(number_) : value_.clone(); }

double Real::item() const { return is_constant() ? number_ : value_.item<double>(); }

int64_t Real::truncated() const {
  return (is_constant() ? constant(number_) : value_).to(DType::kInt64).item<SymInt>();
}

std::vector<Real> Real::elements_of(const Tensor& x) {
  std::vector<Real> elements;
  for (Tensor& element : own_copy(x).flatten().unbind())
    elements.push_back(owning(std::move(element)));
  return elements;
}

Tensor Real::stacked(const std::vector<Real>& elements, const Shape& shape) {
  const auto variable = std::ranges::find(elements, false, &Real::is_constant);
  if (elements.empty()) return zeros(shape, DType::kFloat64);
  const TensorOptions options =
      variable != elements.end() ? variable->value_.options() : DType::kFloat64;
  std::vector<Tensor> parts;
  parts.reserve(elements.size());
  for (const Real& x : elements)
    parts.push_back(x.is_constant() ? constant(x.number_, options) : x.value_);
  return stack(parts).view(shape);
}

// ---- Arithmetic. Only identities that hold for every double are folded, so 0 * x is computed.

Real operator-(const Real& x) { return x.is_constant() ? -x.number_ : Real::owning(-x.value_); }

Real operator+(const Real& a, const Real& b) {
  if (a.is_constant() && b.is_constant()) return a.number_ + b.number_;
  return Real::owning(add(a.operand(), b.operand()));
}

Real operator-(const Real& a, const Real& b) {
  if (a.is_constant() && b.is_constant()) return a.number_ - b.number_;
  if (b.is(0) && !std::signbit(b.number_)) return a;
  return Real::owning(sub(a.operand(), b.operand()));
}

Real operator*(const Real& a, const Real& b) {
  if (a.is_constant() && b.is_constant()) return a.number_ * b.number_;
  if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
  return Real::owning(mul(a.operand(), b.operand()));
}

Real operator/(const Real& a, const Real& b) {
  if (a.is_constant() && b.is_constant()) return a.number_ / b.number_;
  return b.is(1) ? a : Real::owning(div(a.operand(), b.operand()));
}

// ---- Comparisons.

#define LAMINA_COMPARISON(symbol, op)                                                              \
  Tensor op(const Real& a, const Real& b) {                                                        \
    return a.is_constant() && b.is_constant() ? full({}, a.number_ symbol b.number_, DType::kBool) \
                                              : op(a.operand(), b.operand());                      \
  }                                                                                                \
  bool operator symbol(const Real& a, const Real& b) {                                             \
    return a.is_constant() && b.is_constant() ? a.number_ symbol b.number_ : holds(op(a, b));      \
  }
LAMINA_COMPARISON(==, eq)
LAMINA_COMPARISON(<, lt)
LAMINA_COMPARISON(<=, le)
#undef LAMINA_COMPARISON

Tensor ne(const Real& a, const Real& b) { return ~eq(a, b); }

bool isnan(const Real& x) {
  return x.is_constant() ? std::isnan(x.number_) : holds(isnan(x.value_));
}
bool isinf(const Real& x) {
  return x.is_constant() ? std::isinf(x.number_) : holds(isinf(x.value_));
}
bool isfinite(const Real& x) {
  return x.is_constant() ? std::isfinite(x.number_) : holds(isfinite(x.value_));
}
bool signbit(const Real& x) { return copysign(Real(1), x) < 0; }

Real where(const Tensor& condition, const Real& a, const Real& b) {
  if (condition.dim() != 0)
    internal::fail("where: Reals need a 0-dim condition, not ", condition.type());
  if (a.is_constant() && b.is_constant()) {
    return Real::owning(
        where(condition, constant(a.number_, {DType::kFloat64, condition.device()}), b.operand()));
  }
  return Real::owning(where(condition, a.operand(), b.operand()));
}

// ---- Functions.

Real min(const Real& a, const Real& b) {
  return a.is_constant() && b.is_constant() ? std::min(a.number_, b.number_)
                                            : where(lt(b, a), b, a);
}

Real max(const Real& a, const Real& b) {
  return a.is_constant() && b.is_constant() ? std::max(a.number_, b.number_)
                                            : where(lt(a, b), b, a);
}

Real fmin(const Real& a, const Real& b) {
  if (!a.is_constant()) return where(isnan(a.value_), b, min(a, b));
  return std::isnan(a.number_) ? b : min(a, b);
}

Real fmax(const Real& a, const Real& b) { return -fmin(-a, -b); }

Real fdim(const Real& a, const Real& b) {
  return a.is_constant() && b.is_constant() ? std::fdim(a.number_, b.number_)
                                            : where(le(a, b), Real(0), a - b);
}

Real rint(const Real& x) {
  return x.is_constant() ? std::rint(x.number_) : Real::owning(round(x.value_));
}

// Halves go away from zero.
Real round(const Real& x) {
  if (x.is_constant()) return std::round(x.number_);
  const Real whole = trunc(x);
  return where(ge(abs(x - whole), Real(0.5)), whole + copysign(Real(1), x), whole);
}

// For negative x, gamma has the sign of sin(pi x), and no value at the integers.
Real tgamma(const Real& x) {
  if (x.is_constant()) return std::tgamma(x.number_);
  const Real sign = where(eq(x, floor(x)), Real(NAN), 2 * fmod(floor(x), Real(2)) + 1);
  return exp(lgamma(x)) * where(lt(x, Real(0)), sign, copysign(Real(1), x));
}

#define LAMINA_UNARY(name)                                                        \
  Real name(const Real& x) {                                                      \
    return x.is_constant() ? std::name(x.number_) : Real::owning(name(x.value_)); \
  }
LAMINA_INTERNAL_REAL_UNARY(LAMINA_UNARY)
#undef LAMINA_UNARY

#define LAMINA_BINARY(name)                                                                   \
  Real name(const Real& a, const Real& b) {                                                   \
    return a.is_constant() && b.is_constant() ? std::name(a.number_, b.number_)               \
                                              : Real::owning(name(a.operand(), b.operand())); \
  }
LAMINA_INTERNAL_REAL_BINARY(LAMINA_BINARY)
#undef LAMINA_BINARY

std::ostream& operator<<(std::ostream& out, const Real& x) {
  return x.is_constant() ? out << x.number_ : out << x.value_;
}

}  // namespace lamina
