// ShapeEnv: the symbols of one trace, their expressions, and the guards that the trace relied on.
//
// Each symbol has a hint: its value in the call that is being traced. A comparison that ranges do
// not decide is answered from the hints and recorded as a guard. What a guard says narrows the
// ranges, so later expressions may be simplified in ways that hold only where the guards do.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "lamina/core/types/symbols.h"
#include "lamina/fake/symbolic/expression.h"

namespace lamina::internal {

class ShapeEnv final : public Symbols {
 public:
  // A symbol that an input gives, named `prefix` and a number. It cannot lie outside [min, max].
  SymInt add_input(char prefix, int64_t hint, int64_t min, int64_t max);
  // A symbol that the graph reads from a tensor. Guards on it are checked after the read.
  SymInt add_read(int64_t hint, int64_t min, int64_t max);

  Interval range(SymInt value) const { return bounds(polynomial(value)); }

  SymInt apply(SymOp op, SymInt a, SymInt b) override;
  bool guard_equal(SymInt a, SymInt b) override;
  bool guard_less(SymInt a, SymInt b) override;
  int64_t hint(SymInt value) const override;

  size_t expression_count() const override { return entries_.size(); }
  bool is_symbol(SymInt value) const override;
  SymInt evaluate(SymInt value, SymbolValues& values) const override;
  std::string print(SymInt value) const override { return print(expression_of(value), 0); }
  std::vector<std::string> guards() const override;
  std::optional<size_t> failed_guard(std::optional<SymInt> symbol,
                                     SymbolValues& values) const override;
  std::shared_ptr<Symbols> copy() const override { return std::make_shared<ShapeEnv>(*this); }

  // For serialisation. An expression is identified by its position among the entries.
  using Symbols::expression_of;
  using Symbols::name;
  const Expression& expression(size_t entry) const { return entries_[entry].expression; }
  // The expression lies in the interval, or if not `inside`, outside it.
  struct Guard {
    size_t entry;
    Interval interval;
    bool inside;
  };
  const std::vector<Guard>& guard_list() const { return guards_; }

 private:
  struct Entry {
    Expression expression;
    Wide hint;
    // The last data-dependent symbol in the expression: its guards are checked once that is read.
    std::optional<size_t> awaits;
    // The bounds from its definition or guards, the values ruled out, and the derived range.
    Interval fact;
    std::set<Wide> excluded;
    Interval range;
  };

  size_t intern(Expression expression);
  size_t intern_sum(const Polynomial& p);
  const Entry* find_sum(const Polynomial& p) const;
  Polynomial polynomial(SymInt value) const;
  Polynomial atom(Binary binary);
  Polynomial combine(SymOp op, Polynomial a, Polynomial b);
  Polynomial divided(SymOp op, const Polynomial& a, const Polynomial& b);

  SymInt compute(SymOp op, SymInt a, SymInt b);
  bool decide_equal(SymInt a, SymInt b);
  bool decide_less(SymInt a, SymInt b);

  Interval bounds(const Polynomial& p) const;
  void update_range(Entry& entry) const;
  bool decide(const Polynomial& base, const Interval& interval);
  // The fallback when an expression grows too large: every symbol is guarded on its value.
  void specialize_all();

  std::string print(size_t entry, int depth) const;

  std::vector<Entry> entries_;
  std::map<Expression, size_t> positions_;
  std::vector<Guard> guards_;
  // Caches, keyed by the operands' bits. Later guards change how an expression simplifies, and the
  // guards on its old form may not decide the new one. So a repeated query gets its first answer,
  // and a shape rule that is run again needs no new guard.
  std::map<std::tuple<SymOp, int64_t, int64_t>, SymInt> results_;
  std::map<std::pair<int64_t, int64_t>, bool> equal_;
  std::map<std::pair<int64_t, int64_t>, bool> less_;
  std::map<char, int> symbol_counts_;
};

}  // namespace lamina::internal
