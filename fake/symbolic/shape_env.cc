#include "lamina/fake/symbolic/shape_env.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "lamina/core/base/error.h"

namespace lamina::internal {
namespace {

constexpr int kDeepestPrinted = 8;

Polynomial of_atom(size_t atom) { return {{Monomial{atom}, 1}}; }

std::optional<size_t> as_atom(const Polynomial& p) {
  if (p.size() != 1 || p.begin()->second != 1 || p.begin()->first.size() != 1) return std::nullopt;
  return p.begin()->first[0];
}

template <class Map, class Find>
auto remembered(Map& answers, const typename Map::key_type& question, Find find) {
  if (const auto known = answers.find(question); known != answers.end()) return known->second;
  return answers.emplace(question, find()).first->second;
}

}  // namespace

SymInt ShapeEnv::add_input(char prefix, int64_t hint, int64_t min, int64_t max) {
  const Interval range = {min, max};
  entries_.push_back({Symbol{text(prefix, symbol_counts_[prefix]++)}, hint, {}, range, {}, range});
  return name(entries_.size() - 1);
}

SymInt ShapeEnv::add_read(int64_t hint, int64_t min, int64_t max) {
  const SymInt symbol = add_input('u', hint, min, max);
  entries_.back().awaits = entries_.size() - 1;
  return symbol;
}

// ---- Building expressions.

size_t ShapeEnv::intern(Expression expression) {
  if (const auto found = positions_.find(expression); found != positions_.end())
    return found->second;
  Entry entry = {expression, value_of(expression, [&](size_t i) { return entries_[i].hint; })};
  for_each_atom(expression,
                [&](size_t i) { entry.awaits = std::max(entry.awaits, entries_[i].awaits); });
  update_range(entry);
  entries_.push_back(std::move(entry));
  return positions_[std::move(expression)] = entries_.size() - 1;
}

size_t ShapeEnv::intern_sum(const Polynomial& p) {
  const std::optional<size_t> single = as_atom(p);
  return single ? *single : intern(p);
}

const ShapeEnv::Entry* ShapeEnv::find_sum(const Polynomial& p) const {
  if (const std::optional<size_t> single = as_atom(p)) return &entries_[*single];
  const auto found = positions_.find(p);
  return found == positions_.end() ? nullptr : &entries_[found->second];
}

Polynomial ShapeEnv::polynomial(SymInt value) const {
  if (!value.is_symbolic()) return constant_polynomial(bits_of(value));
  const Entry& entry = entries_[expression_of(value)];
  if (entry.range.is_point()) return constant_polynomial(entry.hint);
  const Polynomial* sum = std::get_if<Polynomial>(&entry.expression);
  return sum != nullptr ? *sum : of_atom(expression_of(value));
}

Polynomial ShapeEnv::atom(Binary binary) {
  const size_t position = intern(std::move(binary));
  const Entry& entry = entries_[position];
  return entry.range.is_point() ? constant_polynomial(entry.hint) : of_atom(position);
}

// floordiv(q b + r, b) = q + floordiv(r, b), and mod(q b + r, b) = mod(r, b).
Polynomial ShapeEnv::divided(SymOp op, const Polynomial& a, const Polynomial& b) {
  Divided parts = {{}, a};
  if (a == b) {
    parts = {constant_polynomial(1), {}};
  } else if (b.size() == 1) {
    parts = divide(a, b);
  }
  const Interval whole = range_of(SymOp::kFloorDiv, bounds(parts.rest), bounds(b));
  if (op == SymOp::kMod) {
    return whole.is_point() ? add_multiple(parts.rest, -whole.low, b) : atom({op, parts.rest, b});
  }
  return add_multiple(
      parts.quotient, 1,
      whole.is_point() ? constant_polynomial(whole.low) : atom({op, parts.rest, b}));
}

Polynomial ShapeEnv::combine(SymOp op, Polynomial a, Polynomial b) {
  if (op == SymOp::kAdd || op == SymOp::kSub) return add_multiple(a, op == SymOp::kAdd ? 1 : -1, b);
  if (op == SymOp::kMul) return multiply(a, b);
  if (op == SymOp::kFloorDiv || op == SymOp::kMod) return divided(op, a, b);
  const Interval lead = bounds(add_multiple(a, -1, b));
  if (lead.high <= 0) return op == SymOp::kMin ? a : b;
  if (lead.low >= 0) return op == SymOp::kMin ? b : a;
  if (a < b) std::swap(a, b);
  return atom({op, std::move(a), std::move(b)});
}

SymInt ShapeEnv::apply(SymOp op, SymInt a, SymInt b) {
  return remembered(results_, {op, bits_of(a), bits_of(b)}, [&] { return compute(op, a, b); });
}

SymInt ShapeEnv::compute(SymOp op, SymInt a, SymInt b) {
  try {
    const Polynomial result = combine(op, polynomial(a), polynomial(b));
    if (is_constant(result)) return narrowed(constant_term(result));
    const size_t position = intern_sum(result);
    const SymInt value = narrowed(entries_[position].hint);
    return entries_[position].range.is_point() ? value : name(position);
  } catch (const TooLarge&) {
    specialize_all();
  }
  try {
    return narrowed(
        constant_term(combine(op, constant_polynomial(hint(a)), constant_polynomial(hint(b)))));
  } catch (const TooLarge&) {
    fail_integer_range();
  }
}

// ---- Ranges and guards.

Interval ShapeEnv::bounds(const Polynomial& p) const {
  const Interval by_terms = range_of(p, [&](size_t i) { return entries_[i].range; });
  if (is_constant(p)) return by_terms;
  const Normalized normal = normalize(p);
  const Entry* base = find_sum(normal.base);
  if (base == nullptr) return by_terms;
  const Interval scaled = range_of(SymOp::kMul, Interval::point(normal.scale), base->range);
  return intersection(by_terms, range_of(SymOp::kAdd, scaled, Interval::point(normal.shift)));
}

void ShapeEnv::update_range(Entry& entry) const {
  Interval range = entry.fact;
  if (const Binary* binary = std::get_if<Binary>(&entry.expression)) {
    range = intersection(range, range_of(binary->op, bounds(binary->a), bounds(binary->b)));
  } else if (const Polynomial* sum = std::get_if<Polynomial>(&entry.expression)) {
    range = intersection(range, bounds(*sum));
  }
  while (entry.excluded.contains(range.low)) ++range.low;
  while (entry.excluded.contains(range.high)) --range.high;
  entry.range = range;
}

bool ShapeEnv::decide(const Polynomial& base, const Interval& interval) {
  const size_t position = intern_sum(base);
  Entry& entry = entries_[position];
  const bool inside = interval.holds(entry.hint);
  const Interval both = intersection(entry.range, interval);
  if (inside ? both.low == entry.range.low && both.high == entry.range.high
             : both.low > both.high || (both.is_point() && entry.excluded.contains(both.low))) {
    return inside;
  }
  if (inside || interval.is_point()) {
    guards_.push_back({position, interval, inside});
  } else {
    const bool above = entry.hint > interval.high;
    guards_.push_back(
        {position, above ? Interval{.low = interval.high + 1} : Interval{.high = interval.low - 1},
         true});
  }
  if (guards_.back().inside) {
    entry.fact = intersection(entry.fact, guards_.back().interval);
  } else {
    entry.excluded.insert(interval.low);
  }
  // If a product is nonzero, so is each factor.
  if (base.size() == 1 && (guards_.back().inside ? !entry.fact.holds(0) : interval.low == 0)) {
    for (const size_t factor : base.begin()->first) entries_[factor].excluded.insert(0);
  }
  for (Entry& each : entries_) update_range(each);
  return inside;
}

bool ShapeEnv::guard_equal(SymInt a, SymInt b) {
  return remembered(equal_, {bits_of(a), bits_of(b)}, [&] { return decide_equal(a, b); });
}

bool ShapeEnv::guard_less(SymInt a, SymInt b) {
  return remembered(less_, {bits_of(a), bits_of(b)}, [&] { return decide_less(a, b); });
}

bool ShapeEnv::decide_equal(SymInt a, SymInt b) {
  try {
    const Polynomial difference = add_multiple(polynomial(a), -1, polynomial(b));
    if (is_constant(difference)) return difference.empty();
    const Normalized normal = normalize(difference);
    return normal.shift % normal.scale == 0 &&
           decide(normal.base, Interval::point(-normal.shift / normal.scale));
  } catch (const TooLarge&) {
    specialize_all();
    return hint(a) == hint(b);
  }
}

bool ShapeEnv::decide_less(SymInt a, SymInt b) {
  try {
    const Polynomial difference = add_multiple(polynomial(a), -1, polynomial(b));
    if (is_constant(difference)) return constant_term(difference) < 0;
    const auto [base, scale, shift] = normalize(difference);
    return decide(base, scale > 0 ? Interval{.high = floor_quotient(-shift - 1, scale)}
                                  : Interval{.low = floor_quotient(shift, -scale) + 1});
  } catch (const TooLarge&) {
    specialize_all();
    return hint(a) < hint(b);
  }
}

void ShapeEnv::specialize_all() {
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (is_symbol(name(i))) decide(of_atom(i), Interval::point(entries_[i].hint));
  }
}

// ---- Reading.

int64_t ShapeEnv::hint(SymInt value) const {
  return value.is_symbolic() ? static_cast<int64_t>(entries_[expression_of(value)].hint)
                             : bits_of(value);
}

bool ShapeEnv::is_symbol(SymInt value) const {
  return std::holds_alternative<Symbol>(entries_[expression_of(value)].expression);
}

SymInt ShapeEnv::evaluate(SymInt value, SymbolValues& values) const {
  KnownSizes& done = known(values);
  const size_t wanted = expression_of(value);
  if (done[wanted]) return *done[wanted];
  for (absl::InlinedVector<size_t, 16> pending = {wanted}; !pending.empty();) {
    const size_t next = pending.back();
    const Expression& expression = entries_[next].expression;
    bool ready = true;
    bool concrete = true;
    for_each_atom(expression, [&](size_t i) {
      if (!done[i]) pending.push_back(i);
      ready = ready && done[i];
      concrete = concrete && !(done[i] && done[i]->is_symbolic());
    });
    if (!ready) continue;
    pending.pop_back();
    // Inside another symbolic trace, the values are expressions of that trace.
    try {
      done[next] =
          concrete
              ? narrowed(value_of(expression, [&](size_t i) -> Wide { return bits_of(*done[i]); }))
              : sym_value_of(expression, [&](size_t i) { return *done[i]; });
    } catch (const TooLarge&) {
      fail_integer_range();
    }
  }
  return *done[wanted];
}

std::optional<size_t> ShapeEnv::failed_guard(std::optional<SymInt> symbol,
                                             SymbolValues& values) const {
  const auto awaited = symbol ? std::optional(expression_of(*symbol)) : std::nullopt;
  for (size_t i = 0; i < guards_.size(); ++i) {
    const auto& [entry, interval, inside] = guards_[i];
    if (entries_[entry].awaits != awaited) continue;
    SymInt value;
    try {
      value = evaluate(name(entry), values);
    } catch (const Error&) {
      return i;
    }
    const bool holds = !value.is_symbolic() ? interval.holds(bits_of(value))
                       : interval.is_point()
                           ? value == narrowed(interval.low)
                           : (interval.low <= SymInt::kMin || value >= narrowed(interval.low)) &&
                                 (interval.high >= INT64_MAX || value <= narrowed(interval.high));
    if (holds != inside) return i;
  }
  return std::nullopt;
}

std::string ShapeEnv::print(size_t entry, int depth) const {
  if (depth > kDeepestPrinted && !is_symbol(name(entry))) return "...";
  return text_of(entries_[entry].expression, [&](size_t i) { return print(i, depth + 1); });
}

std::vector<std::string> ShapeEnv::guards() const {
  std::vector<std::string> lines;
  for (const auto& [entry, interval, inside] : guards_) {
    const bool bounded_below = interval.low != -Interval::kUnbounded;
    const char* relation =
        interval.is_point() ? (inside ? " == " : " != ") : (bounded_below ? " >= " : " <= ");
    lines.push_back(print(entry, 0) + relation +
                    text_of(bounded_below ? interval.low : interval.high));
  }
  return lines;
}

}  // namespace lamina::internal
