// Shape arithmetic: the nodes that are computed on the host, and so leave nothing in a trace.
#pragma once

#include "lamina/io/onnx/op.h"

namespace lamina::internal::onnx {

// The call's outputs, if its inputs are known and its op can give known outputs from them.
std::optional<Values> folded(const Call& call);

}  // namespace lamina::internal::onnx
