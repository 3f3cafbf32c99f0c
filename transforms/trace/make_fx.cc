#include "lamina/transforms/trace/make_fx.h"

#include "lamina/graph/interpret.h"
#include "lamina/transforms/levels/lists.h"

namespace lamina::internal {

TensorList replay(const Program& program, Tensors inputs, const Shape& integers,
                  SymbolValues& sizes) {
  const TensorList sources = list_of(inputs, program.captured);
  std::string why;
  if (!program.accepts(sources, integers, /*strict=*/false, sizes, &why)) {
    fail("make_fx: ", why, ".\n  Trace again, or use compile(), which does so when it must.");
  }
  return program.run(sources, sizes,
                     [&] { return Interpreter(program.graph).dispatch(sources, sizes); });
}

}  // namespace lamina::internal
