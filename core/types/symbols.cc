#include "lamina/core/types/symbols.h"

#include <atomic>
#include <ostream>

#include "lamina/core/base/error.h"
#include "lamina/core/base/fork.h"
#include "lamina/core/base/hash_map.h"

namespace lamina {
namespace internal {
namespace {

// A symbolic SymInt is INT64_MIN + (environment << kExpressionBits) + expression.
constexpr int kExpressionBits = 24;

uint64_t offset_of(SymInt value) { return static_cast<uint64_t>(bits_of(value) - INT64_MIN); }

// Every environment, so that a graph's sizes can be printed after its trace.
struct Directory {
  HashMap<uint64_t, Symbols*> by_id;
  uint64_t last_id = 0;
};

Directory& directory() {
  return lasting([] { return Directory(); });
}

uint64_t enlist(Symbols* symbols) {
  const std::lock_guard lock(global_mutex(Lock::kSymbols));
  directory().by_id[++directory().last_id] = symbols;
  return directory().last_id;
}

std::shared_ptr<const Symbols> find_listed(SymInt value) {
  const std::lock_guard lock(global_mutex(Lock::kSymbols));
  const auto found = directory().by_id.find(environment_id(value));
  return found == directory().by_id.end() ? nullptr : found->second->weak_from_this().lock();
}

LiveSymbols* find_live(SymInt value) {
  for (const Scope* scope = innermost_scope; scope != nullptr; scope = scope->enclosing()) {
    if (scope->symbols() != nullptr && scope->symbols()->owns(value)) return scope->symbols();
  }
  return nullptr;
}

LiveSymbols& environment_of(SymInt a, SymInt b) {
  LiveSymbols* symbols = find_live(a.is_symbolic() ? a : b);
  if (symbols == nullptr || (b.is_symbolic() && !symbols->owns(b))) {
    fail(
        "a symbolic size was used after its trace had ended, or on another thread.\n"
        "  Return it from the function, or store it in an argument, instead of storing it "
        "outside.");
  }
  return *symbols;
}

}  // namespace

uint64_t environment_id(SymInt size) { return offset_of(size) >> kExpressionBits; }

SymInt renamed(SymInt size, uint64_t environment) {
  if (!size.is_symbolic()) return size;
  const uint64_t expression = offset_of(size) & ((uint64_t{1} << kExpressionBits) - 1);
  return sym_int_from_bits(INT64_MIN +
                           static_cast<int64_t>(environment << kExpressionBits | expression));
}

uint64_t LiveSymbols::passing_id() {
  // Per-call ids take the upper half of the range. The ids of graphs count up from 1.
  constexpr uint64_t kFirst = uint64_t{1} << (61 - kExpressionBits);
  static constinit std::atomic<uint64_t> count = 0;
  return kFirst + count.fetch_add(1, std::memory_order_relaxed) % kFirst;
}

Symbols::Symbols() : LiveSymbols(enlist(this)), listed_(true) {}

Symbols::~Symbols() {
  if (!listed_) return;
  const std::lock_guard lock(global_mutex(Lock::kSymbols));
  directory().by_id.erase(id());
}

SymInt LiveSymbols::name(size_t expression) const {
  if (expression >> kExpressionBits != 0) {
    fail<TraceError>("a trace may hold at most 2^", kExpressionBits, " symbolic expressions");
  }
  return sym_int_from_bits(INT64_MIN + static_cast<int64_t>(id_ << kExpressionBits | expression));
}

size_t LiveSymbols::expression_of(SymInt value) { return offset_of(renamed(value, 0)); }

bool match_symbol(SymbolValues& values, SymInt symbol, SymInt value) {
  const Symbols* symbols = values.symbols();
  if (symbols != nullptr && symbols->owns(symbol) && symbols->is_symbol(symbol)) {
    std::optional<SymInt>& known = Symbols::known(values)[Symbols::expression_of(symbol)];
    if (!known) known = value;
  }
  return values(symbol) == value;
}

SymbolScope::SymbolScope(std::shared_ptr<Symbols> symbols)
    : Scope(newest_level(), innermost_scope), symbols_(std::move(symbols)) {
  innermost_scope = this;
}

int64_t hinted(SymInt size) {
  return size.is_symbolic() ? live_symbols()->hint(size) : bits_of(size);
}

double hinted_count(const Shape& shape) {
  double count = 1;
  for (const SymInt size : shape) count *= static_cast<double>(hinted(size));
  return count;
}

LiveSymbols* live_symbols() {
  for (const Scope* scope = innermost_scope; scope != nullptr; scope = scope->enclosing()) {
    if (scope->symbols() != nullptr) return scope->symbols();
  }
  return nullptr;
}

void fail_integer_range() {
  fail("a size or an index overflows: it must lie between -2^62 and 2^63 - 1");
}

SymInt apply_slowly(SymOp op, SymInt a, SymInt b) {
  const bool truncates = op == SymOp::kQuotient || op == SymOp::kRemainder;
  if ((truncates || op == SymOp::kFloorDiv || op == SymOp::kMod) && b == 0) {
    fail("a size or an index is divided by zero");
  }
  if (!a.is_symbolic() && !b.is_symbolic()) fail_integer_range();
  if (!truncates) return environment_of(a, b).apply(op, a, b);
  // Divide the positive and negative parts of `a` separately, so that its sign needs no guard.
  const SymInt above = sym_max(a, 0);
  const SymInt below = -sym_min(a, 0);
  const SymInt size = b < 0 ? -b : b;
  if (op == SymOp::kRemainder) return mod(above, size) - mod(below, size);
  const SymInt quotient = floordiv(above, size) - floordiv(below, size);
  return b < 0 ? -quotient : quotient;
}

bool guard_equal(SymInt a, SymInt b) { return environment_of(a, b).guard_equal(a, b); }
bool guard_less(SymInt a, SymInt b) { return environment_of(a, b).guard_less(a, b); }

int64_t guard_value(SymInt a) {
  LiveSymbols& symbols = environment_of(a, a);
  const int64_t value = symbols.hint(a);
  symbols.guard_equal(a, value);
  return value;
}

}  // namespace internal

static_assert(sizeof(SymInt) == sizeof(int64_t) && std::is_trivially_copyable_v<SymInt>);

SymbolValues::SymbolValues(const internal::Symbols* symbols)
    : symbols_(symbols), known_(symbols == nullptr ? 0 : symbols->expression_count()) {}

SymInt SymbolValues::operator()(SymInt size) {
  return symbols_ != nullptr && symbols_->owns(size) ? symbols_->evaluate(size, *this) : size;
}

std::ostream& operator<<(std::ostream& out, SymInt value) {
  if (!value.is_symbolic()) return out << internal::bits_of(value);
  if (const internal::LiveSymbols* live = internal::find_live(value))
    return out << live->hint(value);
  const auto listed = internal::find_listed(value);
  return out << (listed != nullptr ? listed->print(value) : "?");
}

}  // namespace lamina
