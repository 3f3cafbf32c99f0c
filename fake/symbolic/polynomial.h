// Polynomials with integer coefficients: the normal form of sums and products of symbolic integers.
// Their variables are atoms, named by number: symbols, quotients, remainders, minima and maxima.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lamina/fake/symbolic/range.h"

namespace lamina::internal {

// A product of atoms: sorted, with repeats for powers. The empty monomial is the constant term.
using Monomial = std::vector<size_t>;

// No coefficient is zero.
using Polynomial = std::map<Monomial, Wide>;

// Thrown for a number or a polynomial that is too large to work with.
struct TooLarge {};

Wide checked_sum(Wide a, Wide b);
Wide checked_product(Wide a, Wide b);

Polynomial constant_polynomial(Wide value);
Wide constant_term(const Polynomial& p);
bool is_constant(const Polynomial& p);

// a + factor * b.
Polynomial add_multiple(Polynomial a, Wide factor, const Polynomial& b);
Polynomial multiply(const Polynomial& a, const Polynomial& b);

// a = quotient * b + rest, for a `b` of one term. The quotient has the terms that `b` divides, and
// for a constant `b`, the floored quotient of the constant term.
struct Divided {
  Polynomial quotient;
  Polynomial rest;
};
Divided divide(const Polynomial& a, const Polynomial& b);

// p = scale * base + shift, where `base` has no constant term and no common factor, and its first
// coefficient is positive. So polynomials with the same base share what is known of its range.
struct Normalized {
  Polynomial base;
  Wide scale;
  Wide shift;
};
// `p` is not constant.
Normalized normalize(Polynomial p);

}  // namespace lamina::internal
