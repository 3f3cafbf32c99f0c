#include "lamina/transforms/script/script_level.h"

#include <algorithm>

#include "lamina/core/dense.h"
#include "lamina/dispatch/dispatch.h"
#include "lamina/graph/interpret.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/calling/skeleton.h"
#include "lamina/transforms/levels/opaque.h"
#include "lamina/transforms/levels/proxy_level.h"

namespace lamina::internal {
namespace {

// In LiveEntry::accounted, marks a proxy that a cell or a view holds, so that it has not escaped.
constexpr uint32_t kInternal = UINT32_MAX / 2;

bool overlaps_a_written_source(Tensors sources, absl::Span<const size_t> written) {
  return std::any_of(written.begin(), written.end(), [&](size_t i) {
    return std::any_of(sources.begin(), sources.end(), [&](const Tensor& other) {
      return &other != &sources[i] && overlap(sources[i], other);
    });
  });
}

}  // namespace

// A proxy has room to become a real tensor in place, in case it escapes the function.
class ScriptLevel::Proxy final : public Wrapper, public LiveEntry {
 public:
  Proxy(ScriptLevel& owner, const TensorType& type, size_t value)
      : Wrapper(owner, type), value(static_cast<int64_t>(value)), owner_(owner) {
    join(owner.proxies_);
  }
  // NOLINTBEGIN(misc-new-delete-overloads): the sized form is the matching one.
  static void* operator new(size_t /*bytes*/) { return allocate_host(kLargestImplBytes); }
  static void operator delete(void* memory) { free_host(memory, kLargestImplBytes); }
  // NOLINTEND(misc-new-delete-overloads)

  // Called only while the owning level is live.
  Tensor copy() const override { return adopt(new Proxy(owner_, type, value)); }

  const int64_t value;

 private:
  ScriptLevel& owner_;
};

void run_script(const ScriptOptions& options, const Script& start, const KnownScripts& known,
                const Shape& integers, HostCode code, DrawnKeys& keys, ScriptRun& run) {
  Level* const caller = level_stack.top;
  {
    const Suspend fresh(nullptr);
    ScriptLevel level(options, start, known, keys, run, caller);
    Shape inner_integers = integers;
    TensorList leaves = level.add_inputs(inner_integers);
    level.finish(code(std::move(leaves), inner_integers));
  }
  if (!run.symbols.empty() && !options.follows_overlap &&
      overlaps_a_written_source(run.sources, end_of(*run.script).written)) {
    throw ScriptRestart{ScriptRestart::kOverlapMatters};
  }
}

ScriptLevel::ScriptLevel(const ScriptOptions& options, const Script& start,
                         const KnownScripts& known, DrawnKeys& keys, ScriptRun& run, Level* caller)
    : Capture("proxy", options.transform, caller,
              run.symbols.empty() || options.follows_overlap ? Sharing::kByMemory : Sharing::kNone),
      options_(options),
      run_(run),
      keys_(keys),
      cursor_(start, known),
      late_(run.sources, run.literals),
      symbols_(cursor_, run.symbols, run.literals, late_, caller) {
  static_assert(sizeof(Proxy) <= kLargestImplBytes);
  take_calls_directly();
}

ScriptLevel::~ScriptLevel() {
  // Unlink the survivors, which may be destroyed on any thread, at any time.
  for (LiveEntry* list : {&proxies_, &views_}) {
    while (list->next() != list) list->next()->leave();
  }
}

ScriptLevel* ScriptLevel::innermost() {
  const Level* top = level_stack.top;
  return top != nullptr && top->takes_calls() ? static_cast<ScriptLevel*>(top->capturing())
                                              : nullptr;
}

LiveSymbols* ScriptLevel::symbols() const {
  return options_.reads_sizes || symbols_.is_used() ? &symbols_ : nullptr;
}

// ---- Sources.

TensorList ScriptLevel::add_inputs(Shape& integers) {
  const Script& start = cursor_.script();
  // The cursor may move to another script, but not before the first step.
  const Signature& signature = start.signature;
  const auto live = [&](SymInt size) { return symbols_.live(size); };
  TensorList leaves;
  leaves.reserve(signature.inputs.size());
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const Tensor& x = run_.sources[i];
    const Signature::Input& input = signature.inputs[i];
    if (!has_symbols(input.type.shape)) {
      input_type_ = &x.type();
      leaves.push_back(probed(add_argument(x)));
      continue;
    }
    TensorType type = input.type;
    std::optional<Shape> strides = input.strides;
    map_sizes(live, type);
    map_attribute(live, strides);
    input_type_ = &type;
    leaves.push_back(probed(add_argument(x, strides ? *strides : contiguous_strides(type.shape))));
  }
  if (run_.symbols.empty()) return leaves;
  Signature named = signature;
  named.map_sizes(live);
  named.guard_ranges(start.dynamism);
  integers = std::move(named.integers);
  return leaves;
}

Tensor ScriptLevel::lift(const Tensor& x) {
  if (const TensorType* input = std::exchange(input_type_, nullptr)) {
    return make_proxy(source_count(), *input);
  }
  const SourceAttributes source = {x.type(),
                                   x.is_contiguous() ? std::nullopt : std::optional(x.strides())};
  const Step* step = follow(0, kSource, {}, source);
  if (step == nullptr) step = &write(0, kSource, {}, source, {x.type()});
  run_.sources.push_back(x);
  return make_proxy(step->first_output, x.type());
}

// ---- Values.

Tensor ScriptLevel::make_proxy(size_t value, const TensorType& type) {
  return adopt(new Proxy(*this, type, value));
}

inline Tensor ScriptLevel::output(size_t value) {
  return symbols_.is_used() ? symbolic_output(value)
                            : make_proxy(value, cursor_.script().types[value]);
}

[[gnu::noinline]] Tensor ScriptLevel::symbolic_output(size_t value) {
  TensorType type = cursor_.script().types[value];
  for (SymInt& size : type.shape) size = symbols_.live(size);
  return make_proxy(value, type);
}

TensorList ScriptLevel::outputs_of(const Step& step) {
  TensorList outputs;
  for (size_t i = 0; i < step.output_count; ++i) outputs.push_back(output(step.first_output + i));
  return outputs;
}

inline int64_t ScriptLevel::value_of(const Tensor& x) {
  const TensorImpl* impl = &x.impl();
  if (impl->kind == TensorImpl::Kind::kAlias) {
    const auto& view = static_cast<const Alias&>(*impl);
    if (view.cell->birth < id() || !view.is_up_to_date()) return resolved_value_of(x);
    impl = &view.cached_value().impl();
  }
  if (impl->kind == TensorImpl::Kind::kWrapper) {
    const auto& wrapper = static_cast<const Wrapper&>(*impl);
    if (wrapper.level == id() && (wrapper.cell == nullptr || wrapper.cell->version == 0)) {
      return static_cast<const Proxy&>(wrapper).value;
    }
  }
  return resolved_value_of(x);
}

[[gnu::noinline]] int64_t ScriptLevel::resolved_value_of(const Tensor& x) {
  Tensor scratch;
  const Tensor& pure = resolve(x, scratch);
  // Any other wrapper belongs to a level that has ended or is suspended, for which owner_of throws.
  if (!owns(pure)) owner_of(static_cast<const Wrapper&>(pure.impl()));
  return static_cast<const Proxy&>(pure.impl()).value;
}

inline int64_t ScriptLevel::encode(const Operand& operand) {
  if (operand.is_tensor()) return value_of(operand.tensor());
  const Scalar& number = operand.number();
  if (number.is_floating_point()) return kFloatLiteral;
  if (number.is_bool()) return bits_of(number) != 0 ? kTrue : kFalse;
  return number.is_symbolic() ? encode_size(number.to<SymInt>()) : kIntegerLiteral;
}

// A symbol of an earlier run is an error, which `size + 0` throws.
[[gnu::noinline]] int64_t ScriptLevel::encode_size(SymInt size) {
  return bits_of(symbols_.stored(symbols_.owns(size) ? size : size + 0));
}

inline void ScriptLevel::take_literals(Operands operands) {
  for (const Operand& operand : operands) {
    if (operand.is_tensor() || operand.number().is_bool() || operand.number().is_symbolic())
      continue;
    run_.literals.numbers.push_back(bits_of(operand.number()));
  }
}

// ---- Steps.

[[gnu::noinline]] const Step* ScriptLevel::follow(uint32_t depth, const Primitive& primitive,
                                                  absl::Span<const int64_t> operands,
                                                  AttributesRef attributes) {
  if (!symbols_.is_used() || attributes.empty() || !cursor_.is_following()) {
    return follow_stored(depth, primitive, operands, attributes);
  }
  const OwnedAttributes stored(attributes, [&](SymInt size) { return symbols_.stored(size); });
  return follow_stored(depth, primitive, operands, stored.get());
}

inline const Step* ScriptLevel::follow_stored(uint32_t depth, const Primitive& primitive,
                                              absl::Span<const int64_t> operands,
                                              AttributesRef attributes) {
  return cursor_.follow([&](const Step& step) {
    if (step.primitive != &primitive || step.depth != depth ||
        step.operands.size() != operands.size()) {
      return false;
    }
    const int64_t* const expected = step.operands.data();
    for (size_t i = 0; i < operands.size(); ++i) {
      if (expected[i] != operands[i]) return false;
    }
    return step.attributes.get().is_same(attributes);
  });
}

const Step& ScriptLevel::write(uint32_t depth, const Primitive& primitive,
                               absl::Span<const int64_t> operands, AttributesRef attributes,
                               TypeList types) {
  const auto stored = [&](SymInt size) { return symbols_.stored(size); };
  if (symbols_.is_used()) symbols_.catch_up();
  for (TensorType& type : types) map_sizes(stored, type);
  return cursor_.write(
      primitive, operands,
      symbols_.is_used() ? OwnedAttributes(attributes, stored) : OwnedAttributes(attributes), depth,
      types, run_.literals.numbers.size());
}

const Step* ScriptLevel::step_for(uint32_t depth, const Call& call, const Call& stored) {
  Numbers operands;
  for (const Operand& operand : stored.operands) operands.push_back(encode(operand));
  // A shape rule's size queries are steps that precede its op, so the rule has to run first.
  const Step* step = cursor_.expected() == &kSizeQuery
                         ? nullptr
                         : follow(depth, call.primitive, operands, stored.attributes);
  if (step == nullptr) {
    TypeList types = infer_all(call);
    step = follow(depth, call.primitive, operands, stored.attributes);
    if (step == nullptr) {
      step = &write(depth, call.primitive, operands, stored.attributes, std::move(types));
    }
  }
  take_literals(stored.operands);
  return step;
}

TensorList ScriptLevel::add_step(const Primitive& primitive, Tensors operands,
                                 AttributesRef attributes, absl::FunctionRef<TypeList()> types) {
  Numbers values;
  for (const Tensor& x : operands) values.push_back(value_of(x));
  const Step* step = follow(nesting.depth, primitive, values, attributes);
  return outputs_of(step != nullptr ? *step
                                    : write(nesting.depth, primitive, values, attributes, types()));
}

// This is the whole cost of an op in a checked call.
[[gnu::flatten]] Tensor ScriptLevel::process_direct_at(uint32_t depth, Level& level,
                                                       const Call& call) {
  const size_t count = call.operands.size();
  int64_t operands[3];
  if (count > 0 && count <= std::size(operands) && cursor_.expected() != &kSizeQuery) {
    for (size_t i = 0; i < count; ++i) operands[i] = encode(call.operands[i]);
    const Step* step =
        symbols_.is_used() && !call.attributes.empty()
            ? follow(depth, call.primitive, {operands, count}, call.attributes)
            : follow_stored(depth, call.primitive, {operands, count}, call.attributes);
    if (step != nullptr) {
      take_literals(call.operands);
      return output(step->first_output);
    }
  }
  return std::move(process_at(depth, level, call)[0]);
}

[[gnu::noinline]] TensorList ScriptLevel::process_at(uint32_t depth, Level& level,
                                                     const Call& call) {
  const Suspend inside(&level);
  if (call.operands.empty() && call.primitive.run == nullptr) return process_factory(depth, call);
  if (as_opaque(call.primitive, call.attributes) != nullptr) {
    return process_opaque(depth, call);
  }
  return outputs_of(*step_for(depth, call, call));
}

TensorList ScriptLevel::process_factory(uint32_t depth, const Call& call) {
  if (&call.primitive == &kFull) {
    const auto& [type, value] = call.get<FullAttributes>();
    return outputs_of(*step_for(depth, call, {kFull, {value}, TypeAttributes{type}}));
  }
  if (&call.primitive == &kConstant) {
    const TypeAttributes type = {kConstant.infer(call, 0)};
    const Step* step = step_for(depth, call, {kConstant, {}, type});
    run_.literals.constants.push_back(call.get<ConstantAttributes>().values);
    return outputs_of(*step);
  }
  if (!call.primitive.draws) return outputs_of(*step_for(depth, call, call));
  const Tensor key = keys_.draw({call.get<KeyAttributes>(), run_.sources.size()});
  return add_step(kDraw, {key}, {}, [&] { return TypeList{key.type()}; });
}

// Numbers inside an opaque op's code would be part of the step's identity, and could not become
// run-time values. So that code is traced again as steps, wherever doing so keeps the meaning.
TensorList ScriptLevel::process_opaque(uint32_t depth, const Call& call) {
  const Opaque& opaque = *as_opaque(call.primitive, call.attributes);
  const TensorList operands = tensors_of(call.operands);
  if (opaque.control()) return opaque.trace_again(operands);

  const bool is_custom = &call.primitive == &kCustomFunction;
  run_.staged_custom_rules = run_.staged_custom_rules || (is_custom && nesting.derivatives > 0);
  const auto is_plain = [](const Tensor& x) { return as_plain(x) != nullptr; };
  if (is_custom && options_.inlines_custom_functions && nesting.depth == nesting.bodies &&
      opaque.inlined() != nullptr && (run_.inlined_custom_functions || cursor_.is_following()) &&
      std::all_of(run_.sources.begin(), run_.sources.end(), is_plain)) {
    // No transform encloses the call, so the function's rules will never be needed.
    Numbers values;
    for (const Tensor& x : operands) values.push_back(value_of(x));
    if (const Step* step = follow(depth, call.primitive, values, call.attributes)) {
      return outputs_of(*step);
    }
    run_.inlined_custom_functions = true;
    SymbolValues none;
    TensorList outputs = Interpreter(*opaque.inlined()).dispatch(operands, none);
    for (Tensor& output : outputs) output = independent(std::move(output));
    return outputs;
  }
  return outputs_of(*step_for(depth, call, call));
}

// ---- Reading on the host.

Tensor ScriptLevel::read(const Tensor& x, const char* op, const char* remedy) {
  fail_read_in_trace(nesting.body_of != nullptr ? nesting.body_of : transform(), x, op, remedy);
}

std::optional<SymInt> ScriptLevel::name_integer(const Tensor& x, const char* op, const char* remedy,
                                                int64_t min, int64_t max) {
  if (symbols() == nullptr || nesting.bodies > 0) return std::nullopt;
  const auto& proxy = static_cast<const Proxy&>(x.impl());
  return symbols_.read(proxy.value, {0, op, remedy, min, max}, nesting.depth);
}

void ScriptLevel::check_borrowing() { fail_borrow_in_trace(transform()); }

// ---- The end of the run.

// A live proxy or view that neither the results nor Lamina holds has escaped the function.
TensorList ScriptLevel::find_escaped(const Slots& results) {
  const auto account = [&](const Tensor& x, uint32_t count) {
    if (!x.defined()) return;
    if (owns(x)) static_cast<Proxy&>(x.impl()).accounted += count;
    if (x.impl().kind == TensorImpl::Kind::kAlias && birth_of(x) >= id()) {
      static_cast<Alias&>(x.impl()).accounted += count;
    }
  };
  const auto hide = [&](const Tensor& x) {
    if (x.defined() && owns(x)) static_cast<Proxy&>(x.impl()).accounted = kInternal;
  };
  for (const Tensor* slot : results) account(*slot, 1);
  TensorList escaped;
  const auto judge = [&](TensorImpl& impl, const LiveEntry& entry) {
    if (impl.references.count() <= entry.accounted) return;
    impl.references.increment();
    escaped.push_back(adopt(&impl));
  };
  // Many arguments may be views of one tensor, and their cell has a value for each.
  const Cell* visited = nullptr;
  for (LiveEntry* entry = views_.next(); entry != &views_; entry = entry->next()) {
    auto& view = static_cast<Alias&>(*entry);
    hide(view.cached_value());
    if (std::exchange(visited, view.cell.get()) != view.cell.get()) view.cell->visit_values(hide);
    judge(view, view);
  }
  for (LiveEntry* entry = proxies_.next(); entry != &proxies_; entry = entry->next()) {
    if (const auto& cell = static_cast<Proxy&>(*entry).cell) cell->visit_values(hide);
  }
  for (LiveEntry* entry = proxies_.next(); entry != &proxies_; entry = entry->next()) {
    judge(static_cast<Proxy&>(*entry), *entry);
  }
  // A view of a value that belonged to some transform that has ended stays unusable.
  const auto is_dead = [](const Tensor& x) {
    try {
      current(x);
      return false;
    } catch (const Error&) {
      return true;
    }
  };
  escaped.erase(std::remove_if(escaped.begin(), escaped.end(), is_dead), escaped.end());
  return escaped;
}

void ScriptLevel::finish(const Slots& results) {
  const size_t input_count = cursor_.script().signature.inputs.size();
  EndAttributes end = {results.size()};
  for (size_t i = 0; i < input_count; ++i) {
    const Tensor& proxy = proxy_at(i);
    end.read.push_back(proxy.impl().used || has_symbols(proxy.shape()));
  }
  run_.escaped = find_escaped(results);
  Effects effects = this->effects(list_of(read_slots(results), run_.escaped));
  keep_only_types(results);
  end.escaped_count = run_.escaped.size();
  end.views = std::move(effects.views);
  end.written = std::move(effects.written);
  end.depends_on_overlap = effects.depends_on_overlap;
  if (end.depends_on_overlap) {
    // A write to one input may have changed an overlapping one that the function never read.
    const Suspend outside(caller());
    if (!overlap_pattern(run_.sources).empty()) std::fill(end.read.begin(), end.read.end(), true);
  }
  add_step(kEnd, list_of(effects.results, effects.final_values), end, [] { return TypeList(); });

  run_.script = &cursor_.script();
  run_.left = cursor_.left();
  run_.left_at = cursor_.left_at();
  run_.names = symbols_.id();
  run_.guessed = symbols_.has_guessed();
  run_.draft = cursor_.take_draft();
  if (run_.draft == nullptr) return;
  for (size_t i = 0; i < input_count; ++i) {
    Signature::Input& input = run_.draft->signature.inputs[i];
    if (!has_symbols(input.type.shape)) input = describe_input(run_.sources[i]);
    input.read = end.read[i];
    run_.draft->types[i] = input.type;
    map_sizes([](SymInt size) { return renamed(size, 0); }, run_.draft->types[i]);
  }
}

}  // namespace lamina::internal
