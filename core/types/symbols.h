// What the core knows of symbolic integers: the environment that a symbolic SymInt names, and how
// one is found. fake/symbolic/shape_env.h implements it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lamina/core/base/memory.h"
#include "lamina/core/base/scope.h"
#include "lamina/core/types/shape.h"
#include "lamina/core/types/sym_int.h"

namespace lamina {
namespace internal {
class Symbols;
using KnownSizes = std::vector<std::optional<SymInt>, PoolAllocator<std::optional<SymInt>>>;
}  // namespace internal

// The values that a graph's symbols have in one run.
class SymbolValues {
 public:
  // For a graph with no symbols, in which every size is itself.
  SymbolValues() = default;
  // The value of a size in the graph's types or attributes.
  SymInt operator()(SymInt size);

  // The rest is for Lamina's own use.
  explicit SymbolValues(const internal::Symbols* symbols);
  const internal::Symbols* symbols() const { return symbols_; }
  int64_t value_of(SymInt size) {
    return internal::bits_of(size.is_symbolic() ? (*this)(size) : size);
  }

 private:
  friend class internal::Symbols;

  const internal::Symbols* symbols_ = nullptr;
  // The values computed so far, indexed by expression.
  internal::KnownSizes known_;
};

namespace internal {

// Gives the value of each size, or any other replacement for it.
using SizeMap = absl::FunctionRef<SymInt(SymInt)>;

// `size` as an expression of the environment with another (nonzero) id. A constant is unchanged.
SymInt renamed(SymInt size, uint64_t environment);
// The id of the environment that a symbolic size names.
uint64_t environment_id(SymInt size);

// The environment that handles arithmetic and comparisons on symbolic sizes during their trace.
class LiveSymbols {
 public:
  uint64_t id() const { return id_; }
  bool owns(SymInt value) const { return value.is_symbolic() && environment_id(value) == id_; }

  // `op` is not kQuotient or kRemainder, and a divisor is not zero.
  virtual SymInt apply(SymOp op, SymInt a, SymInt b) = 0;
  virtual bool guard_equal(SymInt a, SymInt b) = 0;
  virtual bool guard_less(SymInt a, SymInt b) = 0;
  // The value for the traced sizes.
  virtual int64_t hint(SymInt value) const = 0;

 protected:
  explicit LiveSymbols(uint64_t id) : id_(id) {}
  LiveSymbols(const LiveSymbols&) = default;
  ~LiveSymbols() = default;

  // An id for symbols that last for one call. These ids wrap around after 2^37 calls.
  static uint64_t passing_id();
  SymInt name(size_t expression) const;
  static size_t expression_of(SymInt value);

 private:
  const uint64_t id_;
};

// The symbols of a graph.
class Symbols : public LiveSymbols, public std::enable_shared_from_this<Symbols> {
 public:
  virtual ~Symbols();

  virtual size_t expression_count() const = 0;
  virtual bool is_symbol(SymInt value) const = 0;
  virtual SymInt evaluate(SymInt value, SymbolValues& values) const = 0;
  virtual std::string print(SymInt value) const = 0;
  // The text of each guard.
  virtual std::vector<std::string> guards() const = 0;
  // The first failing guard among those that are checked once `symbol` has been read from data.
  // With no symbol, the first among those that depend on the inputs alone.
  virtual std::optional<size_t> failed_guard(std::optional<SymInt> symbol,
                                             SymbolValues& values) const = 0;
  // An environment that names the same expressions, and can be extended.
  virtual std::shared_ptr<Symbols> copy() const = 0;

 protected:
  Symbols();
  Symbols(const Symbols& other) : LiveSymbols(other), enable_shared_from_this(other) {}

  static KnownSizes& known(SymbolValues& values) { return values.known_; }

 private:
  friend bool match_symbol(SymbolValues& values, SymInt symbol, SymInt value);

  const bool listed_ = false;
};

// Binds `symbol` to `value` if it is an unbound symbol. Returns whether the two now agree.
bool match_symbol(SymbolValues& values, SymInt symbol, SymInt value);

// Makes the expressions of an environment usable on this thread.
class SymbolScope final : public Scope {
 public:
  explicit SymbolScope(std::shared_ptr<Symbols> symbols);
  ~SymbolScope() override { innermost_scope = enclosing(); }

  std::string describe() const override { return {}; }
  Symbols* symbols() const override { return symbols_.get(); }

 private:
  std::shared_ptr<Symbols> symbols_;
};

// The value of a size, and the number of elements of a shape, in the call that was traced. They add
// no guard, and so serve only for choices that bear on speed.
int64_t hinted(SymInt size);
double hinted_count(const Shape& shape);

// The innermost environment that is in use on this thread, if any.
LiveSymbols* live_symbols();

}  // namespace internal
}  // namespace lamina
