#include "lamina/transforms/make_fx.h"

#include "lamina/graph/interpret.h"

namespace lamina::internal {

TensorList replay(const Program& program, Tensors inputs, Tensors captured) {
  const Graph& graph = program.graph;
  TensorList sources;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& traced = graph.type(graph.inputs()[i]);
    if (inputs[i].type() != traced) {
      fail("make_fx: input ", i, " was traced as ", traced, ", and is now ", inputs[i].type(),
           ".\n  Trace again, or use compile(), which does so when it must.");
    }
    add_source(sources, inputs[i]);
  }
  for (const Tensor& x : captured) add_source(sources, x);
  if (!program.fits_overlap(sources)) {
    fail(
        "make_fx: the graph writes to its inputs or captured tensors, and these overlap one "
        "another in a different way than when it was traced.\n"
        "  Trace again, pass a clone(), or use compile().");
  }
  return program.commit(sources, interpret(graph, sources));
}

}  // namespace lamina::internal
