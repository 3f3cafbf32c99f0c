// Serves the calls of one compiled function, in one of three ways. A call that fits a fast path
// (fast_path.h) runs its graph at once. Otherwise the function's host code is checked against its
// scripts, which gives a graph (graph_cache.h). A call that can have no graph runs eagerly.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "lamina/compiler/cache/host_call.h"
#include "lamina/compiler/cache/options.h"

namespace lamina::internal {

class CompileCache {
 public:
  // One call. The cache keeps whatever a Run points at alive until the Run ends.
  class Run {
   public:
    explicit Run(CompileCache& cache) : cache_(cache) {}
    ~Run() { cache_.calls_.fetch_add((is_hit ? kHit : 0) - (is_counted_ ? 1 : 0)); }
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;

    // Whether the outcome has symbolic sizes, and the value of one in this call.
    bool is_symbolic() const { return sizes.symbols() != nullptr; }
    SymInt size(SymInt size);

    // The Outcome of an earlier call, or null if the function has just run.
    const void* outcome = nullptr;
    TensorList results;
    SymbolValues sizes;
    // The environment that the outcome's symbolic sizes name.
    uint64_t names = 0;
    // Owns the entry if the cache does not keep it.
    std::shared_ptr<const void> owner;
    bool is_hit = false;

   private:
    friend class CompileCache;

    CompileCache& cache_;
    // Whether this call is counted in `calls_` as in flight.
    bool is_counted_ = false;
  };

  explicit CompileCache(const CompileOptions& options);
  ~CompileCache();

  CallKey::Kind key_kind() const { return key_kind_; }

  // Returns false if the call has to be made eagerly. A result may be put in its destination, if
  // there are any.
  bool run(const TreeKey& key, const Slots& inputs, HostCall& host, Tensors destinations, Run& run);

  CompileStats stats() const;
  std::string explain() const;

 private:
  class State;

  // `calls_` counts hits in units of kHit, and the calls in flight in its low bits.
  static constexpr int64_t kHit = int64_t{1} << 16;

  std::atomic<int64_t> calls_ = 0;
  const CallKey::Kind key_kind_;
  std::unique_ptr<State> state_;
};

}  // namespace lamina::internal
