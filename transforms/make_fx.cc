#include "lamina/transforms/make_fx.h"

#include "lamina/graph/interpret.h"

namespace lamina::internal {

TensorList replay(const Program& program, Tensors inputs, const Shape& integers,
                  SymbolValues& sizes) {
  TensorList sources;
  for (const Tensor& x : inputs) add_source(sources, x);
  for (const Tensor& x : program.captured) add_source(sources, x);
  std::string why;
  if (!program.accepts(sources, integers, /*strict=*/false, sizes, &why)) {
    fail("make_fx: ", why, ".\n  Trace again, or use compile(), which does so when it must.");
  }
  return program.run(sources, sizes,
                     [&] { return Interpreter(program.graph).dispatch(sources, sizes); });
}

}  // namespace lamina::internal
