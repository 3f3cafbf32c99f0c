// The kinds of symbolic integer expression. Each refers only to earlier ones of its environment.
#pragma once

#include <string>
#include <tuple>
#include <variant>

#include "absl/functional/function_ref.h"
#include "lamina/fake/symbolic/polynomial.h"

namespace lamina::internal {

struct Symbol {
  std::string name;
  bool operator<(const Symbol& other) const { return name < other.name; }
};

// kFloorDiv, kMod, kMin or kMax.
struct Binary {
  SymOp op;
  Polynomial a;
  Polynomial b;
  bool operator<(const Binary& other) const {
    return std::tie(op, a, b) < std::tie(other.op, other.a, other.b);
  }
};

// A Symbol or a Binary is an atom: a variable of the polynomials.
using Expression = std::variant<Symbol, Binary, Polynomial>;

void for_each_atom(const Expression& expression, absl::FunctionRef<void(size_t)> visit);

// Each evaluator takes a callback that gives its result for an atom.
Wide value_of(const Expression& expression, absl::FunctionRef<Wide(size_t)> atom);
SymInt sym_value_of(const Expression& expression, absl::FunctionRef<SymInt(size_t)> atom);
Interval range_of(const Polynomial& p, absl::FunctionRef<Interval(size_t)> atom);
std::string text_of(const Expression& expression, absl::FunctionRef<std::string(size_t)> atom);

std::string text_of(Wide value);

// Throws the overflow error unless the value fits in a SymInt.
SymInt narrowed(Wide value);

}  // namespace lamina::internal
