#include "lamina/compiler/cache/graph_cache.h"

#include <algorithm>

#include "lamina/core/base/fork.h"
#include "lamina/core/base/log.h"

namespace lamina::internal {
namespace {

// Marks as dynamic each size and integer that differs from an earlier call's.
void add_changes(const Signature& before, const Signature& now, Dynamism& dynamism) {
  for (size_t i = 0; i < now.inputs.size() && before.inputs.size() == now.inputs.size(); ++i) {
    const Shape& old_shape = before.inputs[i].type.shape;
    const Shape& shape = now.inputs[i].type.shape;
    for (int64_t d = 0; d < rank(shape) && old_shape.size() == shape.size(); ++d) {
      if (old_shape[d] != shape[d] && !dynamism.sizes[i][d])
        dynamism.sizes[i][d] = {d, 0, INT64_MAX};
    }
  }
  for (size_t i = 0; i < now.integers.size() && before.integers.size() == now.integers.size();
       ++i) {
    if (before.integers[i] != now.integers[i]) dynamism.integers[i] = true;
  }
}

// Whether a script's arguments are like these. If so, `symbols` gets the values of its symbols.
bool fits(const Script& script, const GraphCache::Request& request, Dims* symbols,
          std::string* why = nullptr) {
  const Signature& signature = script.signature;
  if (signature.inputs.size() != request.inputs.size() ||
      signature.integers.size() != request.integers.size()) {
    if (why != nullptr) *why = "the arguments' structure changed";
    return false;
  }
  SymbolValues values =
      script.symbols != nullptr ? SymbolValues(script.symbols.get()) : SymbolValues();
  if (!signature.match(request.inputs, request.integers, /*strict=*/true, values, why))
    return false;
  for (size_t i = 0; symbols != nullptr && script.symbols && i < script.symbols->expression_count();
       ++i) {
    symbols->push_back(values(script.symbols->name(i)));
  }
  return true;
}

bool passes_guards(const Entry& entry, const GraphCache::Request& request, BoundCall& call) {
  if (entry.program.graph.symbols() == nullptr || call.accepted_by == &entry) return true;
  const bool passes =
      entry.program.accepts(request.inputs, request.integers, /*strict=*/true, call.sizes, nullptr);
  call.accepted_by = passes ? &entry : nullptr;
  return passes;
}

// Whether a graph's guards hold for the sizes that a run has computed from data.
bool keeps_read_guards(const Entry& entry, const Script& script, SymbolValues sizes) {
  const Symbols* symbols = entry.program.graph.symbols();
  return std::all_of(script.steps.begin(), script.steps.end(), [&](const Step& step) {
    if (step.primitive != &kReadSize) return true;
    const auto& [item, hint] = step.attributes.get().as<ReadSizeAttributes>();
    const SymInt symbol = renamed(item.symbol, symbols->id());
    match_symbol(sizes, symbol, hint);
    return !symbols->failed_guard(symbol, sizes);
  });
}

}  // namespace

// A graph of a script, and the literals that it serves.
struct GraphCache::Version {
  const Bindings bindings;
  const std::shared_ptr<const Entry> entry;
  std::atomic<const Version*> next = nullptr;
};

struct GraphCache::Known : Script {
  // For each earlier script, the length of its common prefix with this one.
  std::vector<size_t> common;
  // The oldest, whose constants serve the fewest calls and run the fastest, comes first.
  mutable std::atomic<const Version*> first = nullptr;
  mutable std::vector<std::unique_ptr<Version>> versions;
};

class GraphCache::Branches final : public KnownScripts {
 public:
  Branches(const GraphCache& cache, const Request& request) : cache_(cache), request_(request) {}

  std::vector<const Script*> branches(const Script& script, size_t steps) const override {
    const auto& own = static_cast<const Known&>(script);
    const size_t position = own.common.size();
    std::vector<const Script*> found;
    {
      const std::lock_guard lock(cache_.mutex_);
      for (size_t i = 0; i < cache_.scripts_.size(); ++i) {
        const Known& other = *cache_.scripts_[i];
        if (i == position || other.symbols != own.symbols) continue;
        if ((i < position ? own.common[i] : other.common[position]) == steps)
          found.push_back(&other);
      }
    }
    std::erase_if(found, [&](const Script* other) { return !fits(*other, request_, nullptr); });
    return found;
  }

 private:
  const GraphCache& cache_;
  const Request& request_;
};

std::string describe_branch(const ScriptRun& run) {
  return text("the function asked for ", describe_step(*run.script, run.left_at, &run.literals),
              " in place of ", describe_step(*run.left, run.left_at, nullptr));
}

GraphCache::GraphCache(const char* transform, const CompileOptions& options, bool plans)
    : transform_(transform), options_(options), plans_(plans), mutex_(next_shared_mutex()) {}

GraphCache::~GraphCache() = default;

bool GraphCache::bind(const Request& request, BoundCall& call, std::optional<Dynamism>& dynamism) {
  bool computes_sizes = !request.broken_guard.empty();
  for (;;) {
    call.keys.give_back();
    call.run = {};
    std::string cause = request.broken_guard;
    const Script* start = find_script(request, call);
    std::optional<Script> blank;
    if (start == nullptr) {
      blank = begin_script(request, call.run.symbols, cause);
      if (!blank) return false;
    } else if (computes_sizes) {
      blank = Script{start->signature, start->dynamism, start->symbols};
    }
    if (blank) start = &*blank;
    try {
      attempt(request, *start, std::move(cause), call);
      return true;
    } catch (const ScriptRestart& restart) {
      if (restart.cause == ScriptRestart::kWrongGuess && std::exchange(computes_sizes, true)) {
        fail<TraceError>(transform_, ": a size that depends on data changed while it was traced");
      }
      if (restart.cause == ScriptRestart::kRulesMatter && !stages_.exchange(false) &&
          !call.run.staged_custom_rules) {
        fail<TraceError>(transform_, ": a custom function's rule draws, or captures a tensor");
      }
      if (restart.cause == ScriptRestart::kOverlapMatters) follows_overlap_ = true;
    } catch (const TraceError&) {
      dynamism = start->dynamism;
      throw;
    }
  }
}

// A run can move only among scripts that have the same symbols, so it starts from one whose guards
// hold, if there is any.
const GraphCache::Known* GraphCache::find_script(const Request& request, BoundCall& call) {
  Dims& symbols = call.run.symbols;
  const auto serves = [&](const Known& known) {
    symbols.clear();
    const Version* version = known.first.load(std::memory_order_acquire);
    return version != nullptr && fits(known, request, &symbols) &&
           passes_guards(*version->entry, request, call);
  };
  const Known* latest = latest_.load(std::memory_order_acquire);
  if (latest != nullptr && serves(*latest)) return latest;
  const std::lock_guard lock(mutex_);
  for (const auto& known : scripts_) {
    if (known.get() != latest && serves(*known)) return known.get();
  }
  // The newest has the most symbols.
  symbols.clear();
  for (auto known = scripts_.rbegin(); known != scripts_.rend(); ++known) {
    if (fits(**known, request, &symbols)) return known->get();
  }
  return nullptr;
}

std::optional<Script> GraphCache::begin_script(const Request& request, Dims& symbols,
                                               std::string& cause) {
  Script script = {
      Signature(request.inputs, request.integers),
      Dynamism(request.inputs, request.integers.size(), options_.dynamic == Dynamic::kAlways)};
  {
    const std::lock_guard lock(mutex_);
    const Known* latest = latest_.load(std::memory_order_acquire);
    if (latest == nullptr || fits(*latest, request, nullptr, &cause)) {
      cause = history_.empty() ? "it was the first call" : "no earlier call like it gave a graph";
    }
    if (is_past_limit(cause)) return std::nullopt;
    for (size_t i = 0; i < history_.size() && options_.dynamic == Dynamic::kAuto; ++i) {
      add_changes(history_[i], script.signature, script.dynamism);
    }
  }
  if (script.dynamism.any()) {
    const auto environment = std::make_shared<ShapeEnv>();
    script.signature.make_symbolic(script.dynamism, *environment);
    script.symbols = environment;
    fits(script, request, &symbols);
  }
  return script;
}

bool GraphCache::is_past_limit(const std::string& cause) {
  if (std::ssize(history_) <= options_.recompile_limit) return false;
  if (limit_cause_.empty()) {
    log_message(text(transform_, ": a function has been traced ", history_.size(),
                     " times, so calls that no graph fits now run eagerly. The latest cause: ",
                     cause, ". See explain(), or raise recompile_limit."));
  }
  limit_cause_ = cause;
  return true;
}

void GraphCache::attempt(const Request& request, const Script& start, std::string cause,
                         BoundCall& call) {
  ScriptRun& run = call.run;
  run.sources.assign(request.inputs.begin(), request.inputs.end());
  const ScriptOptions options = {
      .transform = transform_,
      .reads_sizes = options_.dynamic != Dynamic::kNever,
      .stages_transforms = stages_.load(std::memory_order_relaxed),
      .follows_overlap = follows_overlap_.load(std::memory_order_relaxed),
      .inlines_custom_functions = plans_};
  run_script(options, start, Branches(*this, request), request.integers, request.code, call.keys,
             run);
  call.own_sources = run.sources.size();
  const Known* known =
      run.draft != nullptr ? remember(run, request) : static_cast<const Known*>(run.script);
  run.known = known;
  if (known == nullptr || !find_version(*known, request, call)) {
    if (cause.empty()) cause = cause_of_new_graph(known, request, run);
    add_version(known, request, cause, call);
  }
  if (known != nullptr && latest_.load(std::memory_order_relaxed) != known) {
    latest_.store(known, std::memory_order_release);
  }
  call.bindings->bind(run.literals, run.sources);
}

// The known script that equals the run's draft. A new draft is added to the cache if there is room.
const GraphCache::Known* GraphCache::remember(ScriptRun& run, const Request& request) {
  const Script& draft = *run.draft;
  std::vector<size_t> common;
  for (;;) {
    std::vector<const Known*> unseen;
    {
      const std::lock_guard lock(mutex_);
      for (size_t i = common.size(); i < scripts_.size(); ++i) unseen.push_back(scripts_[i].get());
      if (unseen.empty()) {
        // A script whose graph is already known counts as no trace, so scripts need a limit too.
        if (std::ssize(scripts_) / 2 > options_.recompile_limit ||
            std::ssize(history_) > options_.recompile_limit)
          return nullptr;
        scripts_.reserve(scripts_.size() + 1);
        scripts_.emplace_back(new Known{std::move(*run.draft), std::move(common)});
        run.script = scripts_.back().get();
        run.draft = nullptr;
        return scripts_.back().get();
      }
    }
    // Comparing attributes may call the user's ==, so no lock is held.
    for (const Known* other : unseen) {
      common.push_back(other->symbols == draft.symbols ? common_steps(*other, draft) : 0);
      if (common.back() == draft.steps.size() && fits(*other, request, nullptr)) return other;
    }
  }
}

bool GraphCache::find_version(const Known& known, const Request& request, BoundCall& call) {
  const ScriptRun& run = call.run;
  for (const Version* version = known.first.load(std::memory_order_acquire); version != nullptr;
       version = version->next.load(std::memory_order_acquire)) {
    const Entry& entry = *version->entry;
    if (!version->bindings.fits(run)) continue;
    if (!passes_guards(entry, request, call)) continue;
    if (entry.reads_sizes && !run.guessed && !keeps_read_guards(entry, *run.script, call.sizes)) {
      continue;
    }
    if (entry.program.graph.symbols() == nullptr && call.sizes.symbols() != nullptr)
      call.sizes = {};
    call.entry = &entry;
    call.bindings = &version->bindings;
    call.origin = BoundCall::kKnown;
    return true;
  }
  return false;
}

std::string GraphCache::cause_of_new_graph(const Known* known, const Request& request,
                                           const ScriptRun& run) {
  const auto last_version = [&](const Script* script) -> const Version* {
    const std::lock_guard lock(mutex_);
    const auto& versions = static_cast<const Known*>(script)->versions;
    return versions.empty() ? nullptr : versions.back().get();
  };
  const Version* own = known != nullptr ? last_version(known) : nullptr;
  const Version* nearest = own != nullptr || run.left == nullptr ? own : last_version(run.left);
  std::string why;
  if (SymbolValues sizes;
      nearest != nullptr && !nearest->entry->program.accepts(request.inputs, request.integers,
                                                             /*strict=*/true, sizes, &why)) {
    return why;
  }
  if (own != nullptr && !own->bindings.fits(run)) return own->bindings.difference(run);
  return run.left != nullptr ? describe_branch(run) : "no earlier call like it gave a graph";
}

void GraphCache::add_version(const Known* known, const Request& request, const std::string& cause,
                             BoundCall& call) {
  const Bindings* earlier = nullptr;
  std::vector<std::shared_ptr<const Entry>> entries;
  {
    const std::lock_guard lock(mutex_);
    if (known != nullptr && !known->versions.empty()) earlier = &known->versions.back()->bindings;
    entries = entries_;
  }
  Bindings bindings(call.run, earlier, options_.captures == Captures::kConstant);
  Expansion expansion = expand(transform_, call.run, bindings);
  const auto same = std::find_if(entries.begin(), entries.end(),
                                 [&](const auto& entry) { return entry->is_same(expansion); });
  std::shared_ptr<const Entry> entry = same != entries.end() ? *same : nullptr;
  call.origin = BoundCall::kKnown;
  std::string report;
  if (entry == nullptr) {
    const std::unique_lock lock(mutex_);
    call.origin = is_past_limit(cause) ? BoundCall::kPastLimit : BoundCall::kCompiled;
  }
  if (entry == nullptr) {
    const auto made = std::make_shared<Entry>(std::move(expansion));
    CompileOptions options = options_;
    if (call.origin == BoundCall::kPastLimit) options.backend = Backend::kEager;
    if (plans_) made->plan.emplace(made->program, made->strides, options);
    entry = made;
  }
  if (call.origin == BoundCall::kCompiled) {
    report = "Traced because " + cause + ".\n";
    if (is_logged("recompiles")) log_message(report);
    if (is_logged("guards")) log_message("guards:\n" + entry->guards());
    if (plans_ && is_logged("graphs")) log_message(entry->plan->describe());
    report += entry->guards();
  }
  // The entry was traced for this call, so it fits. This binds its symbols.
  entry->program.accepts(request.inputs, request.integers, /*strict=*/true, call.sizes, nullptr);
  std::unique_ptr<Version> version(new Version{std::move(bindings), entry});
  call.entry = entry.get();
  call.bindings = &version->bindings;

  Signature traced(request.inputs, request.integers);
  const std::lock_guard lock(mutex_);
  if (call.origin == BoundCall::kCompiled) {
    // Reserve first, so that the three lists grow together or not at all.
    entries_.reserve(entries_.size() + 1);
    history_.reserve(history_.size() + 1);
    reports_.push_back({std::move(report), entry.get()});
    history_.push_back(std::move(traced));
    entries_.push_back(entry);
  }
  if (known == nullptr || call.origin == BoundCall::kPastLimit ||
      std::ssize(known->versions) > options_.recompile_limit) {
    call.owner = std::move(version);
    return;
  }
  std::atomic<const Version*>& link =
      known->versions.empty() ? known->first : known->versions.back()->next;
  link.store(known->versions.emplace_back(std::move(version)).get(), std::memory_order_release);
}

void GraphCache::add_failure(Tensors inputs, const Shape& integers, const std::string& obstacle) {
  const std::string report = "A call runs eagerly: " + obstacle + "\n";
  if (is_logged("recompiles")) log_message(report);
  Signature traced(inputs, integers);
  const std::lock_guard lock(mutex_);
  if (is_past_limit(obstacle)) return;
  history_.reserve(history_.size() + 1);
  reports_.push_back({report, nullptr});
  history_.push_back(std::move(traced));
}

size_t GraphCache::size() const {
  const std::lock_guard lock(mutex_);
  return scripts_.size() + entries_.size();
}

CompileStats GraphCache::stats() const {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<const Entry>> entries = entries_;
  lock.unlock();
  CompileStats stats = {.compilations = std::ssize(entries)};
  for (const auto& entry : entries) {
    const CompileStats inner = entry->plan.value().transformed_stats();
    stats.compilations += inner.compilations;
    stats.fallbacks += inner.fallbacks;
  }
  return stats;
}

std::string GraphCache::summary() const {
  std::unique_lock lock(mutex_);
  const std::vector<Report> reports = reports_;
  lock.unlock();
  std::string out;
  int count = 0;
  for (const auto& [report, entry] : reports) {
    if (entry != nullptr) out += text("graph ", ++count, ": ", entry->plan.value().summary());
  }
  return out;
}

std::string GraphCache::explain() const {
  std::unique_lock lock(mutex_);
  const std::vector<Report> reports = reports_;
  const std::string limit_cause = limit_cause_;
  lock.unlock();
  std::string out;
  for (const auto& [report, entry] : reports) {
    out += "\n" + report;
    if (entry != nullptr) out += entry->plan.value().describe();
  }
  if (!limit_cause.empty()) {
    out += "\nPast recompile_limit, a call ran eagerly because " + limit_cause + ".\n";
  }
  return out;
}

}  // namespace lamina::internal
