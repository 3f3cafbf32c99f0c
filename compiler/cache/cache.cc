#include "lamina/compiler/cache/cache.h"

#include <algorithm>

#include "lamina/compiler/cache/fast_path.h"
#include "lamina/compiler/cache/trust.h"
#include "lamina/compiler/runtime/direct_call.h"
#include "lamina/core/base/fork.h"
#include "lamina/ops/aliasing/aliasing.h"

namespace lamina::internal {
namespace {

// The limit on each list of fast paths: live, pinned and retired.
constexpr size_t kMostFastPaths = 64;
// What explain() takes a check to cost for each op, in nanoseconds.
constexpr size_t kCheckCost = 30;

// Records that calls like this one cannot be traced into a graph.
struct Obstacle {
  // Whether `call` matches the recorded one, ignoring the dynamic sizes and integers.
  bool stops(const TreeKey& call, Tensors inputs) const {
    if (!call.looks_like(key)) return false;
    for (size_t i = 0; i < traced.inputs.size(); ++i) {
      TensorType type = traced.inputs[i].type;
      if (inputs[i].dim() != rank(type.shape)) return false;
      for (const auto& mark : dynamism.sizes[i]) {
        if (mark && mark->dim < inputs[i].dim())
          type.shape[mark->dim] = inputs[i].shape()[mark->dim];
      }
      if (type != inputs[i].type()) return false;
    }
    for (size_t i = 0; i < traced.integers.size(); ++i) {
      if (!dynamism.integers[i] && call.integers()[i] != traced.integers[i]) return false;
    }
    return true;
  }

  TreeKey key;
  Signature traced;
  Dynamism dynamism;
};

bool is_alone() { return innermost_scope == nullptr && level_stack.observer == nullptr; }

TensorList run_entry(const Entry& entry, TensorList& sources, DrawnKeys& keys, SymbolValues& sizes,
                     Tensors destinations) {
  TensorList results;
  const DirectCall* direct = entry.direct.load(std::memory_order_acquire);
  if (direct == nullptr || !destinations.empty() || !is_alone() ||
      !(*direct)({}, sources, results)) {
    keys.announce(sources);
    results = entry.run(sources, sizes, destinations);
  }
  if (!keys.empty()) keys.keep();
  return results;
}

// Turns each proxy that the function stored outside into the result that it stands for.
void fill_escaped(const Entry& entry, const TensorList& escaped, TensorList& results) {
  const size_t first = results.size() - escaped.size();
  TensorList views(escaped.size());
  for (size_t i = 0; i < escaped.size(); ++i) {
    const Tensor& value = results[first + i];
    if (!entry.lost[i]) views[i] = restride(value, value.shape(), layout_of(value));
  }
  for (size_t i = 0; i < escaped.size(); ++i) {
    if (views[i].defined()) escaped[i].impl().become(views[i]);
  }
  results.resize(first);
}

}  // namespace

class CompileCache::State {
 public:
  State(const CompileOptions& options, const std::atomic<int64_t>& calls)
      : options_(options), calls_(calls), graphs_("compile", options, /*plans=*/true) {}

  bool run(const TreeKey& key, const Slots& inputs, HostCall& host, Tensors destinations, Run& run);

  CompileStats stats() const {
    CompileStats stats = graphs_.stats();
    stats.hits = calls_.load(std::memory_order_relaxed) / kHit;
    stats.fallbacks += fallbacks_.load(std::memory_order_relaxed);
    return stats;
  }
  std::string explain() const;

  // The fast path that was last used. A call that it fits takes no lock.
  std::atomic<const FastPath*> latest = nullptr;
  // A fast path that lives as long as the cache, so the calls that it serves need not be counted.
  std::atomic<const FastPath*> pinned = nullptr;

 private:
  // The state of one call that could not be run directly.
  struct Attempt {
    const TreeKey& key;
    HostCall& host;
    Tensors destinations;
    TensorList sources;
    // The fast paths whose guards failed on a size read from data, and the last failure's message.
    std::vector<const FastPath*> failed = {};
    std::string broken_guard = {};
  };

  const FastPath* find_fast_path(Attempt& attempt, SymbolValues& sizes);
  bool meets_obstacle(const Attempt& attempt);
  bool run_checked(Attempt& attempt, const FastPath* unconfirmed, Run& run);
  void judge(const Attempt& attempt, const BoundCall& call, const TrustInquiry& inquiry,
             const FastPath* unconfirmed, Epochs epochs);
  void add_fast_path(std::shared_ptr<const FastPath> added);
  void distrust(const char* reason, const BoundCall& call, bool for_good);
  bool fall_back() {
    fallbacks_.fetch_add(1, std::memory_order_relaxed);
    return false;
  }

  const CompileOptions options_;
  const std::atomic<int64_t>& calls_;
  GraphCache graphs_;
  std::atomic<int64_t> fallbacks_ = 0;
  // Whether every call is checked. Otherwise only calls whose arguments hold pointers are.
  std::atomic<bool> is_checked_ = false;
  std::atomic<bool> has_obstacles_ = false;
  // Why the latest checked call had to be checked, and its script.
  std::atomic<const char*> check_reason_ = nullptr;
  std::atomic<const Script*> checked_script_ = nullptr;

  std::mutex& mutex_ = next_shared_mutex();
  // The most recently used comes first.
  std::vector<std::shared_ptr<const FastPath>> fast_paths_;
  std::vector<std::shared_ptr<const FastPath>> pinned_;
  // Another thread's call may still be using these.
  std::vector<std::shared_ptr<const FastPath>> retired_;
  std::vector<std::shared_ptr<const Obstacle>> obstacles_;
};

bool CompileCache::State::run(const TreeKey& key, const Slots& inputs, HostCall& host,
                              Tensors destinations, Run& run) {
  // A trace that is under way takes the function's ops into its own graph.
  if (innermost_scope != nullptr && (ops_are_withheld() || live_symbols() != nullptr)) return false;
  Attempt attempt = {key, host, destinations, read_slots(inputs)};
  for (int checks = 0; checks < 2; attempt.sources.resize(inputs.size())) {
    const FastPath* fast_path = find_fast_path(attempt, run.sizes);
    try {
      // `into` promises that its second call allocates nothing, which host code might.
      if (fast_path == nullptr || options_.verify ||
          (destinations.empty() && !fast_path->confirmed.load(std::memory_order_relaxed))) {
        ++checks;
        attempt.sources.resize(inputs.size());
        return run_checked(attempt, fast_path, run);
      }
      DrawnKeys keys;
      fast_path->draw(keys, attempt.sources);
      run.results = run_entry(fast_path->entry, attempt.sources, keys, run.sizes, destinations);
      run.outcome = fast_path->outcome.get();
      run.names = fast_path->names;
      return run.is_hit = true;
    } catch (const SizeCheckError& error) {
      attempt.broken_guard = std::string(error.what(), std::string_view(error.what()).find(".\n"));
      attempt.failed.push_back(fast_path);
    }
  }
  // Only another thread's draws can break a graph that was just traced.
  return fall_back();
}

const FastPath* CompileCache::State::find_fast_path(Attempt& attempt, SymbolValues& sizes) {
  if (is_checked_.load(std::memory_order_relaxed) || !attempt.key.is_comparable() ||
      (options_.captures == Captures::kAuto && !attempt.key.is_complete())) {
    return nullptr;
  }
  const auto serves = [&](const FastPath* fast_path) {
    return std::count(attempt.failed.begin(), attempt.failed.end(), fast_path) == 0 &&
           fast_path->fits(attempt.key, attempt.sources, sizes);
  };
  const FastPath* const last = latest.load();
  if (last != nullptr && serves(last)) return last;
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(
      fast_paths_.begin(), fast_paths_.end(),
      [&](const auto& fast_path) { return fast_path.get() != last && serves(fast_path.get()); });
  if (found == fast_paths_.end()) return nullptr;
  std::rotate(fast_paths_.begin(), found, found + 1);
  latest.store(fast_paths_.front().get());
  return fast_paths_.front().get();
}

bool CompileCache::State::meets_obstacle(const Attempt& attempt) {
  if (!has_obstacles_.load(std::memory_order_acquire)) return false;
  const TreeKey key = attempt.host.key(CallKey::Kind::kRough);
  const std::lock_guard lock(mutex_);
  return std::any_of(obstacles_.begin(), obstacles_.end(),
                     [&](const auto& obstacle) { return obstacle->stops(key, attempt.sources); });
}

bool CompileCache::State::run_checked(Attempt& attempt, const FastPath* unconfirmed, Run& run) {
  if (unconfirmed == nullptr && meets_obstacle(attempt)) return fall_back();
  HostCall& host = attempt.host;
  const Shape& integers = attempt.key.integers();
  std::optional<TrustInquiry> inquiry;
  if (!is_checked_.load(std::memory_order_relaxed)) {
    inquiry.emplace(options_.captures, host.function_state());
  }
  const Epochs epochs = Epochs::now();
  const auto code = [&](TensorList leaves, const Shape& sizes) {
    return host.run(std::move(leaves), sizes);
  };
  BoundCall call;
  std::optional<Dynamism> dynamism;
  try {
    if (!graphs_.bind({attempt.sources, integers, code, attempt.broken_guard}, call, dynamism)) {
      return fall_back();
    }
  } catch (const TraceError& error) {
    if (options_.fullgraph) throw;
    auto obstacle = std::make_shared<const Obstacle>(
        Obstacle{host.key(CallKey::Kind::kRough), Signature(attempt.sources, integers),
                 dynamism.value_or(Dynamism(attempt.sources, integers.size(), /*all=*/false))});
    graphs_.add_failure(attempt.sources, integers, error.what());
    const std::lock_guard lock(mutex_);
    if (std::ssize(obstacles_) > options_.recompile_limit) obstacles_.erase(obstacles_.begin());
    obstacles_.push_back(std::move(obstacle));
    has_obstacles_.store(true, std::memory_order_release);
    return fall_back();
  }
  if (inquiry) {
    judge(attempt, call, *inquiry, unconfirmed, epochs);
  } else if (checked_script_.load(std::memory_order_relaxed) != call.run.known ||
             call.run.staged_custom_rules) {
    distrust(check_reason_.load(), call, /*for_good=*/true);
  }
  run.results =
      run_entry(*call.entry, call.run.sources, call.keys, call.sizes, attempt.destinations);
  if (!call.run.escaped.empty()) fill_escaped(*call.entry, call.run.escaped, run.results);
  run.sizes = std::move(call.sizes);
  run.names = call.run.names;
  run.owner = std::move(call.owner);
  run.is_hit = call.origin == BoundCall::kKnown;
  if (call.origin == BoundCall::kPastLimit) fall_back();
  return true;
}

// Decides from a checked call whether to add a fast path, confirm one, or check later calls too.
void CompileCache::State::judge(const Attempt& attempt, const BoundCall& call,
                                const TrustInquiry& inquiry, const FastPath* unconfirmed,
                                Epochs epochs) {
  const size_t input_count = attempt.sources.size();
  const TreeKey& key = attempt.key;
  if (const char* objection = inquiry.objection(call, input_count)) {
    return distrust(objection, call, /*for_good=*/true);
  }
  if (!key.is_comparable() || (options_.captures == Captures::kAuto && !key.is_complete())) {
    return distrust(
        "an argument has a pointer, a class that cannot be looked into, or a member that its "
        "LAMINA_TREE leaves out",
        call, /*for_good=*/false);
  }
  if (unconfirmed != nullptr) {
    const std::string difference = unconfirmed->difference(call, attempt.host);
    if (difference.empty())
      return unconfirmed->confirmed.store(!options_.verify, std::memory_order_relaxed);
    if (options_.verify) {
      fail("compile: running the function again gave another graph: ", difference,
           ".\n  Something that it reads has changed. Pass that as an argument, or use "
           "Captures::kChecked.");
    }
    return distrust("two calls with the same arguments did different things", call,
                    /*for_good=*/true);
  }
  // The function may have changed an argument that it got by reference.
  if (call.owner != nullptr ||
      (!key.is_complete() && !(attempt.host.key(CallKey::Kind::kTrusting) == key))) {
    return;
  }
  auto fast_path = std::make_shared<const FastPath>(key, input_count, call, attempt.host, epochs);
  if (fast_path->outcome == nullptr) {
    return distrust("its result cannot be copied", call, /*for_good=*/false);
  }
  fast_path->confirmed = !options_.verify && (options_.captures != Captures::kAuto ||
                                              attempt.host.function_state().is_graph);
  add_fast_path(std::move(fast_path));
}

void CompileCache::State::add_fast_path(std::shared_ptr<const FastPath> added) {
  // Fast paths are destroyed outside the lock, since that runs the user's destructors.
  std::vector<std::shared_ptr<const FastPath>> unused;
  const std::lock_guard lock(mutex_);
  // No other call is in flight, and no new call can reach a retired fast path.
  if (calls_.load() % kHit == 1) unused.swap(retired_);
  if (retired_.size() >= kMostFastPaths) return;
  retired_.reserve(retired_.size() + fast_paths_.size());
  fast_paths_.reserve(fast_paths_.size() + 1);
  // Pinning a fast path with captures would keep their memory alive.
  const bool pins = pinned_.size() < kMostFastPaths && added->has_only_inputs();
  if (pins) pinned_.push_back(added);
  pinned.store(pins ? added.get() : nullptr, std::memory_order_release);
  // Numbers that change on every call would otherwise crowd out the rest.
  const auto gives_way = [&](const FastPath& old) {
    return old.is_stale() ||
           (&old.bindings == &added->bindings && old.bindings.has_run_time_values());
  };
  size_t kept = 0;
  for (auto& old : fast_paths_) {
    if (kept + 1 >= kMostFastPaths || gives_way(*old)) {
      retired_.push_back(std::move(old));
    } else {
      fast_paths_[kept++].swap(old);
    }
  }
  fast_paths_.resize(kept);
  latest.store(added.get());
  fast_paths_.insert(fast_paths_.begin(), std::move(added));
}

void CompileCache::State::distrust(const char* reason, const BoundCall& call, bool for_good) {
  check_reason_.store(reason);
  if (call.run.known != nullptr) checked_script_.store(call.run.known);
  // A rule of the user's may read what has changed, so it has to run with the rest of the host
  // code.
  if (call.run.staged_custom_rules) graphs_.stop_staging();
  if (!for_good || is_checked_.exchange(true)) return;
  const std::lock_guard lock(mutex_);
  latest.store(nullptr);
  pinned.store(nullptr);
  std::move(fast_paths_.begin(), fast_paths_.end(), std::back_inserter(retired_));
  fast_paths_.clear();
}

std::string CompileCache::State::explain() const {
  const CompileStats counts = stats();
  std::string out = text("compilations: ", counts.compilations, ", hits: ", counts.hits,
                         ", fallbacks: ", counts.fallbacks, "\n", graphs_.summary());
  if (const char* reason = check_reason_.load()) {
    const Script* script = checked_script_.load();
    const size_t ops = script != nullptr ? op_count(*script) : 0;
    out +=
        text("Calls are checked, because ", reason, ".\n",
             "  Each runs the function's host code again, with no kernels: ", ops, " ops at about ",
             kCheckCost, " ns each, or ", ops * kCheckCost, " ns.\n",
             "  To avoid that, pass what it uses as arguments that are tensors, numbers and "
             "declared structs of those. If only the elements of captured tensors change, compile "
             "with {.captures = Captures::kTrusted}.\n");
  } else if (counts.compilations > 0) {
    out += "The function is trusted: its host code runs again only for other host arguments.\n";
  }
  return out + graphs_.explain();
}

SymInt CompileCache::Run::size(SymInt size) {
  if (!size.is_symbolic() || environment_id(size) != names) return size;
  return sizes(renamed(size, sizes.symbols()->id()));
}

CompileCache::CompileCache(const CompileOptions& options)
    : key_kind_(options.captures == Captures::kTrusted || options.captures == Captures::kConstant
                    ? CallKey::Kind::kTrusting
                    : CallKey::Kind::kExact),
      state_(std::make_unique<State>(options, calls_)) {
  if (options.recompile_limit < 0) {
    fail("compile: recompile_limit must not be negative, and is ", options.recompile_limit);
  }
}

CompileCache::~CompileCache() = default;

bool CompileCache::run(const TreeKey& key, const Slots& inputs, HostCall& host,
                       Tensors destinations, Run& run) {
  const auto serves = [&](const FastPath* fast_path) {
    if (fast_path == nullptr || !fast_path->confirmed.load(std::memory_order_relaxed) ||
        !is_alone() || !destinations.empty() ||
        !fast_path->run_directly(key, inputs, run.results)) {
      return false;
    }
    run.outcome = fast_path->outcome.get();
    return run.is_hit = true;
  };
  const FastPath* const pinned = state_->pinned.load(std::memory_order_acquire);
  if (serves(pinned)) return true;
  calls_.fetch_add(1);
  run.is_counted_ = true;
  if (const FastPath* latest = state_->latest.load(); latest != pinned && serves(latest))
    return true;
  return state_->run(key, inputs, host, destinations, run);
}

CompileStats CompileCache::stats() const { return state_->stats(); }

std::string CompileCache::explain() const { return state_->explain(); }

}  // namespace lamina::internal
