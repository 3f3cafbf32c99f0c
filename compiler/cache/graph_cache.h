// The scripts of one function, and the graphs that have been made of them. It finds the graph for a
// call by running the function's host code once.
#pragma once

#include <mutex>

#include "lamina/compiler/cache/entry.h"

namespace lamina::internal {

// A call whose host code has run.
struct BoundCall {
  DrawnKeys keys;
  // Its sources are everything that `entry` takes.
  ScriptRun run;
  // How many of those sources the function itself used. The bindings added the rest.
  size_t own_sources = 0;
  const Entry* entry = nullptr;
  const Bindings* bindings = nullptr;
  SymbolValues sizes;
  // The entry whose guards have given `sizes` their values, if one has.
  const Entry* accepted_by = nullptr;

  enum Origin : uint8_t {
    kKnown,
    kCompiled,
    kPastLimit,  // No cache keeps the entry, whose plan runs op by op.
  } origin = kKnown;
  // Owns the entry and the bindings if the cache does not keep them.
  std::shared_ptr<const void> owner;
};

// Many threads may use it at once. No lock is held while the user's code runs, so two threads may
// compile the same call.
class GraphCache {
 public:
  // With `plans` false, its entries have only their graphs.
  GraphCache(const char* transform, const CompileOptions& options, bool plans);
  ~GraphCache();

  struct Request {
    Tensors inputs;
    const Shape& integers;
    HostCode code;
    // If not empty, the guard that failed. Sizes read from data are then computed, not assumed.
    std::string broken_guard = {};
  };
  // Returns false, without calling the function, if a trace would exceed recompile_limit. On a
  // TraceError, `dynamism` is set to the sizes that were symbolic.
  bool bind(const Request& request, BoundCall& call, std::optional<Dynamism>& dynamism);

  // From now on the rules of derivatives run with the function, on every call.
  void stop_staging() { stages_.store(false, std::memory_order_relaxed); }

  // Counts a trace that gave no graph.
  void add_failure(Tensors inputs, const Shape& integers, const std::string& obstacle);

  // How many scripts and graphs it keeps.
  size_t size() const;
  // Includes the plans of its graphs under other transforms. `hits` is left at zero.
  CompileStats stats() const;
  // For each graph: how many kernels it has, and which ops stayed unfused and why.
  std::string summary() const;
  std::string explain() const;

 private:
  struct Version;
  struct Known;
  class Branches;

  struct Report {
    std::string text;
    const Entry* entry;
  };

  const Known* find_script(const Request& request, BoundCall& call);
  // An empty script for a call that no known script fits, or nothing past recompile_limit.
  std::optional<Script> begin_script(const Request& request, Dims& symbols, std::string& cause);
  void attempt(const Request& request, const Script& start, std::string cause, BoundCall& call);
  const Known* remember(ScriptRun& run, const Request& request);
  static bool find_version(const Known& known, const Request& request, BoundCall& call);
  void add_version(const Known* known, const Request& request, const std::string& cause,
                   BoundCall& call);
  std::string cause_of_new_graph(const Known* known, const Request& request, const ScriptRun& run);
  // The caller must hold `mutex_`.
  bool is_past_limit(const std::string& cause);

  const char* const transform_;
  const CompileOptions options_;
  const bool plans_;
  std::atomic<bool> stages_ = true;
  std::atomic<bool> follows_overlap_ = false;
  // The script that was last followed.
  std::atomic<const Known*> latest_ = nullptr;

  std::mutex& mutex_;
  // These two only grow, so pointers to their elements' objects stay valid.
  std::vector<std::unique_ptr<Known>> scripts_;
  std::vector<std::shared_ptr<const Entry>> entries_;
  // One of each for every trace so far.
  std::vector<Signature> history_;
  std::vector<Report> reports_;
  // Why the latest call past the limit found no graph.
  std::string limit_cause_;
};

// How a run's script differs from the known script that it diverged from.
std::string describe_branch(const ScriptRun& run);

}  // namespace lamina::internal
