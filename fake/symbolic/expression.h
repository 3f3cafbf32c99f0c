// The closed set of symbolic integer expressions. Each names only earlier ones of its environment.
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

// The first two are atoms.
using Expression = std::variant<Symbol, Binary, Polynomial>;

void for_each_atom(const Expression& expression, absl::FunctionRef<void(size_t)> visit);

// Each evaluator takes what it gives for the atoms. A symbol gives no value and any range.
Wide value_of(const Expression& expression, absl::FunctionRef<Wide(size_t)> atom);
SymInt sym_value_of(const Expression& expression, absl::FunctionRef<SymInt(size_t)> atom);
Interval range_of(const Polynomial& p, absl::FunctionRef<Interval(size_t)> atom);
std::string text_of(const Expression& expression, absl::FunctionRef<std::string(size_t)> atom);

std::string text_of(Wide value);

// Throws the error of an overflow unless a SymInt holds the value.
SymInt narrowed(Wide value);

}  // namespace lamina::internal
