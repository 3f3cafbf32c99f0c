#include "lamina/transforms/script/sizes.h"

#include <algorithm>

#include "lamina/core/dense.h"
#include "lamina/dispatch/dispatch.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {
namespace {

SymInt answer_in(ShapeEnv& symbols, const SizeQuery& query) {
  const SymInt a = renamed(query.a, symbols.id());
  const SymInt b = renamed(query.b, symbols.id());
  if (query.kind == SizeQuery::kApply) return renamed(symbols.apply(query.op, a, b), 0);
  return query.kind == SizeQuery::kEqual ? symbols.guard_equal(a, b) : symbols.guard_less(a, b);
}

SymInt applied(SymOp op, SymInt a, SymInt b) {
  // clang-format off
  switch (op) {
    case SymOp::kAdd: return a + b;
    case SymOp::kSub: return a - b;
    case SymOp::kMul: return a * b;
    case SymOp::kQuotient: return a / b;
    case SymOp::kRemainder: return a % b;
    case SymOp::kFloorDiv: return floordiv(a, b);
    case SymOp::kMod: return mod(a, b);
    case SymOp::kMin: return sym_min(a, b);
    case SymOp::kMax: return sym_max(a, b);
  }
  // clang-format on
  __builtin_unreachable();
}

bool has_communicated(const Script& script) {
  return std::any_of(script.steps.begin(), script.steps.end(), [](const Step& step) {
    const Opaque* opaque = as_opaque(*step.primitive, step.attributes.get());
    const Graphs graphs = opaque != nullptr ? opaque->graphs() : Graphs();
    return step.primitive->communicates ||
           std::any_of(graphs.begin(), graphs.end(),
                       [](auto* code) { return communicates(*code); });
  });
}

}  // namespace

std::optional<int64_t> LateValues::integer(const Script& script, size_t end, int64_t value,
                                           const ItemAttributes& item, const ShapeEnv& symbols,
                                           Level* caller) {
  symbols_ = &symbols;
  caller_ = caller;
  const Suspend plain(nullptr);
  const RuleScope pure;
  run_to(script, end);
  if (!this->value(value).defined()) return std::nullopt;
  return read_integer(item.op, this->value(value), item.remedy, item.min, item.max);
}

Tensor LateValues::source(size_t position, const TensorType& /*type*/) {
  const Suspend outside(caller_);
  const Tensor dense = through_levels(sources_[position], [](const Level& owner, const Tensor&) {
    return std::string_view(owner.kind()) != "batched";
  });
  return dense.defined() ? as_dense(dense)->snapshot() : Tensor();
}

SymInt LateValues::size(SymInt size) { return symbols_->hint(renamed(size, symbols_->id())); }

std::shared_ptr<ShapeEnv> rebuild_symbols(const Script& script, size_t end, const Dims& inputs,
                                          LateValues* late, Level* caller) {
  auto symbols = std::make_shared<ShapeEnv>();
  script.signature.declare_symbols(inputs, *symbols);
  for (size_t i = 0; i < end; ++i) {
    const Step& step = script.steps[i];
    if (step.primitive == &kSizeQuery) {
      const auto& query = step.attributes.get().as<SizeQuery>();
      if (!identical(answer_in(*symbols, query), query.answer)) {
        throw ScriptRestart{ScriptRestart::kWrongGuess};
      }
    } else if (step.primitive == &kReadSize) {
      const auto& [item, hint] = step.attributes.get().as<ReadSizeAttributes>();
      const std::optional<int64_t> value =
          late != nullptr ? late->integer(script, i, step.operands[0], item, *symbols, caller)
                          : hint;
      if (!value) throw ScriptRestart{ScriptRestart::kWrongGuess};
      symbols->add_read(*value, item.min, item.max);
    }
  }
  return symbols;
}

ScriptSymbols::ScriptSymbols(ScriptCursor& cursor, const Dims& inputs, const Literals& literals,
                             LateValues& late, Level* caller)
    : LiveSymbols(passing_id()),
      cursor_(cursor),
      inputs_(inputs),
      literals_(literals),
      late_(late),
      caller_(caller) {
  for (const int64_t value : inputs) known_.push_back({value});
}

void ScriptSymbols::catch_up() {
  if (environment_ != nullptr) return;
  environment_ = rebuild_symbols(cursor_.script(), cursor_.position(), inputs_, &late_, caller_);
}

ScriptSymbols::Known ScriptSymbols::known(SymInt size) const {
  return size.is_symbolic() ? known_[expression_of(size)] : Known{bits_of(size)};
}

void ScriptSymbols::learn(SymInt size, Known value) {
  if (!size.is_symbolic()) return;
  const size_t expression = expression_of(size);
  if (expression >= known_.size()) known_.resize(expression + 1);
  known_[expression] = value;
}

int64_t ScriptSymbols::hint(SymInt value) const {
  return environment_ != nullptr ? environment_->hint(renamed(value, environment_->id()))
                                 : known(value).value;
}

SymInt ScriptSymbols::ask(SizeQuery::Kind kind, SymOp op, SymInt a, SymInt b) {
  SizeQuery query = {kind, op, stored(a), stored(b)};
  if (cursor_.is_following()) {
    const Known first = known(a);
    const Known second = known(b);
    const bool guessed = first.guessed || second.guessed;
    const bool truth =
        kind == SizeQuery::kEqual ? first.value == second.value : first.value < second.value;
    const Step* step = cursor_.follow([&](const Step& candidate) {
      if (candidate.primitive != &kSizeQuery) return false;
      const auto& asked = candidate.attributes.get().as<SizeQuery>();
      return asked.kind == kind && asked.op == op && identical(asked.a, query.a) &&
             identical(asked.b, query.b) &&
             (kind == SizeQuery::kApply || guessed || identical(asked.answer, truth));
    });
    if (step != nullptr) {
      const auto& asked = step->attributes.get().as<SizeQuery>();
      if (kind == SizeQuery::kApply) {
        learn(asked.answer,
              {guessed ? asked.hint : bits_of(applied(op, first.value, second.value)), guessed});
      }
      return live(asked.answer);
    }
  }
  catch_up();
  query.answer = answer_in(*environment_, query);
  query.hint = hint(query.answer);
  cursor_.write(kSizeQuery, {}, OwnedAttributes(query), 0, {}, literals_.numbers.size());
  return live(query.answer);
}

std::optional<SymInt> ScriptSymbols::read(int64_t value, ItemAttributes item, uint32_t depth) {
  const Step* step = cursor_.follow([&](const Step& candidate) {
    if (candidate.primitive != &kReadSize || candidate.operands[0] != value) return false;
    const ItemAttributes& other = candidate.attributes.get().as<ReadSizeAttributes>().item;
    item.symbol = other.symbol;
    return same_attribute(item, other);
  });
  if (step != nullptr) {
    guessed_ = true;
    learn(item.symbol, {step->attributes.get().as<ReadSizeAttributes>().hint, true});
    return live(item.symbol);
  }
  catch_up();
  const Script& script = cursor_.start_writing();
  // A failed guard on the symbol restarts the call, repeating a collective on this rank alone.
  if (has_communicated(script)) return std::nullopt;
  const std::optional<int64_t> hint =
      late_.integer(script, script.steps.size(), value, item, *environment_, caller_);
  if (!hint) return std::nullopt;
  item.symbol = renamed(environment_->add_read(*hint, item.min, item.max), 0);
  learn(item.symbol, {*hint});
  cursor_.write(kReadSize, {value}, OwnedAttributes(ReadSizeAttributes{item, *hint}), depth, {},
                literals_.numbers.size());
  return live(item.symbol);
}

}  // namespace lamina::internal
