// What one trace of a compiled function gave: a graph, or the finding that there can be none.
#pragma once

#include "lamina/compiler/cache.h"
#include "lamina/compiler/plan.h"
#include "lamina/core/watch.h"

namespace lamina::internal {

// But for `direct`, it never changes once the cache has it.
struct Entry {
  Entry(TreeKey key, Tensors inputs, Dynamism dynamism, std::string cause);

  // Whether it serves this call. If so, its captures have been added to `sources`, and `sizes` is
  // ready for the run. If not, `why` gets the reason.
  bool fits(const TreeKey& call, TensorList& sources, SymbolValues& sizes, std::string* why) const;
  // Whether it can never fit again.
  bool is_stale() const;

  // Throws unless `again`, a new trace of a call that fits, is the same as this one.
  void verify(const Program& again) const;

  std::string guards() const;

  TreeKey key;
  // The call that was traced, and what in it was taken to vary.
  Signature traced;
  Dynamism dynamism;
  std::string cause;
  // How many traces came before it.
  size_t number = 0;

  // It holds no captured tensor: `captures` does, weakly.
  std::optional<Program> program;
  std::vector<Watch> captures;
  // Whether the graph reads a size from data, so that a run may break a guard.
  bool reads_sizes = false;
  std::optional<Plan> plan;
  // The plan's, once a call has found that it has one.
  mutable std::atomic<const DirectCall*> direct = nullptr;
  std::shared_ptr<const void> outcome;
  // Why there is no program, if there is none.
  std::string obstacle;
};

}  // namespace lamina::internal
