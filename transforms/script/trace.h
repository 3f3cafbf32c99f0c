// A traced function on lists of tensors, and running it in the function's place.
#pragma once

#include <memory>

#include "lamina/graph/interpret.h"
#include "lamina/transforms/calling/invocation.h"
#include "lamina/transforms/levels/signature.h"

namespace lamina::internal {

struct Effects;

struct TraceRequest {
  const char* transform;
  // Compute each op too.
  bool real = false;
  // Null for a trace with no symbols.
  const Dynamism* dynamism = nullptr;
};

// Its sources are the graph's inputs and then its captures.
class Program {
 public:
  // Runs `body` on a fresh stack of levels. Nothing outside changes. `integers` are the SymInts in
  // its arguments, and are made symbols as asked. Its outputs are left with only their types.
  Program(const TraceRequest& request, Tensors inputs, absl::Span<SymInt* const> integers,
          Body body);
  // Wraps a traced graph with `result_count` results. Keeps no captured tensor, and leaves the
  // caller to check that the sources overlap as they did when traced.
  Program(const char* transform, Signature signature, Graph graph, size_t result_count,
          Effects effects);

  // Whether the graph holds for a call, as in Signature::match. If so, `sizes` is ready for a run.
  bool accepts(Tensors sources, const Shape& integers, bool strict, SymbolValues& sizes,
               std::string* why) const;

  // Has `compute` run the graph, and then makes its writes and returns its results.
  TensorList run(Tensors sources, SymbolValues& sizes,
                 absl::FunctionRef<TensorList()> compute) const;

  size_t result_count() const;
  // Whether it makes no write, and no result is a view of a source or of another.
  bool only_computes() const;
  // Whether the two serve the same calls, and do the same.
  bool is_same(const Program& other) const;

  Signature signature;
  Graph graph;
  std::vector<Tensor> captured;

 private:
  struct Aliasing;

  TensorList finish(Tensors sources, SymbolValues& sizes, TensorList computed) const;

  std::shared_ptr<const Aliasing> aliasing_;
};

// Gives the draws of an abandoned run back, unless another thread has drawn since.
void rewind(const Draws& draws);

}  // namespace lamina::internal
