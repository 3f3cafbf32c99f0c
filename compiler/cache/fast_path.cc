#include "lamina/compiler/cache/fast_path.h"

#include <algorithm>

#include "lamina/compiler/runtime/direct_call.h"
#include "lamina/core/dense.h"
#include "lamina/core/types/host_state.h"
#include "lamina/ops/random.h"

namespace lamina::internal {

Epochs Epochs::now() {
  return {module_epoch.load(std::memory_order_acquire),
          generator_epoch.load(std::memory_order_acquire), current_default_dtype()};
}

FastPath::FastPath(TreeKey key, size_t input_count, const BoundCall& call, const HostCall& host,
                   Epochs epochs)
    : entry(*call.entry),
      bindings(*call.bindings),
      outcome(host.copy_outcome()),
      names(call.run.names),
      key_(std::move(key)),
      outcome_key_(host.outcome_key()),
      script_(*call.run.known),
      literals_(call.run.literals),
      extras_(call.run.sources.begin() + input_count, call.run.sources.end()),
      keys_(call.keys.sources()),
      input_count_(input_count),
      epochs_(epochs),
      needs_plain_sources_(call.run.inlined_custom_functions) {
  for (size_t i = input_count; i < call.own_sources; ++i) {
    const auto is_here = [&](const KeySource& key) { return key.position == i; };
    if (std::none_of(keys_.begin(), keys_.end(), is_here)) captures_.push_back(i - input_count);
  }
  for (const KeySource& source : keys_) {
    has_own_generator_ |= source.attributes.generator != default_generator().impl();
  }
  if (end_of(script_).depends_on_overlap) overlap_ = overlap_pattern(call.run.sources);
}

bool FastPath::is_stale() const {
  const Epochs now = Epochs::now();
  // If this holds the last reference to a captured tensor, the user's handle has been rebound.
  const auto is_orphan = [&](size_t i) { return extras_[i].impl().references.is_one(); };
  return now.modules != epochs_.modules || now.default_dtype != epochs_.default_dtype ||
         (has_own_generator_ && now.generators != epochs_.generators) ||
         std::any_of(captures_.begin(), captures_.end(), is_orphan);
}

bool FastPath::fits(const TreeKey& call, TensorList& sources, SymbolValues& sizes) const {
  if (!call.equal_but_for_integers(key_) || is_stale() ||
      !entry.program.accepts(sources, call.integers(), /*strict=*/true, sizes, nullptr)) {
    return false;
  }
  sources.insert(sources.end(), extras_.begin(), extras_.end());
  const auto is_plain = [](const Tensor& x) { return as_plain(x) != nullptr; };
  if ((!needs_plain_sources_ || std::all_of(sources.begin(), sources.end(), is_plain)) &&
      (!overlap_ || *overlap_ == overlap_pattern(sources))) {
    return true;
  }
  sources.resize(input_count_);
  return false;
}

bool FastPath::run_directly(const TreeKey& call, const Slots& inputs, TensorList& results) const {
  const DirectCall* direct = entry.direct.load(std::memory_order_acquire);
  return direct != nullptr && keys_.empty() && !overlap_ && call == key_ && !is_stale() &&
         (*direct)(inputs, extras_, results);
}

void FastPath::draw(DrawnKeys& keys, TensorList& sources) const {
  for (const KeySource& source : keys_) sources[source.position] = keys.draw(source);
}

std::string FastPath::difference(const BoundCall& call, const HostCall& host) const {
  const ScriptRun& run = call.run;
  if (const size_t step = common_steps(script_, *run.script); step < script_.steps.size()) {
    // The scripts may rightly differ if sizes depend on data, or if the two have different symbols.
    if (entry.reads_sizes || script_.symbols != run.script->symbols) return {};
    return text("it asked for ", describe_step(*run.script, step, &run.literals), " in place of ",
                describe_step(script_, step, &literals_));
  }
  const auto& numbers = run.literals.numbers;
  if (const size_t slot =
          std::mismatch(numbers.begin(), numbers.end(), literals_.numbers.begin()).first -
          numbers.begin();
      slot < numbers.size()) {
    const size_t step = step_of_number(script_, slot);
    return text("it asked for ", describe_step(script_, step, &run.literals), " in place of ",
                describe_step(script_, step, &literals_));
  }
  if (!same_attribute(run.literals.constants, literals_.constants)) {
    return "the values of a literal tensor changed";
  }
  for (const size_t i : captures_) {
    if (!same_handle(run.sources[input_count_ + i], extras_[i]))
      return "it captured another tensor";
  }
  if (!host.outcome_key().looks_like(outcome_key_)) return "a host value that it gave changed";
  return {};
}

}  // namespace lamina::internal
