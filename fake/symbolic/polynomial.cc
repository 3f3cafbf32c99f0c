#include "lamina/fake/symbolic/polynomial.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace lamina::internal {
namespace {

constexpr Wide kLargest = Wide{1} << 110;
constexpr size_t kMostTerms = 1024;
constexpr size_t kHighestDegree = 64;

Wide checked(Wide value) {
  if (value > kLargest || value < -kLargest) throw TooLarge();
  return value;
}

void add_term(Polynomial& p, const Monomial& monomial, Wide coefficient) {
  Wide& total = p[monomial];
  total = checked_sum(total, coefficient);
  if (total == 0) p.erase(monomial);
  if (p.size() > kMostTerms || monomial.size() > kHighestDegree) throw TooLarge();
}

}  // namespace

Wide checked_sum(Wide a, Wide b) { return checked(a + b); }

Wide checked_product(Wide a, Wide b) {
  Wide product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw TooLarge();
  return checked(product);
}

Polynomial constant_polynomial(Wide value) {
  return value == 0 ? Polynomial() : Polynomial{{Monomial(), value}};
}

Wide constant_term(const Polynomial& p) {
  return p.empty() || !p.begin()->first.empty() ? 0 : p.begin()->second;
}

bool is_constant(const Polynomial& p) { return p.empty() || p.rbegin()->first.empty(); }

Polynomial add_multiple(Polynomial a, Wide factor, const Polynomial& b) {
  for (const auto& [monomial, coefficient] : b) {
    add_term(a, monomial, checked_product(factor, coefficient));
  }
  return a;
}

Polynomial multiply(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, x] : a) {
    for (const auto& [right, y] : b) {
      Monomial both;
      std::merge(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(both));
      add_term(product, both, checked_product(x, y));
    }
  }
  return product;
}

Divided divide(const Polynomial& a, const Polynomial& b) {
  const auto& [factors, divisor] = *b.begin();
  Divided result;
  for (const auto& [monomial, coefficient] : a) {
    if (std::includes(monomial.begin(), monomial.end(), factors.begin(), factors.end()) &&
        (coefficient % divisor == 0 || monomial.empty())) {
      Monomial others;
      std::set_difference(monomial.begin(), monomial.end(), factors.begin(), factors.end(),
                          std::back_inserter(others));
      add_term(result.quotient, others, floor_quotient(coefficient, divisor));
    }
  }
  result.rest = add_multiple(a, -1, multiply(result.quotient, b));
  return result;
}

Normalized normalize(Polynomial p) {
  const Wide shift = constant_term(p);
  p.erase(Monomial());
  Wide scale = 0;
  for (const auto& term : p) {
    for (Wide other = term.second; other != 0;) scale = std::exchange(other, scale % other);
  }
  if ((scale < 0) != (p.begin()->second < 0)) scale = -scale;
  for (auto& term : p) term.second /= scale;
  return {std::move(p), scale, shift};
}

}  // namespace lamina::internal
