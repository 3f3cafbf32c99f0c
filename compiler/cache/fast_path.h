// FastPath: a call whose host code has run, and which stands for later calls like it, so that
// theirs need not. Only a function that is trusted has any.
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

// But for `confirmed`, it never changes.
class FastPath {
 public:
  FastPath(TreeKey key, size_t input_count, const BoundCall& call, const HostCall& host,
           Epochs epochs);

  // Whether it serves a call. If so, its own sources have been added to the inputs in `sources`,
  // with old keys in the place of new ones, and `sizes` is ready for the run.
  bool fits(const TreeKey& call, TensorList& sources, SymbolValues& sizes) const;
  // The shortest way, for a call outside every transform. Returns false if that does not serve.
  bool run_directly(const TreeKey& call, const Slots& inputs, TensorList& results) const;
  // Puts new keys among the sources.
  void draw(DrawnKeys& keys, TensorList& sources) const;

  // Whether its graph takes nothing but the call's inputs.
  bool has_only_inputs() const { return extras_.empty(); }
  // Whether the state that it was made in has changed.
  bool is_stale() const;
  // How a call that it fits, and whose host code has run, differs from it. Empty if it does not.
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
  // The captured tensors, which may be frozen among `extras_`.
  std::vector<size_t> captures_;
  const std::vector<KeySource> keys_;
  const size_t input_count_;
  const Epochs epochs_;
  bool has_own_generator_ = false;
  // Its graph has lost a custom function's rules.
  const bool needs_plain_sources_;
  std::optional<std::vector<int64_t>> overlap_;
};

}  // namespace lamina::internal
