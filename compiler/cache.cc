#include "lamina/compiler/cache.h"

#include <algorithm>

#include "lamina/compiler/destinations.h"
#include "lamina/compiler/direct_call.h"
#include "lamina/compiler/entry.h"
#include "lamina/compiler/log.h"
#include "lamina/core/fork.h"
#include "lamina/dispatch/level.h"
#include "lamina/graph/item.h"

namespace lamina::internal {
namespace {

using EntryPtr = std::shared_ptr<const Entry>;

// The caches share a fixed number of locks, so that a fork can wait for all of them.
struct CacheLocks {
  struct alignas(64) Padded : std::mutex {};

  void lock() {
    for (std::mutex& each : all) each.lock();
  }
  void unlock() {
    for (std::mutex& each : all) each.unlock();
  }
  std::mutex& next() { return all[handed++ % std::size(all)]; }

  Padded all[16];
  std::atomic<size_t> handed = 0;
};
constinit CacheLocks cache_locks;

[[gnu::constructor(103)]] void guard_caches() { hold_across_fork<cache_locks>(); }

// Marks each size and integer that differs from its like in an earlier call.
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

// Throws, before anything has changed, for a destination of the wrong type.
bool takes_destinations(const Program& program, Tensors destinations, Tensors sources,
                        SymbolValues& sizes) {
  const Graph& graph = program.graph;
  if (program.result_count() != destinations.size()) return false;
  for (size_t i = 0; i < destinations.size(); ++i) {
    const Value output = graph.outputs()[i];
    // An input that is only passed on may have any type.
    const bool passed = output.id < graph.inputs().size();
    TensorType type = passed ? sources[output.id].type() : graph.type(output);
    if (graph.symbols() != nullptr) map_sizes([&](SymInt size) { return sizes(size); }, type);
    check_destination(i, destinations[i], type);
  }
  return program.only_computes() && prepare_destinations(destinations, sources);
}

}  // namespace

struct CompileCache::State {
  // A graph is better than the finding that a call like this one has none.
  EntryPtr find(const TreeKey& key, TensorList& sources, SymbolValues& sizes,
                const std::vector<EntryPtr>& failed) {
    const std::lock_guard lock(mutex);
    for (const bool has_graph : {true, false}) {
      const auto found = std::find_if(entries.begin(), entries.end(), [&](const EntryPtr& entry) {
        return entry->program.has_value() == has_graph &&
               std::count(failed.begin(), failed.end(), entry) == 0 &&
               entry->fits(key, sources, sizes, nullptr);
      });
      if (found == entries.end()) continue;
      std::rotate(entries.begin(), found, found + 1);
      const EntryPtr& entry = entries.front();
      has_graph ? ++hits : ++stats.fallbacks;
      const bool lasts = has_graph && entry->captures.empty() && !entry->reads_sizes;
      latest.store(lasts ? entry.get() : nullptr, std::memory_order_release);
      return entry;
    }
    return nullptr;
  }

  // An entry with all but what tracing gives, or null past the limit.
  std::shared_ptr<Entry> begin_trace(const TreeKey& key, const TensorList& inputs,
                                     Dynamism dynamism, std::string cause) {
    const std::lock_guard lock(mutex);
    SymbolValues sizes;
    TensorList sources = inputs;
    if (cause.empty() && (entries.empty() || entries.front()->fits(key, sources, sizes, &cause))) {
      cause =
          entries.empty() ? "it was the first call" : "another thread was tracing the same call";
    }
    if (std::ssize(history) > options.recompile_limit) {
      ++stats.fallbacks;
      if (limit_cause.empty()) {
        log_message(text("compile: a function has been traced ", history.size(),
                         " times, so calls that no graph fits now run eagerly. The latest cause: ",
                         cause, ". See explain(), or raise recompile_limit."));
      }
      limit_cause = cause;
      return nullptr;
    }
    auto entry = std::make_shared<Entry>(key, inputs, std::move(dynamism), std::move(cause));
    for (size_t i = 0; i < history.size() && options.dynamic == Dynamic::kAuto; ++i) {
      add_changes(history[i], entry->traced, entry->dynamism);
    }
    return entry;
  }

  TraceRequest request_for(const Entry& entry) const {
    const bool symbolic = options.dynamic != Dynamic::kNever || entry.dynamism.any();
    return {.transform = "compile", .dynamism = symbolic ? &entry.dynamism : nullptr};
  }

  // No lock is held while the user's code runs, so two threads may trace the same call.
  void trace(const std::shared_ptr<Entry>& entry, TensorList& sources, SymbolValues& sizes,
             Tracer tracer) {
    try {
      std::tie(entry->program, entry->outcome) = tracer(request_for(*entry));
    } catch (const TraceError& error) {
      if (options.fullgraph) throw;
      entry->obstacle = error.what();
    }
    if (entry->program) {
      Program& program = *entry->program;
      // A second trace can be compared only with one of the same types.
      for (Signature::Input& input : program.signature.inputs) input.read |= options.verify;
      entry->reads_sizes =
          std::any_of(program.graph.nodes().begin(), program.graph.nodes().end(),
                      [](const Node& node) { return &node.primitive() == &kItem; });
      entry->plan.emplace(program, options.backend);
      for (const Tensor& x : program.captured) {
        entry->captures.emplace_back(x);
        sources.push_back(x);
      }
      program.captured.clear();
      // It fits, having been traced for this call. This gives its symbols their values.
      program.accepts(sources, entry->key.integers(), /*strict=*/true, sizes, nullptr);
    }
    const std::string report = log_report(*entry);

    const std::lock_guard lock(mutex);
    ++(entry->program ? stats.compilations : stats.fallbacks);
    entry->number = history.size();
    history.push_back(entry->traced);
    reports.push_back(report);
    std::erase_if(entries, [](const EntryPtr& old) { return old->is_stale(); });
    entries.insert(entries.begin(), entry);
  }

  // Logs what LAMINA_LOG asks for, and returns all of it but the graph.
  static std::string log_report(const Entry& entry) {
    std::string report = "Traced because " + entry.cause + ".\n";
    if (!entry.program) report += "It runs eagerly: " + entry.obstacle + "\n";
    if (is_logged("recompiles")) log_message(report);
    if (is_logged("guards")) log_message("guards:\n" + entry.guards());
    if (entry.plan && is_logged("graphs")) log_message(entry.plan->describe());
    return report + entry.guards();
  }

  TensorList execute(const Entry& entry, Tensors sources, Tensors destinations, SymbolValues& sizes,
                     const Tracer* verifier) const {
    const Program& program = entry.program.value();
    const bool direct = !destinations.empty() && verifier == nullptr && !entry.reads_sizes &&
                        takes_destinations(program, destinations, sources, sizes);
    // The verifier or a level could still refuse the call after its plan has run.
    const bool may_write = verifier == nullptr && level_stack.top == nullptr;
    const auto compute = [&] {
      TensorList computed =
          entry.plan.value().run(sources, sizes, direct ? destinations : Tensors(), may_write);
      if (verifier != nullptr) entry.verify((*verifier)(request_for(entry)).first);
      return computed;
    };
    return direct ? compute() : program.run(sources, sizes, compute);
  }

  CompileStats counts() const { return {stats.compilations, hits, stats.fallbacks}; }

  const CompileOptions options;
  // The most recently used entry, if it is one that is never dropped. A call that it fits takes no
  // lock.
  std::atomic<const Entry*> latest = nullptr;
  std::atomic<int64_t> hits = 0;
  std::mutex& mutex = cache_locks.next();
  // The most recently used comes first.
  std::vector<EntryPtr> entries;
  // One of each for every trace so far.
  std::vector<Signature> history;
  std::vector<std::string> reports;
  // Why the latest call past the limit found no graph.
  std::string limit_cause;
  CompileStats stats;
};

CompileCache::CompileCache(const CompileOptions& options) : state_(new State{options}) {
  if (options.recompile_limit < 0) {
    fail("compile: recompile_limit must not be negative, and is ", options.recompile_limit);
  }
}

CompileCache::~CompileCache() = default;

CompileCache::Run CompileCache::run(const TreeKey& key, const Slots& inputs, Tracer tracer,
                                    Tensors destinations) {
  const Entry* entry = state_->latest.load(std::memory_order_acquire);
  const DirectCall* direct =
      entry != nullptr ? entry->direct.load(std::memory_order_acquire) : nullptr;
  const bool alone = innermost_scope == nullptr && level_stack.observer == nullptr;
  Run run;
  if (direct != nullptr && alone && destinations.empty() && key == entry->key &&
      (*direct)(inputs, run.results)) {
    run.outcome = entry->outcome.get();
    state_->hits.fetch_add(1, std::memory_order_relaxed);
  } else {
    run = find_and_run(key, inputs, tracer, destinations);
  }
  return run;
}

CompileCache::Run CompileCache::find_and_run(const TreeKey& key, const Slots& inputs, Tracer tracer,
                                             Tensors destinations) {
  // A trace that is under way takes the function's ops into its own graph.
  if (innermost_scope != nullptr && (ops_are_withheld() || live_symbols() != nullptr)) return {};
  State& state = *state_;
  const Tracer* const verifier = state.options.verify ? &tracer : nullptr;
  TensorList sources = read_slots(inputs);
  SymbolValues sizes;
  if (const Entry* entry = state.latest.load(std::memory_order_acquire);
      entry != nullptr && entry->fits(key, sources, sizes, nullptr)) {
    state.hits.fetch_add(1, std::memory_order_relaxed);
    if (verifier == nullptr && entry->direct.load(std::memory_order_relaxed) == nullptr) {
      if (const DirectCall* direct = entry->plan.value().direct_call())
        entry->direct.store(direct, std::memory_order_release);
    }
    return {entry->outcome.get(), state.execute(*entry, sources, destinations, sizes, verifier),
            std::move(sizes)};
  }
  // The graphs whose guards a size read from data has broken.
  std::vector<EntryPtr> failed;
  std::string cause;
  for (bool fresh = false; !fresh; sources.resize(inputs.size())) {
    EntryPtr entry = state.find(key, sources, sizes, failed);
    if (entry == nullptr) {
      const Dynamism asked(sources, key.integers().size(),
                           state.options.dynamic == Dynamic::kAlways);
      const std::shared_ptr<Entry> added = state.begin_trace(key, sources, asked, cause);
      if (added == nullptr) break;
      state.trace(added, sources, sizes, tracer);
      entry = added;
      fresh = true;
    }
    if (!entry->program) break;
    try {
      return {entry->outcome.get(),
              state.execute(*entry, sources, destinations, sizes, fresh ? nullptr : verifier),
              std::move(sizes), entry};
    } catch (const SizeCheckError& error) {
      cause = std::string(error.what(), std::string_view(error.what()).find(".\n"));
      failed.push_back(entry);
      const std::lock_guard lock(state.mutex);
      // Only another thread's draws can break a graph that was just traced.
      fresh ? ++state.stats.fallbacks : --state.hits;
    }
  }
  return {};
}

CompileStats CompileCache::stats() const {
  const std::lock_guard lock(state_->mutex);
  return state_->counts();
}

std::string CompileCache::explain() const {
  const std::lock_guard lock(state_->mutex);
  const CompileStats stats = state_->counts();
  std::string out = text("compilations: ", stats.compilations, ", hits: ", stats.hits,
                         ", fallbacks: ", stats.fallbacks, "\n");
  for (size_t i = 0; i < state_->reports.size(); ++i) {
    out += "\n" + state_->reports[i];
    for (const EntryPtr& entry : state_->entries) {
      if (entry->number == i && entry->plan) out += entry->plan->describe();
    }
  }
  if (!state_->limit_cause.empty()) {
    out += "\nPast recompile_limit, a call ran eagerly because " + state_->limit_cause + ".\n";
  }
  return out;
}

}  // namespace lamina::internal
