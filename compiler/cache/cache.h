// The calls of one compiled function. A call is served in one of three ways. If an earlier one is
// known to stand for it, that one's graph is run. Otherwise the function's host code is run against
// its scripts, which gives a graph (graph_cache.h). Where there can be none, it runs eagerly.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "lamina/compiler/cache/host_call.h"
#include "lamina/compiler/cache/options.h"

namespace lamina::internal {

class CompileCache {
 public:
  // One call. While it lives, so does all that it points at.
  class Run {
   public:
    explicit Run(CompileCache& cache) : cache_(cache) {}
    ~Run() { cache_.calls_.fetch_add((is_hit ? kHit : 0) - (is_counted_ ? 1 : 0)); }
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;

    // The value of a size in the outcome.
    bool is_symbolic() const { return sizes.symbols() != nullptr; }
    SymInt size(SymInt size);

    // That of an earlier call, or null if the function has just run.
    const void* outcome = nullptr;
    TensorList results;
    SymbolValues sizes;
    // The environment that the outcome's symbolic sizes name.
    uint64_t names = 0;
    // An entry that no cache keeps.
    std::shared_ptr<const void> owner;
    bool is_hit = false;

   private:
    friend class CompileCache;

    CompileCache& cache_;
    // Whether it is among the calls that are under way.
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

  // `calls_` counts the hits in units of this, and below it the calls that are under way.
  static constexpr int64_t kHit = int64_t{1} << 16;

  std::atomic<int64_t> calls_ = 0;
  const CallKey::Kind key_kind_;
  std::unique_ptr<State> state_;
};

}  // namespace lamina::internal
