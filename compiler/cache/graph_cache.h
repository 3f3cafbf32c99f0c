// The scripts of one function, and the graphs that have been made of them. It finds the graph for a
// call by running the function's host code once.
#pragma once

#include <mutex>

#include "lamina/compiler/cache/entry.h"

namespace lamina::internal {

// A call whose host code has run.
struct BoundCall {
  DrawnKeys keys;
  // Its sources are all that the entry takes.
  ScriptRun run;
  // How many of those the function itself used.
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
  // Keeps what no cache does.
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
    // Why the sizes that are read from data have to be computed, and not taken from a script.
    std::string broken_guard = {};
  };
  // Returns false, with the function not called, if it would have to be traced past the limit. A
  // TraceError leaves `dynamism` with what was taken to vary.
  bool bind(const Request& request, BoundCall& call, std::optional<Dynamism>& dynamism);

  // From now on the rules of derivatives run with the function, on every call.
  void stop_staging() { stages_.store(false, std::memory_order_relaxed); }

  // Counts a trace that gave no graph.
  void add_failure(Tensors inputs, const Shape& integers, const std::string& obstacle);

  // How many scripts and graphs it keeps.
  size_t size() const;
  // With the plans of its graphs under other transforms. It has no hits.
  CompileStats stats() const;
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
  // The start of a script for a call that none fits, or nothing past the limit.
  std::optional<Script> begin_script(const Request& request, Dims& symbols, std::string& cause);
  void attempt(const Request& request, const Script& start, std::string cause, BoundCall& call);
  const Known* remember(ScriptRun& run, const Request& request);
  static bool find_version(const Known& known, const Request& request, BoundCall& call);
  void add_version(const Known* known, const Request& request, const std::string& cause,
                   BoundCall& call);
  std::string cause_of_new_graph(const Known* known, const Request& request, const ScriptRun& run);
  // The lock is held.
  bool is_past_limit(const std::string& cause);

  const char* const transform_;
  const CompileOptions options_;
  const bool plans_;
  std::atomic<bool> stages_ = true;
  std::atomic<bool> follows_overlap_ = false;
  // The script that was last followed.
  std::atomic<const Known*> latest_ = nullptr;

  std::mutex& mutex_;
  // Nothing is dropped from these two.
  std::vector<std::unique_ptr<Known>> scripts_;
  std::vector<std::shared_ptr<const Entry>> entries_;
  // One of each for every trace so far.
  std::vector<Signature> history_;
  std::vector<Report> reports_;
  // Why the latest call past the limit found no graph.
  std::string limit_cause_;
};

// How a run's script differs from the one that it left.
std::string describe_branch(const ScriptRun& run);

}  // namespace lamina::internal
