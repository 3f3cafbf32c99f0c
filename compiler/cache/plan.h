// Plan: a traced program made ready to run on one backend.
#pragma once

#include <atomic>
#include <optional>

#include "lamina/compiler/cache/options.h"
#include "lamina/compiler/passes/exact_literals.h"
#include "lamina/core/base/object_mutex.h"
#include "lamina/graph/interpret.h"
#include "lamina/transforms/script/trace.h"

namespace lamina::internal {

class DirectCall;
class Executable;
class TransformedPlans;

// Many threads may run it at once.
class Plan {
 public:
  // `program` must outlive the plan. Planning may add to its symbols, so nothing else may be using
  // them yet. `strides` has an entry for each source that is not contiguous.
  Plan(const Program& program, std::vector<std::optional<Shape>> strides,
       const CompileOptions& options);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  ~Plan();

  // The graph that plain tensors run, and then its kernels.
  std::string describe() const;
  // How many kernels it has, and which ops stayed unfused and why.
  std::string summary() const;

  // The counts of the plans that were compiled for calls under other transforms.
  CompileStats transformed_stats() const;

  // Null until the plan has run on plain tensors, and for a plan that cannot be called directly.
  const DirectCall* direct_call() const;

  // Gives what the source graph gives. For `destinations` and `may_write`, see Executable::run.
  TensorList run(Tensors sources, SymbolValues& sizes, Tensors destinations = {},
                 bool may_write = false) const;

 private:
  const Executable& executable() const;
  bool takes_twins() const { return widened_ != nullptr && !widened_->sources.empty(); }
  TensorList run_optimised(Tensors sources, SymbolValues& sizes, Tensors destinations,
                           bool may_write) const;
  TensorList run_foreign(Tensors sources, SymbolValues& sizes) const;

  const Program& program_;
  const CompileOptions options_;
  const Graph& source_;
  const Interpreter replay_;
  // The device of all the graph's tensors, if they share one.
  const std::optional<Device> device_;
  // Whether the default backend is used, on a single device that has a code generator.
  const bool optimised_;
  const std::vector<std::optional<Shape>> strides_;
  // For a user's backend.
  std::optional<Graph> simplified_;
  Backend::Executable foreign_;

  // Each is made when it is first needed.
  mutable Once planned_;
  mutable std::unique_ptr<const WidenedGraph> widened_;
  mutable std::unique_ptr<const Executable> executable_;
  mutable std::atomic<const Executable*> ready_ = nullptr;
  mutable Once surveyed_;
  mutable std::shared_ptr<const TransformedPlans> transformed_;
  mutable std::atomic<const TransformedPlans*> transformed_ready_ = nullptr;
};

}  // namespace lamina::internal
