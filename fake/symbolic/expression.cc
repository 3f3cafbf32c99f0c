#include "lamina/fake/symbolic/expression.h"

#include <algorithm>

#include "absl/numeric/int128.h"
#include "lamina/core/base/error.h"

namespace lamina::internal {
namespace {

template <class... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Match(Cases...) -> Match<Cases...>;

// Folds a polynomial with the given arithmetic.
template <class Number, class Atom, class Apply>
Number fold(const Polynomial& p, Number (*constant)(Wide), Atom atom, Apply apply) {
  Number total = constant(0);
  for (const auto& [monomial, coefficient] : p) {
    Number term = constant(coefficient);
    for (const size_t factor : monomial) term = apply(SymOp::kMul, term, atom(factor));
    total = apply(SymOp::kAdd, total, term);
  }
  return total;
}

template <class Number, class Atom, class Apply>
Number evaluate(const Expression& expression, Number (*constant)(Wide), Atom atom, Apply apply) {
  const auto sum = [&](const Polynomial& p) { return fold(p, constant, atom, apply); };
  return std::visit(
      Match{[](const Symbol& symbol) -> Number {
              fail("the size ", symbol.name, " has no value yet");
            },
            [&](const Binary& binary) { return apply(binary.op, sum(binary.a), sum(binary.b)); },
            sum},
      expression);
}

Wide apply_wide(SymOp op, Wide a, Wide b) {
  if (op == SymOp::kAdd) return checked_sum(a, b);
  if (op == SymOp::kMul) return checked_product(a, b);
  if (op == SymOp::kMin || op == SymOp::kMax) return (a < b) == (op == SymOp::kMin) ? a : b;
  if (b == 0) fail("a size or an index is divided by zero");
  return op == SymOp::kFloorDiv ? floor_quotient(a, b) : a - floor_quotient(a, b) * b;
}

SymInt apply_sym(SymOp op, SymInt a, SymInt b) {
  if (op == SymOp::kAdd) return a + b;
  if (op == SymOp::kMul) return a * b;
  if (op == SymOp::kMin) return sym_min(a, b);
  return op == SymOp::kMax ? sym_max(a, b) : floored(op, a, b);
}

std::string sum_text(const Polynomial& p, absl::FunctionRef<std::string(size_t)> atom) {
  std::string result;
  const auto add = [&](const Monomial& monomial, Wide coefficient) {
    const bool negative = coefficient < 0;
    result += result.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    const Wide size = negative ? -coefficient : coefficient;
    std::string term = size != 1 || monomial.empty() ? text_of(size) : "";
    for (const size_t factor : monomial) term += (term.empty() ? "" : "*") + atom(factor);
    result += term;
  };
  for (const auto& [monomial, coefficient] : p) {
    if (!monomial.empty()) add(monomial, coefficient);
  }
  if (constant_term(p) != 0 || p.empty()) add({}, constant_term(p));
  return result;
}

}  // namespace

void for_each_atom(const Expression& expression, absl::FunctionRef<void(size_t)> visit) {
  const auto sum = [&](const Polynomial& p) {
    for (const auto& term : p) std::for_each(term.first.begin(), term.first.end(), visit);
  };
  std::visit(Match{[](const Symbol&) {},
                   [&](const Binary& binary) {
                     sum(binary.a);
                     sum(binary.b);
                   },
                   sum},
             expression);
}

Wide value_of(const Expression& expression, absl::FunctionRef<Wide(size_t)> atom) {
  return evaluate<Wide>(
      expression, [](Wide value) { return value; }, atom, apply_wide);
}

SymInt sym_value_of(const Expression& expression, absl::FunctionRef<SymInt(size_t)> atom) {
  return evaluate<SymInt>(expression, narrowed, atom, apply_sym);
}

Interval range_of(const Polynomial& p, absl::FunctionRef<Interval(size_t)> atom) {
  return fold<Interval>(
      p, Interval::point, atom,
      [](SymOp op, const Interval& a, const Interval& b) { return range_of(op, a, b); });
}

std::string text_of(const Expression& expression, absl::FunctionRef<std::string(size_t)> atom) {
  const auto sum = [&](const Polynomial& p) { return sum_text(p, atom); };
  const auto call = [&](const Binary& binary) {
    const char* name = binary.op == SymOp::kFloorDiv ? "floordiv"
                       : binary.op == SymOp::kMod    ? "mod"
                       : binary.op == SymOp::kMin    ? "min"
                                                     : "max";
    return text(name, "(", sum(binary.a), ", ", sum(binary.b), ")");
  };
  return std::visit(Match{[](const Symbol& symbol) { return symbol.name; }, call, sum}, expression);
}

std::string text_of(Wide value) { return text(absl::int128(value)); }

SymInt narrowed(Wide value) {
  if (value < SymInt::kMin || value > INT64_MAX) fail_integer_range();
  return static_cast<int64_t>(value);
}

}  // namespace lamina::internal
