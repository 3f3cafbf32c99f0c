// FastPath: maps a call's key straight to a graph, so that later calls like it skip the host code.
// Only a trusted function has any.
#pragma once

#include "lamina/compiler/cache/graph_cache.h"
#include "lamina/compiler/cache/host_call.h"

namespace lamina::internal {

// The state of core/types/host_state.h, as it stood before a call's host code ran.
struct Epochs {
  static Epochs now();

  uint64_t modules;
  uint64_t generators;
  DType default_dtype;
};

// Immutable, except for `confirmed`.
class FastPath {
 public:
  FastPath(TreeKey key, size_t input_count, const BoundCall& call, const HostCall& host,
           Epochs epochs);

  // Whether this serves the call. If so, its own sources are appended to the inputs in `sources`,
  // with stale random keys for `draw` to replace, and `sizes` is ready for the run.
  bool fits(const TreeKey& call, TensorList& sources, SymbolValues& sizes) const;
  // Runs a call outside every transform through the entry's DirectCall. Returns false if it cannot.
  bool run_directly(const TreeKey& call, const Slots& inputs, TensorList& results) const;
  // Draws new random keys into `sources`.
  void draw(DrawnKeys& keys, TensorList& sources) const;

  // Whether its graph takes nothing but the call's inputs.
  bool has_only_inputs() const { return extras_.empty(); }
  // Whether an epoch has changed or a captured tensor has been dropped since this was made.
  bool is_stale() const;
  // How `call`, whose host code has run, differs from the recorded call. Empty if it does not.
  std::string difference(const BoundCall& call, const HostCall& host) const;

  const Entry& entry;
  const Bindings& bindings;
  // Null if the function's result cannot be copied.
  const std::shared_ptr<const void> outcome;
  // The environment that the outcome's symbolic sizes name.
  const uint64_t names;
  // Whether a later call has run the host code too, and found no difference.
  mutable std::atomic<bool> confirmed = false;

 private:
  const TreeKey key_;
  const TreeKey outcome_key_;
  const Script& script_;
  const Literals literals_;
  // The sources that follow the inputs.
  const TensorList extras_;
  // The positions of the captured tensors in `extras_`, which may hold frozen copies of them.
  std::vector<size_t> captures_;
  const std::vector<KeySource> keys_;
  const size_t input_count_;
  const Epochs epochs_;
  bool has_own_generator_ = false;
  // Set if a custom function was inlined, which loses its derivative and batching rules.
  const bool needs_plain_sources_;
  std::optional<std::vector<int64_t>> overlap_;
};

}  // namespace lamina::internal
