#include "lamina/transforms/script/bindings.h"

#include <algorithm>
#include <map>

#include "lamina/core/dense.h"
#include "lamina/dispatch/kernel.h"

namespace lamina::internal {
namespace {

// A function whose numbers change one after another would otherwise be compiled for each. After
// this generation, all its floating-point numbers but exponents are run-time values, each with its
// own entry.
constexpr int kLastSelectiveGeneration = 4;

Tensor moved_to(Tensor x, Device device) {
  if (device == Device::cpu()) return x;
  return execute({kConvert, {x}, ConvertAttributes{x.dtype(), device}},
                 {x.shape(), x.dtype(), device});
}

}  // namespace

size_t step_of_number(const Script& script, size_t slot) {
  const auto is_before = [&](const Step& step) { return step.first_number <= slot; };
  return std::partition_point(script.steps.begin(), script.steps.end(), is_before) -
         script.steps.begin() - 1;
}

Bindings::Bindings(const ScriptRun& run, const Bindings* earlier, bool freezes)
    : generation_(earlier != nullptr ? earlier->generation_ + (earlier->fits(run) ? 0 : 1) : 0),
      literals_(run.literals) {
  const Script& script = *run.script;
  bind_numbers(run, earlier);
  std::vector<bool> is_key(run.sources.size());
  std::map<int64_t, size_t> source_of_value;
  size_t source = script.signature.inputs.size();
  for (const Step& step : script.steps) {
    if (step.primitive == &kSource)
      source_of_value[static_cast<int64_t>(step.first_output)] = source++;
    if (step.primitive == &kDraw) is_key[source_of_value[step.operands[0]]] = true;
    if (step.primitive != &kConstant) continue;
    const size_t slot = constant_devices_.size();
    const bool varies =
        earlier != nullptr &&
        (earlier->constant_devices_[slot] || generation_ > kLastSelectiveGeneration ||
         !same_constant(earlier->literals_.constants[slot], literals_.constants[slot]));
    constant_devices_.push_back(varies ? std::optional(script.types[step.first_output].device)
                                       : std::nullopt);
  }
  const std::vector<size_t>& written = end_of(script).written;
  for (size_t i = script.signature.inputs.size(); freezes && i < run.sources.size(); ++i) {
    const Dense* dense = as_dense(run.sources[i]);
    if (std::count(written.begin(), written.end(), i) != 0) {
      fail("compile: the function writes to a captured ", run.sources[i].type(),
           " tensor, which Captures::kConstant makes a constant.\n",
           "  Pass it as an argument, or use Captures::kTrusted.");
    }
    if (dense != nullptr && !is_key[i]) frozen_.push_back({i, run.sources[i], dense->snapshot()});
  }
}

void Bindings::bind_numbers(const ScriptRun& run, const Bindings* earlier) {
  const auto& numbers = literals_.numbers;
  entry_of_.assign(numbers.size(), kFixed);
  if (earlier == nullptr) return;
  // Literals share an entry if they agree in vector, earlier entry or value, and current value.
  std::map<std::tuple<size_t, size_t, int64_t, int64_t>, size_t> shared;
  const bool all_vary = generation_ > kLastSelectiveGeneration;
  for (const Step& step : run.script->steps) {
    size_t next = step.first_number;
    for (const int64_t operand : step.operands) {
      if (!is_literal(operand)) continue;
      const size_t slot = next++;
      const size_t before = earlier->entry_of_[slot];
      const int64_t old_value = earlier->literals_.numbers[slot];
      if (before == kFixed && old_value == numbers[slot] &&
          !(all_vary && operand == kFloatLiteral && step.primitive != &kPow)) {
        continue;
      }
      const DType dtype = operand == kFloatLiteral ? DType::kFloat64 : DType::kInt64;
      const Device device = number_options(*run.script, step).device.value();
      const size_t vector = std::find_if(vectors_.begin(), vectors_.end(),
                                         [&](const TensorType& type) {
                                           return type.dtype == dtype && type.device == device;
                                         }) -
                            vectors_.begin();
      if (vector == vectors_.size()) vectors_.push_back({{0}, dtype, device});
      const auto [entry, is_new] = shared.try_emplace(
          {vector, all_vary ? slot : before, before == kFixed ? old_value : 0, numbers[slot]},
          entries_.size());
      if (is_new) entries_.push_back({slot, vector, vectors_[vector].shape[0]++});
      entry_of_[slot] = entry->second;
    }
  }
}

std::optional<size_t> Bindings::changed_number(const Literals& literals) const {
  const int64_t* const now = literals.numbers.data();
  for (size_t slot = 0; slot < entry_of_.size(); ++slot) {
    const size_t entry = entry_of_[slot];
    if (now[slot] !=
        (entry == kFixed ? literals_.numbers[slot] : now[entries_[entry].first_slot])) {
      return slot;
    }
  }
  return std::nullopt;
}

std::optional<size_t> Bindings::changed_constant(const Literals& literals) const {
  for (size_t slot = 0; slot < constant_devices_.size(); ++slot) {
    if (constant_devices_[slot]) continue;
    if (!same_constant(literals_.constants[slot], literals.constants[slot])) return slot;
  }
  return std::nullopt;
}

bool Bindings::fits(const ScriptRun& run) const {
  return !changed_number(run.literals) && !changed_constant(run.literals) &&
         std::all_of(frozen_.begin(), frozen_.end(), [&](const Frozen& frozen) {
           return same_handle(frozen.original, run.sources[frozen.source]);
         });
}

std::string Bindings::difference(const ScriptRun& run) const {
  if (const std::optional<size_t> slot = changed_number(run.literals)) {
    const size_t step = step_of_number(*run.script, *slot);
    return text("a number changed: ", describe_step(*run.script, step, &literals_), " is now ",
                describe_step(*run.script, step, &run.literals));
  }
  if (const std::optional<size_t> slot = changed_constant(run.literals)) {
    return text("the values of a literal ", literals_.constants[*slot].type(), " tensor changed");
  }
  return "another tensor was captured";
}

void Bindings::bind(const Literals& literals, TensorList& sources) const {
  for (const Frozen& frozen : frozen_) sources[frozen.source] = frozen.copy;
  const size_t first = sources.size();
  for (const TensorType& type : vectors_)
    sources.push_back(Dense::allocate({type.shape, type.dtype}));
  for (const Entry& entry : entries_) {
    std::memcpy(as_dense(sources[first + entry.vector])->data<int64_t>() + entry.position,
                &literals.numbers[entry.first_slot], sizeof(int64_t));
  }
  for (size_t i = 0; i < vectors_.size(); ++i) {
    sources[first + i] = moved_to(std::move(sources[first + i]), vectors_[i].device);
  }
  for (size_t slot = 0; slot < constant_devices_.size(); ++slot) {
    if (const auto& device = constant_devices_[slot]) {
      sources.push_back(moved_to(literals.constants[slot], *device));
    }
  }
}

Tensor Bindings::frozen(size_t source) const {
  const auto found = std::lower_bound(frozen_.begin(), frozen_.end(), source,
                                      [](const Frozen& a, size_t b) { return a.source < b; });
  return found != frozen_.end() && found->source == source ? found->copy : Tensor();
}

bool Bindings::has_run_time_values() const {
  return !entries_.empty() || std::any_of(constant_devices_.begin(), constant_devices_.end(),
                                          [](const auto& device) { return device.has_value(); });
}

}  // namespace lamina::internal
