// A compiled function under vmap and the derivatives.
//
// The levels see its graph as one opaque op. Each rule of that op is the same transform of the
// graph, itself compiled, so any stack of them runs generated code. A derivative computes again
// what it needs of the function's values, and keeps only the operands.
#pragma once

#include "lamina/compiler/cache/options.h"
#include "lamina/transforms/script/trace.h"

namespace lamina::internal {

class TransformedPlans : public std::enable_shared_from_this<TransformedPlans> {
 public:
  // Null for a program that has to be replayed op by op: one that reads sizes from data, calls a
  // user's kernel (which would run twice), or has rules that read more than their tensors.
  static std::shared_ptr<const TransformedPlans> of(const Program& program,
                                                    const CompileOptions& options);
  ~TransformedPlans();

  // Whether vmap and the derivatives are the only levels that have to see a call on `sources`.
  static bool serves(Tensors sources);

  CompileStats stats() const;

  // As Interpreter::dispatch.
  TensorList run(Tensors sources, SymbolValues& sizes) const;

 private:
  class Op;
  struct State;
  TransformedPlans(const Program& program, const CompileOptions& options);

  std::unique_ptr<const State> state_;
};

}  // namespace lamina::internal
