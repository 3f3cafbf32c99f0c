// Attention, the norms, GELU, log-softmax and log-sigmoid, where an exporter has spelt them in
// simpler ops.
#pragma once

#include "lamina/io/onnx/program.h"

namespace lamina::internal::onnx {

// Puts one node in the place of each group of nodes that spells one of them, unless something else
// reads a value from inside the group. Ranks and dtypes are known only in a call, so the new node
// keeps the group as a subgraph, and runs that if they do not fit. The constants must be loaded.
void recognize_idioms(Program& program);

}  // namespace lamina::internal::onnx
