// Plan: a traced graph made ready to run on one backend.
#pragma once

#include <optional>

#include "lamina/compiler/options.h"
#include "lamina/graph/interpret.h"

namespace lamina::internal {

// It is immutable, so many threads may run it at once.
class Plan {
 public:
  // The graph must outlive it.
  Plan(const Graph& source, const Backend& backend);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  // The graph that plain tensors run.
  const Graph& graph() const { return simplified_ ? *simplified_ : source_; }

  // Gives what the source graph gives. That is what any live level sees.
  TensorList run(Tensors sources, SymbolValues& sizes) const;

 private:
  TensorList run_foreign(Tensors sources, SymbolValues& sizes) const;

  const Graph& source_;
  Interpreter replay_;
  std::optional<Graph> simplified_;
  std::optional<Interpreter> direct_;
  Backend::Executable foreign_;
};

}  // namespace lamina::internal
