#include "lamina/compiler/cache.h"

#include <algorithm>
#include <sstream>

#include "absl/synchronization/mutex.h"
#include "lamina/compiler/plan.h"
#include "lamina/core/cell.h"
#include "lamina/core/watch.h"
#include "lamina/graph/interpret.h"

namespace lamina::internal {
namespace {

// Past this many, the graph that has gone unused the longest is dropped.
constexpr size_t kMostEntries = 64;

// What is known of an input when a graph is traced.
struct InputGuard {
  explicit InputGuard(const Tensor& x) : type(x.type()), strides(x.strides()) {}

  bool fits(const Tensor& x) const {
    if (x.type() != type) return false;
    const Shape given = x.strides();
    return given == strides ||
           (is_contiguous(type.shape, given) && is_contiguous(type.shape, strides));
  }

  TensorType type;
  Shape strides;
};

std::ostream& operator<<(std::ostream& out, const InputGuard& guard) {
  out << guard.type;
  if (!is_contiguous(guard.type.shape, guard.strides)) out << " with strides " << guard.strides;
  return out;
}

// What one trace gave: a graph, or the finding that there can be none. It never changes.
struct Entry {
  bool is_stale() const {
    return std::any_of(captures.begin(), captures.end(), [](const Watch& w) { return w.ended(); });
  }

  // Whether the entry serves this call. If so, its captures have been added to `sources`. If not,
  // `why` gets the reason.
  bool fits(const TreeKey& call, TensorList& sources, std::string* why) const {
    const size_t given = sources.size();
    const auto differs = [&](const auto&... parts) {
      if (why != nullptr) *why = text(parts...);
      sources.resize(given);
      return false;
    };
    if (call != key) return differs("the arguments' structure or a host value changed");
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].fits(sources[i])) continue;
      return differs("input ", i, " was ", inputs[i], " and is ", InputGuard(sources[i]));
    }
    for (const Watch& watch : captures) {
      const Tensor captured = watch.get();
      if (!captured.defined()) return differs("a captured tensor was replaced or destroyed");
      add_source(sources, captured);
    }
    return !program || program->fits_overlap(sources) ||
           differs("the inputs overlap in another way, and one is written");
  }

  TreeKey key;
  std::vector<InputGuard> inputs;
  std::vector<Watch> captures;
  std::optional<Program> program;
  std::optional<Plan> plan;
  std::shared_ptr<const void> outcome;
  // Why it was traced, and why there is no program if there is none.
  std::string cause;
  std::string obstacle;
};

using EntryPtr = std::shared_ptr<const Entry>;

}  // namespace

struct CompileCache::State {
  EntryPtr find(const TreeKey& key, TensorList& sources) {
    absl::MutexLock lock(&mutex);
    const auto found = std::find_if(entries.begin(), entries.end(), [&](const EntryPtr& entry) {
      return entry->fits(key, sources, nullptr);
    });
    if (found == entries.end()) return nullptr;
    std::rotate(entries.begin(), found, found + 1);
    ++(entries.front()->program ? stats.hits : stats.fallbacks);
    return entries.front();
  }

  // No lock is held while the user's code runs, so two threads may trace the same call.
  EntryPtr trace(TreeKey key, TensorList& sources, Tracer tracer) {
    auto entry = std::make_shared<Entry>();
    entry->cause = cause_of_miss(key, sources);
    entry->key = std::move(key);
    for (const Tensor& input : sources) entry->inputs.emplace_back(input);
    std::vector<Tensor> captured;
    try {
      std::tie(entry->program, entry->outcome) = tracer(captured);
    } catch (const TraceError& error) {
      if (options.fullgraph) throw;
      entry->obstacle = error.what();
    }
    if (entry->program && options.backend == Backend::kDefault) {
      entry->plan.emplace(entry->program->graph);
    }
    for (const Tensor& x : captured) {
      entry->captures.emplace_back(x);
      add_source(sources, x);
    }

    absl::MutexLock lock(&mutex);
    ++(entry->program ? stats.compilations : stats.fallbacks);
    std::erase_if(entries, [](const EntryPtr& old) { return old->is_stale(); });
    if (entries.size() == kMostEntries) entries.pop_back();
    return *entries.insert(entries.begin(), std::move(entry));
  }

  std::string cause_of_miss(const TreeKey& key, TensorList sources) {
    absl::MutexLock lock(&mutex);
    std::string cause = "it was the first call";
    if (!entries.empty() && entries.front()->fits(key, sources, &cause)) {
      cause = "another thread was tracing the same call";
    }
    return cause;
  }

  const CompileOptions options;
  absl::Mutex mutex;
  // The most recently used comes first.
  std::vector<EntryPtr> entries;
  CompileStats stats;
};

CompileCache::CompileCache(const CompileOptions& options) : state_(new State{options}) {}
CompileCache::~CompileCache() = default;

CompileCache::Run CompileCache::run(TreeKey key, const Slots& inputs, Tracer tracer) {
  TensorList sources;
  for (const Tensor* input : inputs) add_source(sources, *input);
  EntryPtr entry = state_->find(key, sources);
  if (entry == nullptr) entry = state_->trace(std::move(key), sources, tracer);
  if (!entry->program) return {};
  const Program& program = *entry->program;
  TensorList computed = entry->plan && entry->plan->can_run(sources)
                            ? entry->plan->run(sources)
                            : interpret(program.graph, sources);
  return {entry->outcome, program.commit(sources, std::move(computed))};
}

CompileStats CompileCache::stats() const {
  absl::MutexLock lock(&state_->mutex);
  return state_->stats;
}

std::string CompileCache::explain() const {
  absl::MutexLock lock(&state_->mutex);
  const CompileStats& stats = state_->stats;
  std::ostringstream out;
  out << "compilations: " << stats.compilations << ", hits: " << stats.hits
      << ", fallbacks: " << stats.fallbacks << '\n';
  for (auto entry = state_->entries.rbegin(); entry != state_->entries.rend(); ++entry) {
    const Entry& traced = **entry;
    out << "\nTraced because " << traced.cause << ".\n";
    for (size_t i = 0; i < traced.inputs.size(); ++i) {
      out << "  guard: input " << i << " is " << traced.inputs[i] << '\n';
    }
    if (traced.program) {
      out << (traced.plan ? traced.plan->graph() : traced.program->graph);
    } else {
      out << "It runs eagerly: " << traced.obstacle << '\n';
    }
  }
  return out.str();
}

}  // namespace lamina::internal
