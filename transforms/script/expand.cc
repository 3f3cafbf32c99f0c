#include "lamina/transforms/script/expand.h"

#include <algorithm>
#include <map>

#include "lamina/dispatch/kernel.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/opaque.h"
#include "lamina/transforms/levels/proxy_level.h"

namespace lamina::internal {
namespace {

// A larger frozen tensor stays a source, since no pass would fold it.
constexpr int64_t kLargestFrozenLiteral = 4096;

class Expander final : public Replay {
 public:
  Expander(const ScriptRun& run, const Bindings& bindings, ProxyLevel& level, uint64_t names)
      : Replay(run.literals), bindings_(bindings), level_(level), names_(names) {
    const Script& script = *run.script;
    for (const Signature::Input& input : script.signature.inputs) {
      add_source(input.type, input.strides, /*is_input=*/true);
    }
    for (const Step& step : script.steps) {
      if (step.primitive != &kSource) continue;
      const auto& source = step.attributes.get().as<SourceAttributes>();
      add_source(source.type, source.strides);
    }
    add_numbers(script);
    for (size_t slot = 0; slot < run.literals.constants.size(); ++slot) {
      const Tensor& values = run.literals.constants[slot];
      const std::optional<Device>& device = bindings.constant_devices()[slot];
      constants_.push_back(device ? add_source({values.shape(), values.dtype(), *device})
                                  : Tensor());
    }
  }

  SymInt size(SymInt size) override { return renamed(size, names_); }

  std::vector<std::optional<Shape>> strides;

 private:
  Tensor add_source(TensorType type, std::optional<Shape> source_strides = {},
                    bool is_input = false) {
    const auto named = [&](SymInt each) { return size(each); };
    map_sizes(named, type);
    map_attribute(named, source_strides);
    strides.push_back(std::move(source_strides));
    return sources_.emplace_back(level_.add_value(type, is_input));
  }

  // Run-time numbers are extracted up front, so that no loop converts one in each of its steps.
  void add_numbers(const Script& script) {
    TensorList vectors;
    for (const TensorType& type : bindings_.vectors()) vectors.push_back(add_source(type));
    std::map<std::pair<size_t, DType>, Tensor> made;
    for (const Step& step : script.steps) {
      for (const int64_t operand : step.operands) {
        if (!is_literal(operand)) continue;
        const size_t position = bindings_.entry_of(numbers_.size());
        Tensor& number = numbers_.emplace_back();
        if (position == Bindings::kFixed) continue;
        const Bindings::Entry& entry = bindings_.entries()[position];
        const DType dtype = number_options(script, step).dtype.value();
        Tensor& known = made[{position, dtype}];
        if (!known.defined()) {
          known = dispatch(kSelect, {vectors[entry.vector]}, SelectAttributes{0, entry.position})
                      .to(dtype);
        }
        number = known;
      }
    }
  }

  Tensor source(size_t position, const TensorType& type) override {
    const Tensor frozen = bindings_.frozen(position);
    // A borrowed bool may hold any byte, while a literal's must be 0 or 1.
    if (!frozen.defined() || type.dtype == DType::kBool || type.device != Device::cpu() ||
        frozen.numel() > kLargestFrozenLiteral) {
      return sources_[position];
    }
    const Tensor row_major = execute({kClone, {frozen}, {}}, type);
    return dispatch(kConstant, {}, ConstantAttributes{row_major, type.device});
  }
  Tensor number(size_t slot) override { return numbers_[slot]; }
  Tensor constant(size_t slot) override { return constants_[slot]; }
  void read_size(const Tensor& x, const ItemAttributes& item) override {
    level_.add_item(current(x), item);
  }

  const Bindings& bindings_;
  ProxyLevel& level_;
  const uint64_t names_;
  TensorList sources_;
  std::vector<Tensor> numbers_;
  TensorList constants_;
};

}  // namespace

Expansion expand(const char* transform, const ScriptRun& run, const Bindings& bindings) {
  const Script& script = *run.script;
  Level* const caller = level_stack.top;
  LateValues late(run.sources, run.literals);
  const std::shared_ptr<ShapeEnv> symbols = rebuild_symbols(
      script, script.steps.size(), run.symbols, run.guessed ? &late : nullptr, caller);
  const auto named = [&](SymInt size) { return renamed(size, symbols->id()); };
  const SymbolScope scope(symbols);
  const Suspend fresh(nullptr);
  ProxyLevel level(transform, caller, {.symbols = symbols.get(), .reads_sizes = false});
  Expander expander(run, bindings, level, symbols->id());
  try {
    expander.run_to(script, script.steps.size());
  } catch (const TraceError&) {
    // A user's rule may read a size from data, which works only under the ScriptLevel.
    if (run.staged_custom_rules) throw ScriptRestart{ScriptRestart::kRulesMatter};
    throw;
  }

  EndAttributes end = end_of(script);
  map_attribute(named, end);
  Effects effects = {{}, std::move(end.views), std::move(end.written)};
  const auto& operands = script.steps.back().operands;
  const size_t result_count = operands.size() - effects.written.size();
  // A tensor that was stored from inside a transform ends with it, and so does a base of such
  // views.
  std::vector<bool> lost(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    Tensor value = expander.value(operands[i]);
    if (i >= end.result_count && i < result_count && !(value.defined() && level.owns(value))) {
      TensorType type = script.types[operands[i]];
      map_sizes(named, type);
      value = zeros_of(type);
      lost[i] = true;
    } else if (!value.defined()) {
      fail(transform,
           ": a tensor that belongs to a transform was used after an exception had ended ",
           "that transform");
    }
    (i < result_count ? effects.results : effects.final_values).push_back(current(value));
  }
  // A detached view of a lost tensor lives on, as a tensor of its own.
  std::erase_if(effects.views,
                [&](const ResultView& view) { return !view.of_source && lost[view.base]; });
  lost.resize(end.result_count + end.escaped_count);
  lost.erase(lost.begin(), lost.end() - static_cast<ptrdiff_t>(end.escaped_count));
  Graph graph = level.finish(effects);
  if (!level.sources().empty() ||
      any_node(graph, [](const Node& node) { return node.primitive().draws; })) {
    throw ScriptRestart{ScriptRestart::kRulesMatter};
  }
  Signature signature = script.signature;
  signature.map_sizes(named);
  return {Program(transform, std::move(signature), std::move(graph),
                  end.result_count + end.escaped_count, std::move(effects)),
          std::move(expander.strides), std::move(lost)};
}

}  // namespace lamina::internal
